"""What a run may change. Calls from Python and system calls from C are held to the same rules."""

import errno
import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from os.path import basename, dirname, isdir, islink, lexists, realpath
from typing import NamedTuple

from hocket._data.text import printable

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_EMPTY_DEVICES = re.compile(
    r"/dev/(null|zero|full|u?random|tty|ptmx|pts/\d+)|/proc/\d+/task/\d+/comm"
)
# What multiprocessing makes for a lock or a value and at once removes, and what Python compiles.
_HARMLESS = re.compile(
    r"/dev/shm/(sem\.mp-\w+|sem\.\w{6}|pym-[-\w]+)|.*/__pycache__(/[^/]*\.pyc[.\d]*)?"
)
_BESIDE_A_DATABASE = ("", "-journal", "-wal", "-shm")

Identity = tuple[int, int]


class Effect(NamedTuple):
    """What a call does to a path."""

    follows_links: bool
    must_exist: bool | None  # Or else the call fails, and changes nothing. None if either will do.
    opens: bool = False


CREATES, REMOVES = Effect(False, False), Effect(False, True)
REPLACES, UPDATES, WRITES = Effect(False, None), Effect(True, True), Effect(True, None, True)


def opening(flags: int) -> Effect | None:
    if not flags & WRITING:
        return None
    if not flags & os.O_CREAT:
        return UPDATES._replace(opens=True)
    return CREATES if flags & os.O_EXCL else WRITES


class Forbidden(Exception):
    """What the program was about to do, as a clause, and what its author can do instead."""

    def text(self, where: str = "") -> str:
        what, advice = self.args
        return f"{printable(what)}{where}. {advice}"

    @classmethod
    def change(cls, path: str, verb: str = "changes") -> "Forbidden":
        advice = (
            "A run may change only the temporary folders that it makes itself, and the marker's "
            "tmp_path. If every run may really change this, name it in --allow"
        )
        return cls(f"it {verb} the real path {path}", advice)

    @classmethod
    def command(cls, name: str) -> "Forbidden":
        return cls(f"it starts a subprocess ({name})", "If that is harmless, name it in --allow")

    @classmethod
    def outside(cls, what: str) -> "Forbidden":
        return cls(what, "No run may reach outside the search")


class Rules:
    def __init__(
        self, own: Iterable[str], allowed: Iterable[str], may_listen: bool = False
    ) -> None:
        """`own` has the folders that each run finds empty. `allowed` has paths and commands."""
        self._names = set(allowed)
        self.may_listen = may_listen  # On a free port of loopback, and so reach itself there.
        self._own = _as_prefixes(own)
        self._allowed = _as_prefixes(it + end for it in self._names for end in _BESIDE_A_DATABASE)
        self.allows_commands = any(map(shutil.which, self._names))
        self._compiled = _as_prefixes(filter(None, [sys.pycache_prefix]))
        self.logs: set[str] = set()  # Those that runs have opened, and added to.
        self.outputs: set[Identity] = set()  # Standard streams and logs, which may be files.

    def owns(self, real: str) -> bool:
        return f"{real}/".startswith(self._own)

    def allows(self, real: str) -> bool:
        return f"{real}/".startswith(self._allowed)

    def may_change(self, real: str) -> bool:
        return self.owns(real) or self.allows(real)

    def check_change(self, path: str, effect: Effect) -> bool:
        """Returns whether a later step could notice the change.

        Raises `Forbidden`, or the error of a call that would change nothing. Such a call must not
        be made, as another process may yet let it succeed.
        """
        real = resolved(path, effect.follows_links)
        if self.may_change(real):
            return True
        if _HARMLESS.fullmatch(real) or f"{real}/".startswith(self._compiled):
            return False
        exists = lexists(real)
        if effect.opens and (_EMPTY_DEVICES.fullmatch(real) or self._is_no_file(path, exists)):
            return False
        if exists and effect.must_exist is False:
            raise _error(errno.EEXIST, path)
        if not exists and (effect.must_exist or not isdir(dirname(real))):
            raise _error(errno.ENOENT, path)
        raise Forbidden.change(real)

    def check_read(self, path: str) -> None:
        if self.logs and realpath(path) in self.logs:
            advice = "Keep it in a temporary folder of the run"
            raise Forbidden(f"it reads the real log {path}, to which every run adds", advice)

    def check_move(self, source: str, destination: str) -> None:
        """The only copy of a real file must not end up in a folder that is emptied."""
        real = resolved(source, False)
        if self.owns(resolved(destination, False)) and not self.owns(real):
            raise Forbidden(f"it moves {real} into a temporary folder", "Copy it instead")

    def check_command(self, executable: str) -> None:
        is_named = basename(executable) in self._names
        if not (is_named or (os.sep in executable and self.allows(realpath(executable)))):
            raise Forbidden.command(executable)

    def _is_no_file(self, path: str, has_a_name: bool) -> bool:
        """Such as /dev/stdout, or a pipe under /proc/self/fd."""
        with suppress(OSError):
            is_a_descriptor = path.startswith(("/dev/", "/proc/"))
            return is_a_descriptor and (identity(path) in self.outputs or not has_a_name)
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
