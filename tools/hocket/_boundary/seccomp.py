"""A filter that has Linux stop each system call that could reach outside, and ask a supervisor.

It is a classic BPF program, as in seccomp(2) and seccomp_unotify(2). A process needs no privilege
to install one, and can never remove it.
"""

import errno
import os
import struct
import sys
from collections.abc import Collection
from functools import cache

from hocket._boundary.rules import WRITING
from hocket._cpython import libc

# Each call's number on x86-64 and on ARM64, which lacks the older ones.
_TABLE = """
    open 2 -, creat 85 -, openat 257 56, truncate 76 45, ftruncate 77 46, fallocate 285 47,
    mkdir 83 -, mkdirat 258 34, mknod 133 -, mknodat 259 33, rmdir 84 -, unlink 87 -,
    unlinkat 263 35, rename 82 -, renameat 264 38, renameat2 316 276, link 86 -, linkat 265 37,
    symlink 88 -, symlinkat 266 36, chmod 90 -, fchmod 91 52, fchmodat 268 53, chown 92 -,
    fchown 93 55, lchown 94 -, fchownat 260 54, utime 132 -, utimes 235 -, futimesat 261 -,
    utimensat 280 88, setxattr 188 5, lsetxattr 189 6, fsetxattr 190 7, removexattr 197 14,
    lremovexattr 198 15, fremovexattr 199 16,
    connect 42 203, bind 49 200, listen 50 201, sendto 44 206, sendmsg 46 211, sendmmsg 307 269,
    fork 57 -, vfork 58 -, clone 56 220, execve 59 221, execveat 322 281,
    kill 62 129, tkill 200 130, tgkill 234 131, rt_sigqueueinfo 129 138,
    read 0 63, readv 19 65, write 1 64, writev 20 66, pwrite64 18 68, pwritev 296 70,
    pwritev2 328 287, sendfile 40 71, fcntl 72 25, ioctl 16 29, recvfrom 45 207, recvmsg 47 212,
    accept 43 202, accept4 288 242, shutdown 48 210, epoll_ctl 233 21, getsockname 51 204,
    getpeername 52 205, setsockopt 54 208, getsockopt 55 209,
    shmget 29 194, shmat 30 196, shmctl 31 195, semget 64 190, semop 65 193, semtimedop 220 192,
    semctl 66 191, msgget 68 186, msgsnd 69 189, msgrcv 70 188, msgctl 71 187, mq_open 240 180,
    mq_unlink 241 181, ptrace 101 117, process_vm_writev 311 271, open_by_handle_at 304 265,
    mount 165 40, umount2 166 39, reboot 169 142, sethostname 170 161, settimeofday 164 170,
    clock_settime 227 112, mmap 9 222, seccomp 317 277
"""
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # With each one's AUDIT_ARCH.

# These are stopped only for a descriptor that was inherited.
ON_A_DESCRIPTOR = frozenset(
    {"read", "readv", "write", "writev", "pwrite64", "pwritev", "pwritev2", "sendfile", "fcntl"}
    | {"ioctl", "ftruncate", "fallocate", "recvfrom", "recvmsg", "accept", "accept4", "shutdown"}
    | {"epoll_ctl", "getsockname", "getpeername", "setsockopt", "getsockopt"}
)
# Calls from this number up, such as io_uring's, are answered as an older kernel would, so that
# one which is added later is safe. The C library then falls back on those above.
_FIRST_NEW = 424
_NEW_AND_HARMLESS = (434, 436, 439, 441, 449)  # pidfd_open to futex_waitv.
_CLONE_THREAD, _MAP_SHARED = 0x10000, 1

_LOAD, _JUMP, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_OF, _RETURN = 0x20, 0x05, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ADDRESS, _FIRST_ARGUMENT = 0, 4, 8, 16
_NEAR, _SIZE_OF_THE_LIBRARY = 2**26, 2**22
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_SPEC_ALLOW, _NEW_LISTENER = 4, 8  # Without the first, older kernels slow the whole process.

Instruction = tuple[int, int, int, int]  # The code, how far to jump if true and if false, a value.
_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)
_ASK: Instruction = (_RETURN, 0, 0, 0x7FC00000)
_UNKNOWN: Instruction = (_RETURN, 0, 0, 0x50000 | errno.ENOSYS)
_BY_DESCRIPTOR: Instruction = (_JUMP, 0, 0, 0)


@cache
def numbers(machine: str = "") -> dict[str, int]:
    column = 1 + _MACHINES[machine or os.uname().machine][0]
    rows = map(str.split, _TABLE.split(","))
    return {row[0]: int(row[column]) for row in rows if row[column] != "-"}


@cache
def obstacle() -> str:
    """Why no filter can be tried here, if none can."""
    if sys.platform != "linux":
        return "this is not Linux"
    system = os.uname()
    if system.machine not in _MACHINES or sys.maxsize < 2**32:
        return "this is not a 64-bit Python on x86-64 or ARM64"
    major, minor, *_ = system.release.replace("-", ".").split(".")
    return "Linux is older than 5.5" if (int(major), int(minor.strip("+"))) < (5, 5) else ""


def install(program: bytes) -> int:
    """Returns the descriptor on which the supervisor is to listen."""
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    return libc.seccomp(
        numbers()["seccomp"], _SET_MODE_FILTER, _NEW_LISTENER | _SPEC_ALLOW, program
    )


def program(inherited: Collection[int], channel: int, spares_commands: bool = False) -> bytes:
    """The listener has yet to be sent through `channel`, so that is let be."""
    tail = [_load(0), *(it for one in inherited for it in (_if(_IF_EQUAL, one), _ASK)), _ALLOW]
    start = [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, 3, numbers()["sendmsg"])]
    start += [_load(0), _if(_IF_EQUAL, channel), _ALLOW]
    architecture = (_IF_EQUAL, 1, 0, _MACHINES[os.uname().machine][1])
    start[:0] = [(_LOAD, 0, 0, _ARCHITECTURE), architecture, _UNKNOWN]
    start[:0] = _sparing_commands() if spares_commands else []
    return _assembled(start) + _body() + _assembled(tail)


def _sparing_commands() -> list[Instruction]:
    """Lets through the calls that are made far from this process's C library.

    A command inherits the filter, and has its own library at another address. If its calls waited
    for the supervisor, any signal would make them fail, as a shell's own children do.
    """
    upper, lower = divmod(libc.own_address(), 2**32)
    first, last = max(lower - _NEAR, 0), min(lower + _NEAR, 2**32 - 1)
    if min(lower - first, last - lower) < _SIZE_OF_THE_LIBRARY:
        return []
    return [
        *((_LOAD, 0, 0, _ADDRESS + 4), (_IF_EQUAL, 0, 3, upper), (_LOAD, 0, 0, _ADDRESS)),
        *((_IF_AT_LEAST, 0, 1, first), (_IF_AT_LEAST, 0, 1, last), _ALLOW),
    ]


@cache
def _body() -> bytes:
    blocks = {name: [_BY_DESCRIPTOR] for name in ON_A_DESCRIPTOR} | {
        "open": [_load(1), _if(_IF_ANY_OF, WRITING), _ASK, _ALLOW],
        "openat": [_load(2), _if(_IF_ANY_OF, WRITING), _ASK, _ALLOW],
        "clone": [_load(0), _if(_IF_ANY_OF, _CLONE_THREAD), _ALLOW, _ASK],
        "sendto": [_load(5), _if(_IF_EQUAL, 0), _BY_DESCRIPTOR, _ASK],  # It has no address.
        "mmap": [_load(3), _if(_IF_ANY_OF, _MAP_SHARED), _ASK, _ALLOW],
        "seccomp": [_ALLOW],
    }
    body: list[Instruction] = [(_LOAD, 0, 0, _NUMBER)]
    for name, number in numbers().items():
        block = blocks.get(name, [_ASK])
        body += [(_IF_EQUAL, 0, len(block), number), *block]
    body += [it for number in _NEW_AND_HARMLESS for it in (_if(_IF_EQUAL, number), _ALLOW)]
    body += [_if(_IF_AT_LEAST, _FIRST_NEW), _UNKNOWN, _ALLOW]
    for place, instruction in enumerate(body):
        if instruction is _BY_DESCRIPTOR:
            body[place] = (_JUMP, 0, 0, len(body) - place - 1)
    return _assembled(body)


def _load(argument: int) -> Instruction:
    return _LOAD, 0, 0, _FIRST_ARGUMENT + 8 * argument


def _if(test: int, value: int) -> Instruction:
    """Skips the next instruction unless the test holds."""
    return test, 0, 1, value


def _assembled(instructions: list[Instruction]) -> bytes:
    return b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
