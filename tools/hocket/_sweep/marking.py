"""Runs each check against each student's file, in a process of its own.

A sweep's workers are shared between cells and cannot be limited one by one, so this starts the
`hocket` command instead. Each student gets a folder with copies of both files, in which the traces
replay whatever becomes of the originals.
"""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import IO

import attrs
import psutil

from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.text import shorten, unknown

STUDENT, _CHECKS = "student.py", "checks.py"
_MOST_FILE_BYTES, _MOST_WRITTEN_BYTES = 2**20, 256 * 2**20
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
    checks: Path
    names: Sequence[str]
    command: Sequence[str]  # What follows `hocket`, without the target.
    seconds: float
    megabytes: int
    out: Path
    _stop: Event = attrs.field(factory=Event, init=False)

    def marks(self, files: Sequence[Path], workers: int) -> Iterator[Mark]:
        with ThreadPoolExecutor(workers) as pool:
            try:
                for marks in pool.map(self._mark_file, files):
                    yield from marks
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)

    def _mark_file(self, file: Path) -> list[Mark]:
        return [self._mark(file, name) for name in self.names if not self._stop.is_set()]

    def _mark(self, file: Path, check: str) -> Mark:
        folder = self.out / f"{file.name}.marked"  # Unlike a stem, this cannot be "..".
        try:
            if file.is_dir():
                message = f"It is a folder. Put the student's file beside it, as {file.name}.py."
                return Mark(file.name, check, "refused", message)
            if not file.is_file() or file.stat().st_size > _MOST_FILE_BYTES:
                return Mark(file.name, check, "refused", "It is not a file of at most 1 MiB.")
            folder.mkdir(exist_ok=True)
            shutil.copyfile(file, folder / STUDENT)
            shutil.copyfile(self.checks, folder / _CHECKS)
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
            message = shorten(" ".join(failure["message"].split()), 500)
            return Mark(file.name, check, result["verdict"], message, result["runs"], trace or "")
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
        home = self.checks.resolve().parent
        # Among the students' files, one named like a library would break everybody's run.
        beside = ["" if home == file.parent.resolve() else str(home), os.environ.get("PYTHONPATH")]
        path = os.pathsep.join(filter(None, beside))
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


def _kill(process: psutil.Popen) -> None:
    """With all that it started."""
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            member.kill()
    with suppress(OSError, AttributeError):  # Its group has the orphans too.
        os.killpg(process.pid, signal.SIGKILL)


def checks_in(reference: str) -> tuple[Path, list[str]]:
    """Reads the file without running it, as it imports a student's."""
    source, _, name = (
        (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    )
    path = Path(source or reference)
    try:
        body = ast.parse(path.read_bytes(), str(path)).body
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise Refused(f"{path} is not Python: {error}.") from None
    defined = list(dict.fromkeys(n.name for n in body if isinstance(n, ast.AsyncFunctionDef)))
    if name and name not in defined:
        raise Refused(f"{path}: {unknown('async function', name, defined)}")
    if not (names := [name] if name else [n for n in defined if n.startswith("check")]):
        raise Refused(f"{path} has no async function whose name begins with `check`.")
    return path, names


def submissions_in(folder: Path, checks: Path) -> list[Path]:
    if not folder.is_dir():
        raise Refused(f"There is no folder {folder}.")
    found = (it for it in folder.iterdir() if it.suffix.lower() == ".py" or any(it.glob("*.py")))
    files = sorted(
        p for p in found if not p.name.startswith(".") and p.resolve() != checks.resolve()
    )
    if not files:
        raise Refused(f"{folder} has no .py files.")
    return files
