import os
import shutil
import subprocess
import sys
from pathlib import Path

import hocket
import hocket.strategies

PACKAGE = Path(hocket.__file__).parent

POWER_CUT = """
from hocket._engine import Part


class Power(Part):
    def start(self, run):
        self.on = True
        if self.fault in run.control.faults:
            run.offer(self.fault, "power cut", self.fail)

    def fail(self):
        self.on = False


PART = Power("power")
"""

NEEDS_POWER = """
import trio
from hocket._world.power import PART


async def main():
    await trio.lowlevel.checkpoint()
    assert PART.on
"""


def test_the_exports_are_these():
    assert set(hocket.__all__) == {
        *("Failure", "Flaw", "History", "Refused", "Result", "Scenario", "Violation"),
        *("Faults", "Host", "Log", "Network", "current_host", "open_network"),
        *("explore", "prove", "replay", "sweep", "always", "assume", "eventually", "sometimes"),
        *("cancellable", "choose", "enabled_faults", "explored", "note", "reads", "show", "writes"),
        *(
            "Calls",
            "Earlier",
            "Keywords",
            "endless",
            "leads_to",
            "UnorderedDict",
            "interchangeable",
            "check_object",
            "explore_object",
        ),
    }
    assert all(getattr(hocket, name).__name__ == name for name in hocket.__all__)
    assert hocket.strategies.__all__ == ["STRATEGIES", "Profile", "Strand", "Strategy"]


def test_all_but_the_front_ends_and_the_strategies_is_private():
    public = {path.stem for path in PACKAGE.iterdir() if not path.name.startswith("_")}
    assert public == {"cli", "play", "py", "pytest_plugin", "strategies", "view"}


def test_a_new_kind_of_fault_is_one_new_file(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "hocket")
    (tmp_path / "hocket/_world/power.py").write_text(POWER_CUT)
    (tmp_path / "lamp.py").write_text(NEEDS_POWER)

    def run(*options):
        command = [sys.executable, "-m", "hocket", "run", "lamp.py:main", "--seed", "1", *options]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)

    assert run().returncode == 0
    struck = run("--faults", "power")
    assert struck.returncode == 1, struck.stderr
    assert b"power cut is injected" in b" ".join(struck.stdout.split())
