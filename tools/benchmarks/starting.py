"""What each command costs on a trivial program, against importing Trio."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.programs import races, speed

_BASELINE = "import trio"
# With either, the command would be spared starting again, or would compile its source each time.
_UNSET = ("PYTHONHASHSEED", "PYTHONDONTWRITEBYTECODE")


def commands(rounds: int) -> Iterator[Figure]:
    hocket = str(Path(sys.executable).with_name("hocket"))
    failing = [hocket, "run", "races.py:lost_update", "--seed", "0", "--out", "."]
    with TemporaryDirectory() as folder:
        for module in (races, speed):
            shutil.copy(str(module.__file__), folder)
        _cpu_milliseconds(failing, folder)
        (trace,) = Path(folder).glob("*.json")
        lines = {
            _BASELINE: [sys.executable, "-c", _BASELINE],
            "run": [hocket, "run", "speed.py:tiny"],
            "prove": [hocket, "prove", "speed.py:tiny"],
            "run, failing": failing,
            "replay": [hocket, "replay", trace.name],
            "view": [hocket, "view", trace.name],
        }
        tools = {name: partial(_cpu_milliseconds, line, folder) for name, line in lines.items()}
        samples = interleaved(tools, rounds)
    for name, taken in samples.items():
        times = ratios(taken, samples[_BASELINE])
        yield Figure.of("Cost of a whole command", name, "CPU ms", taken)
        yield Figure.of("Cost of a whole command", name, f"times {_BASELINE}", times)


def _cpu_milliseconds(line: list[str], folder: str) -> float:
    from resource import RUSAGE_CHILDREN, getrusage  # Windows has none, and the rest runs there.

    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    before = getrusage(RUSAGE_CHILDREN)
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, check=False)
    after = getrusage(RUSAGE_CHILDREN)
    assert done.returncode in (0, 1) and not done.stderr, done.stderr
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
