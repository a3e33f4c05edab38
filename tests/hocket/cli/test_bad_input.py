"""Bad input gets a short message that names the cause, exit code 2 and no traceback."""

from pathlib import Path

import pytest

FILES = {
    "odd.py": """
import asyncio
import trio

number = 3

def starts_trio():
    trio.run(trio.sleep, 0)

async def needs_one(count):
    pass

async def generator():
    yield

async def sleeps_on_asyncio():
    await asyncio.sleep(1)

async def yields_to_asyncio():
    await asyncio.sleep(0)

async def gathers():
    async def nothing():
        pass
    async with asyncio.TaskGroup() as group:
        group.create_task(nothing())
""",
    "broken.py": "import math\nimport no_such_library\n",
    "unparsable.py": "async def main(:\n    pass\n",
    "exits.py": "raise SystemExit(0)\n",
}

CASES = {
    "run concurent-resume": "Did you mean 'concurrent-resume'?",
    "run concurrent-resume --flaw duble-load": "Did you mean 'double-load'?",
    "run --flaw duble-load": "Did you mean 'double-load'?",
    "run concurrent-resume --set capasity=2": "Did you mean 'capacity'?",
    "run concurrent-resume --set capacity=two": "capacity must be of type int",
    "run concurrent-resume --set capacity=-1": "capacity must be from",
    "run concurrent-resume --set capacity": "KEY=VALUE",
    "run races.py:poller --flaw double-load": "not a scenario",
    "run races.py:poller --strategy ptc": "Did you mean 'pct'?",
    "run races.py:poller --strategy races.py:pause": "not a subclass",
    "run races.py:poller --faults timer": "Did you mean 'timers'?",
    "run missing.py:main": "There is no file missing.py",
    "run missing.module:main": "No module named 'missing'",
    "run races.py": "Name the function too",
    "run races.py:": "should be path/file.py:name",
    "run races.py:lost_updat": "Did you mean 'lost_update'?",
    "run odd.py:number": "not an async function",
    "run odd.py:starts_trio": "a plain function starts an event loop",
    "run odd.py:generator": "not an async function",
    "run odd.py:needs_one": "'count'",
    "run odd.py:sleeps_on_asyncio --loop trio": "asyncio",
    "run odd.py:yields_to_asyncio --loop trio": "asyncio",
    "prove odd.py:gathers --loop trio": "asyncio",
    "run broken.py:main": "broken.py:2: import no_such_library",
    "run unparsable.py:main": "unparsable.py:1: async def main(:",
    "run exits.py:main": "SystemExit",
    "run races.py:poller --runs -1": "runs must be",
    "run races.py:poller --runs 0": "runs must be",
    "run races.py:poller --seconds -1": "seconds must be",
    "run races.py:poller --seconds nan": "seconds must be",
    "run races.py:poller --max-steps 0": "max-steps must be",
    "run races.py:poller --max-steps 999999999": "5,000,000",
    "run races.py:poller --workers 0": "workers must be",
    "prove races.py:poller --bound -1": "bound must be",
    "run races.py:starved --out races.py/traces": "races.py is not a folder",
    "replay missing.json": "No such file",
    "replay .": "cannot be read",
    "replay races.py": "not JSON",
    "view races.py -o page.html": "not JSON",
    "play concurent-resume": "Did you mean 'concurrent-resume'?",
    "rnu": "Did you mean 'run'?",
}


@pytest.mark.parametrize("command", CASES)
def test_it_is_refused(hocket, command):
    for name, text in FILES.items():
        Path(name).write_text(text)
    done = hocket(*command.split())
    assert done.exit_code == 2
    assert CASES[command] in " ".join(done.output.split())
    assert len(done.output.splitlines()) <= 6


@pytest.mark.parametrize("arguments", [["nothing"], ["--flaw", "nothing"], ["--runs", "-1"]])
def test_a_refusal_is_json_too(hocket, arguments):
    result = hocket("run", *arguments, "--json").objects[0]
    assert result["verdict"] == "refused"
    assert result["message"]


@pytest.mark.parametrize(
    "value",
    [
        r"'\x1b[2J\x1b]0;title\x07 [bold]markup[/]'",
        r"Raw('\x1b[2J\x9b1m\r\n\u202e\ud800')",
        "Raw('x' * 5_000_000)",
        "Raw(None)",
        "10**10_000",
    ],
)
def test_no_value_can_break_a_report(hocket, value):
    Path("hostile.py").write_text(f"""
import hocket, trio

class Raw(Exception):
    def __repr__(self):
        return self.args[0] + ""
    __str__ = __repr__

async def main():
    value = {value}
    send, receive = trio.open_memory_channel(1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(send.send, value, name="\\x1b[31m")
    hocket.note(await receive.receive())
    hocket.sometimes("\\x1b[2J")
    hocket.show(lambda: {{"state": value}})
    if hocket.choose([None, value]) is None:
        return value
    raise value if isinstance(value, Exception) else ValueError(value)
""")
    done = hocket("run", "hostile.py:main", "--keep-going", "--runs", 10, "--seed", 1, "--steps")
    assert done.exit_code == 1
    assert len(done.output) < 5_000
    assert done.output.replace("\n", "").isprintable()
    assert hocket("replay", next(Path(".hocket").iterdir()), "--json").objects[0]["failure"]
