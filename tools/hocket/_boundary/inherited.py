"""What a forked child shares with its parent, and so must give up: descriptors and mapped files."""

import os
import re
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from hocket._boundary.child import log_handlers
from hocket._boundary.rules import Identity, Rules, identity
from hocket._cpython import libc

_DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"
_MEMORY_DEVICES = 1  # The major number of /dev/null and /dev/urandom.
_SHARED_AND_WRITABLE = re.compile(rb"^(\w+)-(\w+) rw-s (\w+) \S+ (\d+) *(.*)$", re.MULTILINE)
_READ_AND_WRITE, _PRIVATE_AND_FIXED, _ANONYMOUS = 0x3, 0x12, 0x20


class Disarmed(NamedTuple):
    """A descriptor that now changes nothing. To use it as before is refused."""

    name: str
    is_file: bool  # Then it can still be read.
    identity: Identity  # Of what is open now, as the number may be used again.

    def is_at(self, file: str | int) -> bool:
        with suppress(OSError):
            return identity(file) == self.identity
        return False


def open_descriptors() -> list[int]:
    try:
        return list(map(int, os.listdir(_DESCRIPTORS)))
    except OSError:
        return list(range(256))


def outputs(more: Iterable[int]) -> set[Identity]:
    """The standard streams, and where logs go."""
    streams: list[Any] = [sys.stdin, sys.stdout, sys.stderr]
    for attributes in map(vars, log_handlers()):
        streams.append(attributes.get("stream"))
        streams += [attributes.get("socket")] if attributes.get("unixsocket") else []
    with suppress(KeyError, AttributeError):  # The one common logger that has its own handlers.
        handlers = vars(sys.modules["loguru"].logger)["_core"].handlers.values()
        streams += [getattr(vars(it)["_sink"], "_file", None) for it in handlers]
    found = set()
    for it in (0, 1, 2, *more, *filter(None, streams)):
        with suppress(Exception):
            found.add(identity(it if isinstance(it, int) else it.fileno()))
    return found


def path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"{_DESCRIPTORS}/{descriptor}")


class Descriptors:
    def __init__(self, descriptors: Iterable[int], rules: Rules, placeholder: str) -> None:
        """`placeholder` is a folder, which can be neither read nor written as a file."""
        self.disarmed: dict[int, Disarmed] = {}
        self._positions: dict[int, int] = {}
        self._names: dict[int, str] = {}
        self._rules, self._placeholder = rules, placeholder
        for descriptor in descriptors:
            with suppress(OSError):  # It has been closed since.
                self._disarm(descriptor, os.fstat(descriptor))

    def in_force(self) -> dict[int, Disarmed]:
        """Less those that have been closed since."""
        return {number: it for number, it in self.disarmed.items() if it.is_at(number)}

    def substitute(self, name: str, copy: str) -> None:
        """Has those that are open on one file read another."""
        for descriptor in [number for number, it in self._names.items() if it == name]:
            del self._names[descriptor], self._positions[descriptor]  # It may be closed soon.
            _replace(descriptor, copy)
            if old := self.disarmed.get(descriptor):
                self.disarmed[descriptor] = old._replace(identity=identity(descriptor))

    def rewind(self) -> None:
        for descriptor, position in self._positions.items():
            with suppress(OSError):
                os.lseek(descriptor, position, os.SEEK_SET)

    def _disarm(self, descriptor: int, status: os.stat_result) -> None:
        import fcntl

        mode, name = status.st_mode, f"descriptor {descriptor}"
        if (status.st_dev, status.st_ino) in self._rules.outputs or stat.S_ISDIR(mode):
            return
        if stat.S_ISCHR(mode) and os.major(status.st_rdev) == _MEMORY_DEVICES:
            return
        with suppress(OSError):
            name = path_of(descriptor)
        access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        if (self._rules.allows(name) and access != os.O_RDONLY) or _is_readers_index(name):
            return
        is_file = stat.S_ISREG(mode) and self._reopen(descriptor, name)
        if not is_file:
            _replace(descriptor, self._placeholder)
        if not is_file or access != os.O_RDONLY:
            self.disarmed[descriptor] = Disarmed(name, is_file, identity(descriptor))

    def _reopen(self, descriptor: int, name: str) -> bool:
        """For reading, and with a position and locks of its own."""
        try:
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            _replace(
                descriptor, f"{_DESCRIPTORS}/{descriptor}" if sys.platform == "linux" else name
            )
        except OSError:
            return False
        self._names[descriptor] = name
        self._positions[descriptor] = os.lseek(descriptor, position, os.SEEK_SET)
        return True


def _replace(descriptor: int, path: str) -> None:
    opened = os.open(path, os.O_RDONLY)
    os.dup2(opened, descriptor, inheritable=False)
    os.close(opened)


def drop_unwritten(file: Any) -> None:
    """What the caller had yet to flush is the caller's to write."""
    with suppress(OSError, ValueError), open(os.devnull, "wb", buffering=0) as nowhere:
        if not file.readable():
            kept = os.dup(descriptor := file.fileno())
            try:
                os.dup2(nowhere.fileno(), descriptor, os.get_inheritable(descriptor))
                file.flush()
            finally:
                os.dup2(kept, descriptor, os.get_inheritable(descriptor))
                os.close(kept)


def _is_readers_index(name: str) -> bool:
    """SQLite's readers mark their place in it, and a writer can do nothing with it alone."""
    return name.endswith("-shm") and os.path.exists(f"{name.removesuffix('shm')}wal")


def make_mappings_private(rules: Rules) -> bool:
    """A store to a shared one changes its file with no system call. Returns whether any was."""
    try:
        with open("/proc/self/maps", "rb", buffering=0) as file:
            maps = file.read()
    except OSError:
        return False
    was_shared = False
    for found in _SHARED_AND_WRITABLE.finditer(maps) if b" rw-s " in maps else ():
        start, end, offset = (int(number, 16) for number in found.groups()[:3])
        name = os.fsdecode(found[5])
        # libffi may write its code through one mapping, and run it through another.
        if not (_is_readers_index(name) or "libffi" in name or rules.allows(name)):
            _make_private(start, end - start, name, int(found[4]), offset)
            was_shared = True
    return was_shared


def _make_private(start: int, length: int, name: str, inode: int, offset: int) -> None:
    def remap(flags: int, descriptor: int, offset: int, content: bytes = b"") -> None:
        numbers = (start, length, _READ_AND_WRITE, flags, descriptor, offset)
        if not libc.mmap(*numbers, content=content):
            raise MemoryError(f"{name} could not be mapped again")

    with suppress(OSError), open(name, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_ino == inode:
            remap(_PRIVATE_AND_FIXED, file.fileno(), offset)
            return
    content = b""
    # Unlike a read of the memory itself, this is safe past the end of the file.
    with suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
        content = os.pread(memory.fileno(), length, start)
    remap(_PRIVATE_AND_FIXED | _ANONYMOUS, -1, 0, content)
