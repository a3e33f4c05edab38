"""The mutation command makes the mutants that it should, and counts only real kills."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"

# It forks, which a test process with threads should not.
JUDGE = """
import json, sys
from benchmarks.mutants import trying
trying.LEAST_CPU_SECONDS = 2
source = (trying.PACKAGE / "mailbox.py").read_text()
assert sys.argv[1] in source
fate = trying.try_source("mailbox.py", source.replace(*sys.argv[1:]), 1, 1, ["mail-order"])
print(json.dumps([fate.verdict, fate.by]))
"""
ERASE = "self.writer.tell(Erase(message.mail))"


def test_steps_are_left_out_and_swapped_and_wording_is_left_alone(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    from benchmarks.mutants.making import mutants_of

    mutants = [one for one in mutants_of("protocols/spawning.py") if one.function == "link"]
    changes = {(one.operator, *one.change) for one in mutants}
    post = "await tree.mailbox.ask(Post(task))"
    assert ("step.removal", f"- {post}", "+ pass") in changes
    assert ("step.swap", f"- {post}", f"+ {post}") in changes
    source = (TOOLS.parent / "actors/hocket_actors/protocols/spawning.py").read_text().splitlines()
    for one in mutants:
        around = {f"- {source[number - 1].strip()}" for number in one.lines}
        assert {line for line in one.change if line[0] == "-"} <= around
    assert not any("assert" in line for change in changes for line in change)


@pytest.mark.parametrize(
    "mistake, fate",
    [
        (f"{ERASE}  # The same.", ["survived", ""]),
        ("pass", ["killed", "no-leak"]),
        ("(", ["invalid", ""]),
        pytest.param("while True: pass", ["timeout", ""], marks=pytest.mark.soundness),
    ],
)
def test_a_mutant_meets_its_fate(mistake, fate):
    command = [sys.executable, "-c", JUDGE, ERASE, mistake]
    assert json.loads(subprocess.check_output(command, cwd=TOOLS)) == fate
