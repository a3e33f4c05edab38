"""The calls of Linux's C library that Python does not offer."""

import ctypes
import os
import sys
from typing import Any

_libc: Any = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
_prctl = _libc and _libc.prctl  # Looked up now, as that takes a lock which a fork may find held.
_sched_getcpu = _libc and _libc.sched_getcpu


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def prctl(option: int, value: int) -> None:
    if _prctl is not None:
        _prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def flush() -> None:
    if _libc is not None:
        _libc.fflush(None)


def ioctl(descriptor: int, request: int, argument: int | bytearray) -> bool:
    """Returns whether it succeeded."""
    given = argument if isinstance(argument, int) else address_of(argument)
    return bool(_libc.ioctl(descriptor, ctypes.c_ulong(request), ctypes.c_ulong(given)) >= 0)


def seccomp(number: int, operation: int, flags: int, program: bytes) -> int:
    given = ctypes.byref(_Filter(len(program) // 8, program))
    result: int = _libc.syscall(*map(ctypes.c_long, (number, operation, flags)), given)
    if result < 0:
        raise OSError(error := ctypes.get_errno(), os.strerror(error))
    return result


def mmap(*arguments: int, content: bytes = b"") -> bool:
    """The first argument is the address, and `content` is copied there."""
    if _libc.mmap(*map(ctypes.c_long, arguments)) == -1:
        return False
    ctypes.memmove(arguments[0], content, len(content))
    return True


def address_of(buffer: bytearray) -> int:
    """It holds until the buffer is resized."""
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def own_address() -> int:
    """One that lies within the library."""
    return ctypes.cast(_libc.open, ctypes.c_void_p).value or 0


def current_core() -> int:
    return int(_sched_getcpu())
