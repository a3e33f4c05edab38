"""Files. A run may change only its temporary folders, which each run finds empty.

Python's own functions are checked here, on any system. The kernel checks the rest where it can.
An audit hook would see them too, but slows every spawn of a task.
"""

import errno
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial, reduce
from operator import or_
from os.path import abspath  # A test may replace the module's.
from typing import Any, NamedTuple

from hocket._boundary import Boundary, Forbidden, path_of
from hocket._boundary.rules import CREATES, REMOVES, REPLACES, UPDATES, Effect, opening
from hocket._engine import (
    Function,
    Part,
    Patches,
    Run,
    RunState,
    active,
    current_frames,
    is_importing,
    leaves,
    uncontrolled,
    user_line,
)
from hocket._world import file_locks, file_times
from hocket._world.file_races import before_a_use, is_among_threads


class _Path(NamedTuple):
    """An argument that names a file which the call changes."""

    effect: Effect
    position: int = 0
    keyword: str = "path"
    folder: str = "dir_fd"  # The argument that it may be relative to.


_SOURCE = _Path(REMOVES, 0, "src", "src_dir_fd")
_CHANGES = {
    "truncate chmod chown utime setxattr removexattr chflags": (_Path(UPDATES),),
    "fchmod fchown": (_Path(UPDATES, 0, "fd"),),
    "remove unlink rmdir lchown lchmod lchflags": (_Path(REMOVES),),
    "mkdir mknod mkfifo": (_Path(CREATES),),
    "rename replace": (_SOURCE, _Path(REPLACES, 1, "dst", "dst_dir_fd")),
    "link": (_SOURCE, _Path(CREATES, 1, "dst", "dst_dir_fd")),  # A second name could change it.
    "symlink": (_Path(CREATES, 1, "dst"),),
}
_FLAGS = {"w": os.O_CREAT, "a": os.O_CREAT, "x": os.O_CREAT | os.O_EXCL, "+": os.O_RDWR}


class Files(Part):
    def install(self, patches: Patches) -> None:
        for function, wrapper in _WRAPPERS:
            patches.redirect(function, wrapper)
        patches.redirect(os.open, _opening_a_descriptor)
        patches.wrap(io.FileIO, "__init__", _opening_a_file)
        file_locks.install(patches)
        self._not_yet_for_threads: Patches | None = patches

    def threads_begin(self, run: RunState) -> None:
        """These slow every use of a file, so a search without threads has none of them."""
        patches, self._not_yet_for_threads = self._not_yet_for_threads, None
        if patches is not None:
            for function in (os.access, os.listdir):
                patches.redirect(function, _reading)
            file_times.watch_looks(patches, _before_a_look)
            for name in ("read", "readall", "readinto"):
                patches.wrap(io.FileIO, name, _reading)
            for name in ("write", "truncate"):
                patches.wrap(io.FileIO, name, _writing)
            file_locks.install_for_threads(patches)

    def failed(self, run: RunState) -> None:
        """Where the kernel names no such use, this is all that shows of it."""
        boundary = run.control.boundary
        errors = leaves(run.error) if run.error and boundary.unconfined else ()
        if boundary.descriptors.disarmed and any(map(_is_of_a_disarmed_descriptor, errors)):
            names = ", ".join(it.name for it in boundary.descriptors.disarmed.values())
            run.control.refuse(f"it uses what was opened outside the run: one of {names}")


def _is_of_a_disarmed_descriptor(error: BaseException) -> bool:
    is_bad = getattr(error, "errno", None) in (errno.EBADF, errno.EISDIR, errno.ENOTSOCK)
    return is_bad or getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR")


def use_temporary_folder(patches: Patches, folder: str) -> None:
    if Boundary.around:
        tempfile.tempdir = os.environ["TMPDIR"] = folder
        return
    usual = vars(tempfile)["_gettempdir"]  # The caller's other threads must keep theirs.
    patches.replace(tempfile, "_gettempdir", lambda: usual() if active.run is None else folder)


@contextmanager
def checking(run: Run) -> Iterator[None]:
    """Refuses the program if the block raises `Forbidden`."""
    try:
        with uncontrolled():
            yield
    except Forbidden as forbidden:
        raise run.control.forbid(forbidden, user_line(current_frames())) from None


def check_change(run: Run, path: str, effect: Effect) -> None:
    boundary = run.control.boundary
    with checking(run):
        if path and boundary.rules.check_change(path, effect):
            boundary.touch()


def _changing(paths: tuple[_Path, ...], original: Function) -> Function:
    moves = original.__name__ in ("rename", "replace")

    def call(*args: Any, **kwargs: Any) -> Any:
        if (run := active.run) is None:
            return original(*args, **kwargs)
        if is_among_threads(run):  # First, as another thread may change what the checks find.
            for _, position, keyword, folder in paths:
                given = args[position] if position < len(args) else kwargs.get(keyword)
                before_a_use(run, _as_path(given, kwargs.get(folder)), writes=True)
        found = []
        for effect, position, keyword, folder in paths:
            given = args[position] if position < len(args) else kwargs.get(keyword)
            if effect is UPDATES and not kwargs.get("follow_symlinks", True):
                effect = REMOVES
            elif effect is REMOVES and original.__name__ == "link":  # Systems differ in this.
                check_change(run, _as_path(given, kwargs.get(folder)), UPDATES)
            found.append(_as_path(given, kwargs.get(folder)))
            check_change(run, found[-1], effect)
        if moves and all(found):
            with checking(run):
                run.control.boundary.rules.check_move(*found)
        # The supervisor need not look again.
        with run.control.boundary.permitted(all(found)):
            while True:
                with suppress(InterruptedError):  # A signal came as it waited for the supervisor.
                    return original(*args, **kwargs)

    return call


def _opening_a_descriptor(original: Function) -> Function:
    def open_descriptor(path: Any, flags: Any, *args: Any, **kwargs: Any) -> Any:
        if (run := active.run) is None or not isinstance(flags, int):
            return original(path, flags, *args, **kwargs)
        if not is_importing():  # No object holds the position of a bare descriptor.
            run.hidden = "the program calls os.open"
        with _opening(run, _as_path(path, kwargs.get("dir_fd")), flags):
            return original(path, flags, *args, **kwargs)

    return open_descriptor


def _opening_a_file(original: Function) -> Function:
    def open_file(
        it: Any, file: Any, mode: Any = "r", closefd: Any = True, opener: Any = None
    ) -> Any:
        # An opener may open any file, and does so through `os.open`.
        if (run := active.run) is None or opener is not None or isinstance(file, int):
            return original(it, file, mode, closefd, opener)
        flags = reduce(or_, (_FLAGS.get(letter, 0) for letter in str(mode)), 0)
        with _opening(run, path := _as_path(file, None), flags):
            original(it, file, mode, closefd)
        if "w" in mode:  # It is empty until some call fills it, which may be `sendfile`.
            before_a_use(run, path, writes=True)
        return None

    return open_file


def _opening(run: Run, path: str, flags: int) -> AbstractContextManager[None]:
    before_a_use(run, path, writes=(effect := opening(flags)) is not None)
    if effect is not None:
        check_change(run, path, effect)
    elif path and not is_importing():
        run.control.files_read.add(abspath(path))
        with checking(run):
            run.control.boundary.rules.check_read(path)
    return run.control.boundary.permitted(bool(effect and path))


def _before_a_look(run: Run, args: Any, kwargs: Any, writes: bool = False) -> None:
    if is_among_threads(run):
        given = args[0] if args else kwargs.get("path", ".")
        if isinstance(given, io.FileIO):
            given = None if given.closed else given.fileno()
        with uncontrolled():
            path = _as_path(given, kwargs.get("dir_fd"))
        before_a_use(run, path, writes)


def _using(writes: bool, original: Function) -> Function:
    def use(*args: Any, **kwargs: Any) -> Any:
        if (run := active.run) is not None:
            _before_a_look(run, args, kwargs, writes)
        return original(*args, **kwargs)

    return use


_reading, _writing = partial(_using, False), partial(_using, True)


def _as_path(given: Any, folder: int | None) -> str:
    """It is empty for what the call itself will reject, and for a descriptor with no path."""
    try:
        if isinstance(given, int):
            return path if (path := path_of(given))[:1] == "/" and os.fstat(given).st_nlink else ""
        path = os.fsdecode(given)
        path = path if folder is None or not path else os.path.join(path_of(folder), path)
    except (OSError, TypeError, ValueError):
        return ""
    return "" if "\0" in path else path


_WRAPPERS = [
    (getattr(os, name), partial(_changing, paths))
    for names, paths in _CHANGES.items()
    for name in names.split()
    if hasattr(os, name)
]

PART = Files()
