"""The forms in which a program may be pasted, and the page's wording of the engine's messages."""

import pytest

import hocket
from hocket_playground.loading import load
from hocket_playground.wording import without_options

pytestmark = pytest.mark.usefixtures("program_folder")

WORK = """
import asyncio, sys, trio
import trio as t
from asyncio import run
seen = []
async def work(value=1):
    seen.append(value)
    return value
"""


@pytest.mark.parametrize(
    ("ending", "loop", "fails"),
    [
        ("trio.run(work)", "Trio", False),
        ("t.run(work, 2, clock=None)\nassert seen == [2]", "Trio", False),
        (
            "if __name__ == '__main__':\n    got: int = run(work(3))\n    assert got == 4",
            "asyncio",
            True,
        ),
        (
            "def go():\n    return asyncio.run(work(0))\ndef main():\n    sys.exit(go())\nmain()",
            "asyncio",
            False,
        ),
        ("sys.exit(asyncio.run(work(), debug=True))", "asyncio", True),
        ("def look():\n    return got\ngot = trio.run(work)\nassert look() == 1", "Trio", False),
        ("async def main():\n    await trio.sleep(0)\n    assert not seen", "Trio", False),
    ],
)
def test_a_script_is_explored_to_its_last_line(ending, loop, fails):
    module, target = load("program.py", WORK + ending, "main")
    assert (module.seen, target.loop.name) == ([], loop)  # Importing it ran nothing.
    result = hocket.prove(target, shrink=False, out=None)
    assert result.verdict == ("failed" if fails else "proved"), result.report()


@pytest.mark.parametrize(
    "ending", ["asyncio.get_event_loop().run_until_complete(work())", "(lambda: trio.run(work))()"]
)
def test_another_way_to_start_a_loop_is_refused(ending):
    with pytest.raises(hocket.Refused, match="must be started by"):
        load("program.py", WORK + ending, "main")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("No end after 9 steps (--max-steps), so far.", "No end after 9 steps, so far."),
        (
            "Stopped at 5 states: raise --max-states. 3 runs made.",
            "Stopped at 5 states. 3 runs made.",
        ),
        ("It is 2 s, at a.py:7: --slack 1.5 would reach it.", "It is 2 s, at a.py:7."),
        ("It is stuck. If it is only slow, raise --step-seconds (step_seconds).", "It is stuck."),
        ("Covered, with --faults lag: 3 in all.", "Covered, with the fault “lag”: 3 in all."),
        ("AssertionError: bad --colour. Sorry.", "AssertionError: bad --colour. Sorry."),
    ],
)
def test_a_message_names_no_option_that_the_page_lacks(message, shown):
    assert without_options(message) == shown
