"""Runs other projects' test suites, unmodified: plainly, then under `--hocket-all`.

    python -m tools.benchmarks.census [SUITE ...] [--options="--hocket-runs 20"]

The suites and their environment are fetched into a folder outside the checkout, where pytest's
output for each stays.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SUITES = tomllib.loads((HERE / "suites.toml").read_text())

# The column of a test, by its outcome and by what Hocket told of it.
_COLUMNS = {
    "Every schedule": ("passed", "hocket_every_schedule"),
    "Barely sampled": ("passed", "hocket_barely"),
    "Sampled": ("passed", "hocket"),
    "Fail in plain runs too": ("failed", "hocket_in_batches"),
    "Fail after a delay": ("failed", "hocket_delayed"),
    "Fail in the loop's order": ("failed", "hocket_simulated"),
    "Fail if something falls behind": ("failed", "hocket_behind"),
    "Run as usual": ("passed", "hocket_unexplored"),
}
_OTHER = "Refused, hung or other"
_EXPLORED = [column for column in _COLUMNS if column not in ("Barely sampled", "Run as usual")]
_SECONDS_FOR_A_TEST, _SECONDS_FOR_A_SUITE = 60, 1_800

Outcomes = dict[str, dict[str, Any]]


class Census:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = folder / "venv" / "bin" / "python"

    def install(self) -> None:
        if not self.python.exists():
            subprocess.run([sys.executable, "-m", "venv", self.folder / "venv"], check=True)
        self._pip("install", "-r", HERE / "requirements.txt", HERE.parents[2])

    def run(
        self, name: str, mode: str, only: list[str] | None, *more: str
    ) -> tuple[Outcomes, float]:
        """Gives each test's outcome, and the session's CPU seconds."""
        suite, stem = SUITES[name], self.folder / "results" / f"{name}.{mode}"
        stem.parent.mkdir(exist_ok=True)
        request, log, text, traces = (Path(f"{stem}.{end}") for end in ("json", "log", "txt", "d"))
        wanted = {"leave_out": suite.get("leave_out", []), "only": only, "log": str(log)}
        request.write_text(json.dumps(wanted | {"loop": suite.get("loop", "trio")}))
        log.write_text("")
        shutil.rmtree(traces, ignore_errors=True)
        command = [str(self.python), "-m", "pytest", "-p", "census_recorder", f"--census={request}"]
        command += ["-p", "no:asyncio"] * ("-p asyncio" not in suite["arguments"])
        command += ["-p", "no:inline-snapshot"] * (name != "mcp")
        command += [*suite["arguments"].split(), "-q", "--tb=short", "-p", "no:cacheprovider"]
        command += [f"--timeout={_SECONDS_FOR_A_TEST}", f"--hocket-out={traces}", *more]
        variables = {"PYTHONPATH": str(HERE), "PYTHONPYCACHEPREFIX": str(self.folder / "pycache")}
        with text.open("w") as output, suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command,
                cwd=self._fetch(suite.get("source")),
                env=os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=_SECONDS_FOR_A_SUITE,
            )
        return read(log.read_text().splitlines())

    def _fetch(self, source: str | None) -> Path:
        folder = self.folder / "suites" / (source or "none")
        if source is None:
            folder.mkdir(parents=True, exist_ok=True)
        elif not folder.exists():
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                name = source.partition("=")[0]
                self._pip("download", "--no-deps", "--no-binary", name, "-d", scratch, source)
                with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                    archive.extractall(scratch, filter="data")
                folder.parent.mkdir(exist_ok=True)
                next(filter(Path.is_dir, Path(scratch).iterdir())).rename(folder)
        return folder

    def _pip(self, *arguments: str | Path) -> None:
        quietly = ("--quiet", "--disable-pip-version-check")
        subprocess.run([self.python, "-m", "pip", *quietly, *arguments], check=True)


def read(lines: Iterable[str]) -> tuple[Outcomes, float]:
    tests: Outcomes = {}
    seconds = float("nan")  # If the session never ended.
    for row in map(json.loads, lines):
        seconds = row.get("seconds", seconds)
        if "test" in row and tests.get(row["test"], {}).get("outcome") != "failed":
            tests[row["test"]] = row
    return tests, seconds


def column_of(test: Mapping[str, Any] | None) -> str:
    for column, (outcome, told) in _COLUMNS.items():
        if test is not None and test["outcome"] == outcome and told in test["told"]:
            return column
    return _OTHER


def _print_row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{it:,}" if type(it) is int else str(it) for it in cells), "|", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--options", default="", help="More options for pytest, with Hocket.")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "hocket-census"))
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - SUITES.keys():
        parser.error(f"there is no suite {min(unknown)}")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Trio's tests of Ctrl-C inherit it.
    census, total = Census(arguments.folder.absolute()), Counter[str]()
    census.install()
    times = [0.0, 0.0]
    columns = [*_COLUMNS, _OTHER]
    _print_row("Suite", "Pass plainly", *columns, "Plain, s", "Hocket, s")
    print("|---" + "|---:" * (len(columns) + 3) + "|")
    for name in arguments.suites or SUITES:
        census.run(name, "plain", [], "--collect-only")  # Compiles it, which must not be timed.
        plain, plain_seconds = census.run(name, "plain", None)
        passing = [test for test, row in plain.items() if row["outcome"] == "passed"]
        options = (
            "--hocket-all",
            "--hocket-seed=1",
            "--hocket-fail-on=order,delay",
            *arguments.options.split(),
        )
        explored, seconds = census.run(name, "hocket", passing, *options)
        counts = Counter(column_of(explored.get(test)) for test in passing)
        total += counts
        times = [times[0] + plain_seconds, times[1] + seconds]
        cells = (counts[column] for column in columns)
        _print_row(name, len(passing), *cells, f"{plain_seconds:.2f}", f"{seconds:.2f}")
    _print_row("All", total.total(), *(total[it] for it in columns), *(f"{it:.2f}" for it in times))
    print(f"\nExplored: {sum(total[it] for it in _EXPLORED) / max(total.total(), 1):.1%}")


if __name__ == "__main__":
    main()
