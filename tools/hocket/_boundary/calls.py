"""A system call that is waiting, with its arguments as they stand in the child's memory."""

import errno
import os
import struct
from collections.abc import Callable
from functools import partial

_AT_FDCWD, _LONGEST_PATH = -100, 4096


class Call:
    def __init__(self, name: str, arguments: list[int], thread: int, memory: int) -> None:
        self.name, self.arguments, self.thread, self.memory = name, arguments, thread, memory

    def read(self, address: int, length: int) -> bytes:
        return os.pread(self.memory, length, address) if address and length > 0 else b""

    def path(self, folder: int | None, name: int | None) -> str:
        """From the arguments at these places. It is empty for a descriptor that has no path."""
        text = b"" if name is None else self.read(self.arguments[name], _LONGEST_PATH)
        descriptor = _AT_FDCWD if folder is None else as_int(self.arguments[folder])
        return self.absolute(os.fsdecode(text.partition(b"\0")[0]), descriptor)

    def absolute(self, path: str, folder: int = _AT_FDCWD) -> str:
        own = f"/proc/{self.thread}"
        for alias, meaning in (
            ("/proc/self/", ""),
            ("/proc/thread-self/", ""),
            ("/dev/fd/", "fd/"),
        ):
            if path.startswith(alias):
                return f"{own}/{meaning}{path.removeprefix(alias)}"
        if path.startswith("/"):
            return path
        if folder == _AT_FDCWD and not path:
            raise OSError(errno.ENOENT, "")
        start = os.readlink(f"{own}/cwd" if folder == _AT_FDCWD else f"{own}/fd/{folder}")
        if path:
            return os.path.join(start, path)
        return start if start.startswith("/") and os.stat(f"{own}/fd/{folder}").st_nlink else ""


def _given_at(place: int, call: Call) -> bytes:
    return call.read(call.arguments[place], min(as_int(call.arguments[place + 1]), 128))


def _in_the_header(call: Call) -> bytes:
    address, length = struct.unpack("qi", call.read(call.arguments[1], 12).ljust(12, b"\0"))
    return call.read(address, min(length, 128))


ADDRESSES: dict[str, Callable[[Call], bytes]] = {
    **dict.fromkeys(("connect", "bind"), partial(_given_at, 1)),
    "sendto": partial(_given_at, 4),
    **dict.fromkeys(("sendmsg", "sendmmsg"), _in_the_header),
}


def as_int(argument: int) -> int:
    """The upper half of a register may hold anything."""
    return (argument + 2**31) % 2**32 - 2**31
