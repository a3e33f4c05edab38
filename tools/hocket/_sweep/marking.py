"""Runs each check against each student's file, in a process of its own.

A sweep's workers are shared between cells and cannot be limited one by one, so this starts the
`hocket` command instead. Each student gets a folder with copies of the files, in which the traces
replay whatever becomes of the originals.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import count
from pathlib import Path
from threading import Event
from typing import IO

import attrs
import psutil

from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.text import shorten
from hocket._sweep import submissions
from hocket._sweep.checks import Checks
from hocket._sweep.submissions import MARKED, STUDENT, Submission

_CHECKS = "checks.py"
_MOST_WRITTEN_BYTES = 256 * 2**20
_SECONDS_BETWEEN_LOOKS = 0.05
_SHARE_FOR_THE_SEARCH = 0.6  # The rest is for starting, and for shrinking a failure.


@attrs.frozen
class Mark:
    student: str
    check: str
    verdict: str
    message: str
    runs: int | None = None
    trace: str = ""


@attrs.frozen
class Examiner:
    path: Path  # Of the checks.
    checks: Checks
    wanted: str | None  # The file to check, of a student who has several.
    command: Sequence[str]  # What follows `hocket`, without the target.
    seconds: float
    megabytes: int
    out: Path
    _stop: Event = attrs.field(factory=Event, init=False)

    def marks(self, files: Sequence[Path], workers: int) -> Iterator[list[Mark]]:
        """Those of each student in turn."""
        with ThreadPoolExecutor(workers) as pool:
            try:
                yield from pool.map(self._mark_student, files)
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)

    def _mark_student(self, file: Path) -> list[Mark]:
        folder = self.out / f"{file.name}{MARKED}"  # Unlike a stem, this cannot be "..".
        names = self.checks.promises
        try:
            self._fill(folder, submissions.read(file, self.wanted), self._home_for(file))
        except (Refused, OSError) as error:
            why = f"It could not be copied: {error}." if isinstance(error, OSError) else str(error)
            return [Mark(file.name, name, "refused", why) for name in names]
        return [self._mark(file, name, folder) for name in names if not self._stop.is_set()]

    def _home_for(self, file: Path) -> list[str]:
        """Among the students' files, one named like a library would break everybody's run."""
        home = self.path.resolve().parent
        return [] if home == file.parent.resolve() else [str(home)]

    def _fill(self, folder: Path, submission: Submission, home: list[str]) -> None:
        files = {
            folder / name: content
            for name, content in submission.modules.items()
            if not _would_shadow(name.parts[0].removesuffix(".py"), home)
        }
        files |= {folder / STUDENT: submission.program, folder / _CHECKS: self.checks.source}
        if not set(folder.rglob("*.py")) <= files.keys():  # They could still be imported.
            set_aside(folder)
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def _mark(self, file: Path, check: str, folder: Path) -> Mark:
        try:
            with (
                tempfile.TemporaryFile() as output,
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary,
            ):
                stopped, code = self._search(file, check, folder, output, temporary)
                output.seek(0)
                last_line = output.read().rstrip().rpartition(b"\n")[2]
        except OSError as error:
            return Mark(file.name, check, "refused", f"It could not be run: {error}.")
        if stopped:
            return Mark(file.name, check, "stopped", stopped)
        try:
            result = json.loads(last_line)
            failure = result["failure"] or {"message": result["message"], "trace": None}
            trace = failure["trace"] and f"{folder.name}/{Path(failure['trace']).name}"
            verdict, message = self.checks.judged(
                check, result["verdict"], failure["message"], result["sometimes"]
            )
            message = shorten(" ".join(message.split()), 500)
            return Mark(file.name, check, verdict, message, result["runs"], trace or "")
        except (ValueError, LookupError, TypeError):
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            return Mark(file.name, check, "crashed", f"Its process ended with no verdict ({how}).")

    def _search(
        self, file: Path, check: str, folder: Path, output: IO[bytes], temporary: str
    ) -> tuple[str, int]:
        """Returns the limit that stopped it, if any did, and its exit code."""
        # With -B and no bytecode left behind, a file that is handed in again is read again.
        command = [sys.executable, "-B", "-m", "hocket.cli.dependent", str(os.getpid())]
        command += [*self.command, f"{_CHECKS}:{check}"]
        command += ["--json", "--out=.", f"--seconds={self.seconds * _SHARE_FOR_THE_SEARCH}"]
        path = os.pathsep.join(filter(None, [*self._home_for(file), os.environ.get("PYTHONPATH")]))
        process = psutil.Popen(
            command,
            cwd=folder,
            env={"PYTHONHASHSEED": "0", **os.environ, "PYTHONPATH": path, "TMPDIR": temporary},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            stopped = self._watch(process)
        finally:
            _kill(process)
        return stopped, process.wait()

    def _watch(self, process: psutil.Popen) -> str:
        deadline, most_bytes = real_seconds() + self.seconds, self.megabytes * 2**20
        with suppress(psutil.Error, AttributeError):  # Only on Linux. One step can outrun a look.
            process.rlimit(psutil.RLIMIT_DATA, (4 * most_bytes,) * 2)
            process.rlimit(psutil.RLIMIT_FSIZE, (_MOST_WRITTEN_BYTES,) * 2)
        while process.poll() is None and not self._stop.wait(_SECONDS_BETWEEN_LOOKS):
            if real_seconds() > deadline:
                return f"It took more than {self.seconds:g} s."
            with suppress(psutil.Error):
                # The search's child has its parent's pages, which must not count twice.
                below = sum(it.memory_info().rss for it in process.children(recursive=True))
                if max(process.memory_info().rss, below) > most_bytes:
                    return f"It used more than {self.megabytes:,} MB."
        return ""


def _would_shadow(module: str, home: list[str]) -> bool:
    """A student's file must not stand in for a library, or for a module of the teacher's."""
    if (
        module in ("__init__", "checks", "student", *sys.stdlib_module_names)
        or module in sys.modules
    ):
        return True
    folders = [*home, *(it for it in sys.path if it not in ("", os.getcwd()))]
    found = PathFinder.find_spec(module, folders)
    return found is not None and found.origin is not None  # A mere folder has none.


def _kill(process: psutil.Popen) -> None:
    """With all that it started."""
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            member.kill()
    with suppress(OSError, AttributeError):  # Its group has the orphans too.
        os.killpg(process.pid, signal.SIGKILL)


def checks_in(reference: str) -> tuple[Path, Checks]:
    source, _, name = (
        (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    )
    path = Path(source or reference)
    try:
        return path, Checks.read(path.read_bytes(), str(path), name)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None


def set_aside(path: Path) -> Path:
    """Gives it a numbered name, since the teacher may have written in it."""
    names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
