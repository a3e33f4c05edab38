"""What a run may change. Calls from Python and system calls from C are held to the same rules."""

import errno
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from os.path import basename, dirname, isdir, islink, lexists, realpath
from typing import NamedTuple

from hocket._data.text import printable

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# Devices that keep nothing, a thread's name, a new semaphore, and what Python compiles.
_HARMLESS = re.compile(
    r"/dev/(null|zero|full|u?random|tty|ptmx|pts/\d+|shm/sem\.(mp-\w+|\w{6}))"
    r"|/proc/\d+/task/\d+/comm|.*/__pycache__(/[^/]*\.pyc[.\d]*)?"
)

Identity = tuple[int, int]


class Effect(NamedTuple):
    """What a call does to a path."""

    follows_links: bool
    must_exist: bool | None  # Or else the call fails, and changes nothing. None if either will do.


CREATES, REMOVES = Effect(False, False), Effect(False, True)
REPLACES, UPDATES, WRITES = Effect(False, None), Effect(True, True), Effect(True, None)


def opening(flags: int) -> Effect | None:
    if not flags & WRITING:
        return None
    if not flags & os.O_CREAT:
        return UPDATES
    return CREATES if flags & os.O_EXCL else WRITES


class Forbidden(Exception):
    """What the program was about to do, as a clause, and what its author can do instead."""

    def text(self, where: str = "") -> str:
        what, advice = self.args
        return f"{printable(what)}{where}. {advice}"

    @classmethod
    def change(cls, path: str, verb: str = "changes") -> "Forbidden":
        advice = "Use tempfile or tmp_path inside the program, or name it in --allow"
        return cls(f"it {verb} the real path {path}", f"{advice} if every run may change it")

    @classmethod
    def command(cls, name: str) -> "Forbidden":
        return cls(f"it starts a subprocess ({name})", "If that is harmless, name it in --allow")

    @classmethod
    def outside(cls, what: str) -> "Forbidden":
        return cls(what, "No run may reach outside the search")


class Rules:
    def __init__(self, own: Iterable[str], allowed: Iterable[str]) -> None:
        """`own` has the folders that each run finds empty. `allowed` has paths and commands."""
        self._names = set(allowed)
        self._own = _as_prefixes(own)
        self._allowed = _as_prefixes(self._names)
        self._compiled = _as_prefixes(filter(None, [sys.pycache_prefix]))
        self.outputs: set[Identity] = set()  # Standard streams and logs, which may be files.

    def owns(self, real: str) -> bool:
        return f"{real}/".startswith(self._own)

    def allows(self, real: str) -> bool:
        return f"{real}/".startswith(self._allowed)

    def check_change(self, path: str, effect: Effect) -> bool:
        """Returns whether a later step could notice the change.

        Raises `Forbidden`, or the error of a call that would change nothing. Such a call must not
        be made, as another process may yet let it succeed.
        """
        real = resolved(path, effect.follows_links)
        if self.owns(real) or self.allows(real):
            return True
        if _HARMLESS.fullmatch(real) or f"{real}/".startswith(self._compiled):
            return False
        if path.startswith(("/dev/", "/proc/")) and effect.follows_links and self._is_output(path):
            return False
        exists = lexists(real)
        if exists and effect.must_exist is False:
            raise _error(errno.EEXIST, path)
        if not exists and (effect.must_exist or not isdir(dirname(real))):
            raise _error(errno.ENOENT, path)
        raise Forbidden.change(real)

    def check_move(self, source: str, destination: str) -> None:
        """The only copy of a real file must not end up in a folder that is emptied."""
        real = resolved(source, False)
        if self.owns(resolved(destination, False)) and not self.owns(real):
            raise Forbidden(f"it moves {real} into a temporary folder", "Copy it instead")

    def check_command(self, executable: str) -> None:
        is_named = basename(executable) in self._names
        if not (is_named or (os.sep in executable and self.allows(realpath(executable)))):
            raise Forbidden.command(executable)

    def _is_output(self, path: str) -> bool:
        try:
            return identity(path) in self.outputs
        except OSError:
            return False


def identity(file: str | int) -> Identity:
    status = os.stat(file)
    return status.st_dev, status.st_ino


def resolved(path: str, follows_links: bool) -> str:
    folder, name = os.path.split(path)
    if name in ("", ".", "..") or (follows_links and islink(path)):
        return realpath(path)
    return os.path.join(_real_folder(folder or "."), name)


def _real_folder(folder: str) -> str:
    """Linux resolves it in a fifth of the time that Python takes."""
    with suppress(OSError, AttributeError):
        descriptor = os.open(folder, os.O_PATH)
        try:
            return os.readlink(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
    return realpath(folder)


def _as_prefixes(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.join(realpath(path), "") for path in paths)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
