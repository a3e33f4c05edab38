"""Undoes what runs do to files and to the environment, which Python's audit events announce."""

import filecmp
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from traceback import walk_stack
from typing import Any

from hocket._core import active, current_frames, user_line
from hocket._data.errors import Refused
from hocket._data.text import printable
from hocket._observe.state.owners import is_tool

LARGEST_COPY = 256 * 2**20

# For each event, the places among its arguments of each path, and of the folder it is relative to.
_EVENTS: dict[str, list[tuple[int, int | None]]] = {
    "open": [(0, None)],
    "sqlite3.connect": [(0, None)],
    "shutil.rmtree": [(0, 1)],
    "os.truncate": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
    "os.putenv": [],
    "os.unsetenv": [],
}
_THROUGH_LINKS = ("open", "sqlite3.connect", "os.truncate", "os.chmod")
_WHOLE_TREES = ("shutil.rmtree", "os.rename")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_KEPT = ("logging", "importlib", "_frozen_importlib_external")  # Logs, and compiled modules.

_journals: list["Journal"] = []


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _journals and active.run is not None:
        _journals[-1].note(event, arguments)


@cache
def _listen() -> None:
    sys.addaudithook(_audit)  # Python offers no way to remove it.


class Journal:
    def __init__(self, scratch: os.PathLike[str] | None) -> None:
        self._scratch = scratch and os.path.realpath(scratch)
        self.touched = self.paused = False
        self._environment: dict[str, str] | None = None
        # What each path was: its mode, and its link's target or a copy of it. None if absent.
        self._before: dict[str, tuple[int, str] | None] = {}
        self._copies: tempfile.TemporaryDirectory[str] | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        _listen()
        _journals.append(self)
        try:
            yield
        finally:
            _journals.remove(self)
            if self._copies is not None:
                self._copies.cleanup()

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.paused or (event == "open" and not arguments[2] & _WRITING):
            return
        self.touched = self.paused = True
        try:
            if not _EVENTS[event]:
                if self._environment is None:
                    self._environment = dict(os.environ)
            elif not _is_for_a_tool():
                for place, folder in _EVENTS[event]:
                    path = _absolute(
                        arguments[place], None if folder is None else arguments[folder]
                    )
                    if path is not None:
                        path = os.path.realpath(path) if event in _THROUGH_LINKS else path
                        self._save(path, event in _WHOLE_TREES)
                        for log in ("-wal", "-shm", "-journal") * (event == "sqlite3.connect"):
                            self._save(path + log, False)
        finally:
            self.paused = False

    def undo(self) -> None:
        self.touched = False
        if (environment := self._environment) is not None:
            self._environment = None
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment.items() - os.environ.items())
        before, self._before = self._before, {}
        for path in sorted(before):  # A folder comes before what it holds.
            try:
                _restore(path, before[path])
            except OSError as error:
                raise Refused(
                    f"A run changed {printable(path)}, which cannot be put back: {error.strerror}."
                ) from None

    def _save(self, path: str, tree: bool) -> None:
        folder = path
        while folder != (folder := os.path.dirname(folder)):
            if folder == self._scratch or self._before.get(folder, True) is None:
                return
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            self._before.setdefault(path, None)
            return
        except (OSError, ValueError):  # The program's own call is about to fail likewise.
            return
        mode = status.st_mode
        if path not in self._before:
            if stat.S_ISLNK(mode):
                self._before[path] = mode, os.readlink(path)
            elif stat.S_ISDIR(mode):
                self._before[path] = mode, ""
            elif stat.S_ISREG(mode) and not path.startswith(("/proc/", "/sys/")):
                with suppress(PermissionError):
                    self._before[path] = mode, self._copy(path, status.st_size)
        if tree and stat.S_ISDIR(mode):
            with suppress(PermissionError):
                for name in os.listdir(path):
                    self._save(os.path.join(path, name), tree)

    def _copy(self, path: str, size: int) -> str:
        if size > LARGEST_COPY and active.run is not None:
            line = user_line(current_frames())
            active.run.refuse(
                f"it changes {printable(path)}{f' at {line.short}' if line else ''}, and a file "
                f"of over {LARGEST_COPY >> 20} MB is not put back after each run"
            )
        self._copies = self._copies or tempfile.TemporaryDirectory(prefix="hocket-")
        return shutil.copy2(path, os.path.join(self._copies.name, str(len(self._before))))


def _is_for_a_tool() -> bool:
    for frame, _ in walk_stack(sys._getframe(3)):  # From the caller of the audited function.
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package in _KEPT:
            return True
        if package not in sys.stdlib_module_names:
            return is_tool(module) and not module.startswith(("hocket._core", "hocket._world"))
    return False


def _absolute(given: Any, descriptor: int | None) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike) or given in ("", ":memory:"):
        return None
    try:
        path = os.fsdecode(given)
        if descriptor is not None and descriptor >= 0:
            path = os.path.join(os.readlink(f"/proc/self/fd/{descriptor}"), path)
        folder, name = os.path.split(os.path.abspath(path))
        return os.path.join(os.path.realpath(folder), name)
    except (OSError, ValueError):
        return None


def _restore(path: str, before: tuple[int, str] | None) -> None:
    now = os.lstat(path).st_mode if os.path.lexists(path) else 0
    mode, content = before or (0, "")
    if now and (stat.S_IFMT(now) != stat.S_IFMT(mode) or stat.S_ISLNK(now)):
        shutil.rmtree(path) if stat.S_ISDIR(now) else os.remove(path)
        now = 0
    if stat.S_ISLNK(mode):
        os.symlink(content, path)
    elif mode:
        if now and now != mode:
            os.chmod(path, stat.S_IMODE(mode))
        if stat.S_ISDIR(mode):
            os.makedirs(path, stat.S_IMODE(mode), exist_ok=True)
        else:
            filecmp.clear_cache()
            if not (now and filecmp.cmp(content, path, shallow=False)):
                shutil.copy2(content, path)
