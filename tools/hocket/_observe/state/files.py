"""Undoes what runs do to files and to the environment.

The functions that make such changes are wrapped while a search lasts. An audit hook would see them
too, but cannot be removed, and slows every spawn of a task.
"""

import filecmp
import io
import os
import shutil
import stat
import sys
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory
from traceback import walk_stack
from typing import Any, NamedTuple

from hocket._core import Function, Patches, active, current_frames, is_importing, user_line
from hocket._data.errors import Refused
from hocket._data.text import printable
from hocket._observe.state.apart import apart_from_the_run
from hocket._observe.state.owners import is_tool

LARGEST_COPY = 256 * 2**20

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_KEPT = ("logging", "importlib", "_frozen_importlib_external")  # Logs, and compiled modules.
_PYTESTS_FOLDERS = ("_pytest.tmpdir", "_pytest.cacheprovider")


class _Path(NamedTuple):
    """An argument that names a file which the call may change."""

    position: int
    keyword: str
    folder: str = "dir_fd"  # The argument that it may be relative to.
    through_links: bool = False


_PATH, _CONTENT = _Path(0, "path"), _Path(0, "path", through_links=True)
_SOURCE, _DESTINATION = _Path(0, "src", "src_dir_fd"), _Path(1, "dst", "dst_dir_fd")
_CHANGES: dict[Function, tuple[_Path, ...]] = {
    io.open: (_Path(0, "file", through_links=True),),
    **dict.fromkeys([os.open, os.truncate, os.chmod], (_CONTENT,)),
    **dict.fromkeys([os.mkdir, os.remove, os.unlink, os.rmdir], (_PATH,)),
    **dict.fromkeys([os.rename, os.replace], (_SOURCE, _DESTINATION)),
    os.link: (_DESTINATION,),
    os.symlink: (_Path(1, "dst"),),
    **dict.fromkeys([os.putenv, os.unsetenv], ()),
}
_DATABASE = (_Path(0, "database", through_links=True),)

_journals: list["Journal"] = []


def _noting(paths: tuple[_Path, ...], original: Function) -> Function:
    name = original.__name__

    def call(*args: Any, **kwargs: Any) -> Any:
        if active.run is not None:
            if name != "open" or _opens_to_write(args, kwargs):
                _journals[-1].note(paths, args, kwargs)
            elif args and isinstance(args[0], str | os.PathLike) and not is_importing():
                _journals[-1].files_read.add(os.path.abspath(args[0]))
                if paths == (_CONTENT,):  # No object holds the position of a bare descriptor.
                    active.run.hidden = "the program calls os.open"
        return original(*args, **kwargs)

    return call


def _opens_to_write(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
    mode = kwargs.get("flags", mode)
    return bool(mode & _WRITING if isinstance(mode, int) else str(mode).strip("rbt"))


_WRAPPERS = {paths: partial(_noting, paths) for paths in (*_CHANGES.values(), _DATABASE)}


class Journal:
    def __init__(self, scratch: os.PathLike[str] | None, patches: Patches) -> None:
        self.touched = self.paused = False
        self._scratch = scratch and os.path.realpath(scratch)
        self._environment: dict[str, str] | None = None
        # What each path was: its mode, and its link's target or a copy of it. None if absent.
        self._before: dict[str, tuple[int, str] | None] = {}
        self._copies = ""
        self.files_read: set[str] = set()
        self._patches = patches
        _journals.append(self)
        patches.callback(_journals.remove, self)
        for function, paths in _CHANGES.items():
            patches.redirect(function, _WRAPPERS[paths])
        self.watch_databases()

    def watch_databases(self) -> None:
        if (module := sys.modules.get("_sqlite3")) and module.connect.__self__ is module:
            self._patches.redirect(module.connect, _WRAPPERS[_DATABASE])

    def note(self, paths: tuple[_Path, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self.paused or (paths and _is_for_a_tool()):
            return
        self.touched, run = True, active.run
        assert run is not None
        try:
            with apart_from_the_run():
                if not paths and self._environment is None:
                    self._environment = dict(os.environ)
                for position, keyword, folder, through_links in paths:
                    given = args[position] if position < len(args) else kwargs.get(keyword)
                    if (path := _absolute(given, kwargs.get(folder))) is not None:
                        path = os.path.realpath(path) if through_links else path
                        for end in ("", "-wal", "-shm", "-journal") if paths is _DATABASE else [""]:
                            self._save(path + end, tree=_SOURCE in paths)
        except _TooLarge as large:
            line = user_line(current_frames())
            run.refuse(
                f"it changes {printable(str(large))}{f' at {line.short}' if line else ''}, and a "
                f"file of over {LARGEST_COPY >> 20} MB is not put back after each run"
            )

    def undo(self) -> bool:
        """Returns whether anything had to be put back."""
        self.touched = differed = False
        if (environment := self._environment) is not None:
            self._environment, differed = None, environment != os.environ
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment.items() - os.environ.items())
        before, self._before = self._before, {}
        for path in sorted(before):  # A folder comes before what it holds.
            try:
                differed |= _restore(path, before[path])
            except OSError as error:
                raise Refused(
                    f"A run changed {printable(path)}, which cannot be put back: {error.strerror}."
                ) from None
        return differed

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
        if size > LARGEST_COPY:
            raise _TooLarge(path)
        if not self._copies:
            self._copies = self._patches.enter_context(TemporaryDirectory(prefix="hocket-"))
        return shutil.copy2(path, os.path.join(self._copies, str(len(self._before))))


class _TooLarge(Exception):
    pass


def _is_for_a_tool() -> bool:
    if any(frame.f_globals.get("__name__") in _PYTESTS_FOLDERS for frame, _ in current_frames()):
        return True  # Whatever wrappers lie in between.
    for frame, _ in walk_stack(sys._getframe(3)):  # From the caller of the wrapped function.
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
        if descriptor is not None:
            path = os.path.join(_folder_of(descriptor), path)
        folder, name = os.path.split(os.path.abspath(path))
        return os.path.join(os.path.realpath(folder), name)
    except (OSError, ValueError):
        return None


def _folder_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _restore(path: str, before: tuple[int, str] | None) -> bool:
    now = os.lstat(path).st_mode if os.path.lexists(path) else 0
    mode, content = before or (0, "")
    differed = now != mode or stat.S_ISLNK(mode)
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
                return True
    return differed
