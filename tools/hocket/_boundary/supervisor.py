"""The caller's side of the filter: lets each stopped system call go on, or has it fail.

It reads a call's arguments before the kernel does, so it stops accidents and not malice.
"""

import _socket
import ctypes
import errno
import os
import pickle
import signal
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from hocket._boundary import seccomp
from hocket._boundary.child import Service, attended, libc
from hocket._boundary.inherited import Disarmed
from hocket._boundary.rules import (
    CREATES,
    REMOVES,
    REPLACES,
    UPDATES,
    WRITES,
    Effect,
    Forbidden,
    Rules,
    opening,
)

DENIED = getattr(signal, "SIGSYS", signal.SIGTERM)

_RECEIVE, _SEND, _SET_FLAGS = map(ctypes.c_ulong, (0xC0502100, 0xC0182101, 0x40082104))
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI")
_INT = struct.Struct("i")
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_LONGEST_PATH, _PROT_WRITE = 4096, 2
_LOCKING, _WRITE_LOCK = (6, 7, 37, 38), 1  # F_SETLK and its like.
_READING = ("read", "readv", "ioctl", "fcntl")
# The C library asks these about users and groups, and writes the system's log to them.
_LOCAL_SERVICES = (
    *("/dev/log", "/run/systemd/journal/", "/run/systemd/userdb/"),
    *("/var/run/nscd/", "/run/nscd/", "/var/lib/sss/"),
)

# For each path that a call changes: where its folder and its name are among the arguments.
_Path = tuple[int | None, int | None, Effect]
_ROWS: dict[str, tuple[_Path, ...]] = {
    "creat": ((None, 0, WRITES),),
    "truncate chmod chown utime utimes setxattr removexattr": ((None, 0, UPDATES),),
    "rmdir unlink lchown lsetxattr lremovexattr": ((None, 0, REMOVES),),
    "fchmod fchown fsetxattr fremovexattr": ((0, None, UPDATES),),
    "fchmodat fchownat futimesat utimensat": ((0, 1, UPDATES),),
    "mkdir mknod": ((None, 0, CREATES),),
    "mkdirat mknodat": ((0, 1, CREATES),),
    "unlinkat": ((0, 1, REMOVES),),
    "symlink": ((None, 1, CREATES),),
    "symlinkat": ((1, 2, CREATES),),
    "link": ((None, 0, REMOVES), (None, 1, CREATES)),  # A second name could change the file.
    "linkat": ((0, 1, REMOVES), (2, 3, CREATES)),
    "rename": ((None, 0, REMOVES), (None, 1, REPLACES)),
    "renameat renameat2": ((0, 1, REMOVES), (2, 3, REPLACES)),
}
_CHANGES = {name: paths for names, paths in _ROWS.items() for name in names.split()}
# The argument and the flag that reverse whether a call follows a link.
_OTHER_WAY = {
    "fchownat": (4, _AT_SYMLINK_NOFOLLOW),
    "utimensat": (3, _AT_SYMLINK_NOFOLLOW),
    "linkat": (4, _AT_SYMLINK_FOLLOW),
}


class Flags(bytearray):
    """Lies at one address in a child and its forks, where the supervisor reads and writes it.

    A command that was allowed has replaced its memory, so it has no token, and is let be.
    """

    PERMITTED, TOUCHED, DENIED, REASON, SIZE = 16, 17, 18, 19, 10_000

    def __init__(self) -> None:
        super().__init__(os.urandom(self.PERMITTED).ljust(self.SIZE, b"\0"))
        self._pinned = ctypes.c_char.from_buffer(self)
        self.address, self.token = ctypes.addressof(self._pinned), bytes(self[: self.PERMITTED])

    def take_denial(self) -> Forbidden | None:
        if not self[self.DENIED]:
            return None
        self[self.DENIED] = False
        return Forbidden(*pickle.loads(self[self.REASON :]))

    def can_be_read_in(self, pid: int) -> bool:
        with suppress(OSError), open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            return os.pread(memory.fileno(), self.PERMITTED, self.address) == self.token
        return False


class Handover:
    """Made before the fork. The child installs the filter, and gives its listener to the caller."""

    def __init__(self, rules: Rules, flags: Flags) -> None:
        self._rules, self._flags = rules, flags
        self._near, self._far = _socket.socketpair()
        self.descriptors = self._near.fileno(), self._far.fileno()
        self._can_read = Service(lambda: flags.can_be_read_in(attended().pid))
        self._supervise = Service(self._receive)
        if not seccomp.obstacle():
            seccomp.program((), 0)  # So that no child has to assemble it.

    def close(self) -> None:
        self._near.close()
        self._far.close()
        del self._supervise

    def confine(self, disarmed: dict[int, Disarmed]) -> str:
        """Returns why the kernel cannot, if it cannot."""
        if obstacle := seccomp.obstacle():
            return obstacle
        if not self._can_read():
            return "this system lets no process read its child's memory"
        signal.signal(DENIED, lambda *_: None)
        try:
            listener = seccomp.install(
                seccomp.program(disarmed, self._far.fileno(), self._rules.allows_commands)
            )
        except OSError as error:
            return f"Linux refused a seccomp filter ({error.strerror})"
        self._far.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, _INT.pack(listener))])
        os.close(listener)
        self._supervise(disarmed)
        return ""

    def _receive(self, disarmed: dict[int, Disarmed]) -> None:
        space, child = socket.CMSG_SPACE(_INT.size), attended()
        (listener,) = _INT.unpack(self._near.recvmsg(1, space, socket.MSG_CMSG_CLOEXEC)[1][0][2])
        child.listen(listener, Supervisor(listener, self._rules, self._flags, disarmed).answer)


class Supervisor:
    def __init__(
        self, listener: int, rules: Rules, flags: Flags, disarmed: Mapping[int, Disarmed]
    ) -> None:
        self._listener, self._rules, self._flags, self._disarmed = listener, rules, flags, disarmed
        self._names = {number: name for name, number in seccomp.numbers().items()}
        libc.ioctl(listener, _SET_FLAGS, ctypes.c_ulong(_WAKE_ON_THIS_CORE))

    def answer(self) -> None:
        notification = ctypes.create_string_buffer(_NOTIFICATION.size)
        if libc.ioctl(self._listener, _RECEIVE, notification) < 0:
            return  # A signal has cut the call short.
        key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification.raw)
        error = errno.EPERM
        try:
            memory = os.open(f"/proc/{thread}/mem", os.O_RDWR)
            try:
                error = self._judge(_Call(self._names[number], arguments, thread, memory))
            finally:
                os.close(memory)
        except OSError as failure:
            error = failure.errno or error
        finally:
            response = _RESPONSE.pack(key, 0, -error, 0 if error else _CONTINUE)
            libc.ioctl(self._listener, _SEND, response)

    def _judge(self, call: "_Call") -> int:
        """Returns the number of the call's error, or zero. Or raises that error."""
        flags = self._flags
        try:
            theirs = call.read(flags.address, Flags.REASON)
        except OSError:
            return 0
        if not theirs.startswith(flags.token) or theirs[Flags.PERMITTED]:
            return 0
        try:
            if self._check(call):
                os.pwrite(call.memory, b"\1", flags.address + Flags.TOUCHED)
        except Forbidden as forbidden:
            if not theirs[Flags.DENIED]:
                reason = b"\1" + pickle.dumps([text[:2_000] for text in forbidden.args])
                os.pwrite(call.memory, reason, flags.address + Flags.DENIED)
                os.kill(call.thread, DENIED)  # Now, so that Python hears of it on this very line.
            return errno.EPERM
        return 0

    def _check(self, call: "_Call") -> bool:
        """Returns whether it changes a file that a later step could notice."""
        name, arguments = call.name, call.arguments
        if name in ("open", "openat"):
            folder, path = (0, 1) if name == "openat" else (None, 0)
            effect = opening(arguments[path + 1])
            return effect is not None and self._rules.check_change(call.path(folder, path), effect)
        if name in _CHANGES:
            return self._check_changes(call)
        if name == "mmap":
            if arguments[2] & _PROT_WRITE:
                self._check_descriptor(call, 4)
            return False
        if name in seccomp.ON_A_DESCRIPTOR or name in _ADDRESSES or name == "listen":
            self._check_descriptor(call)
        if name in _ADDRESSES:
            return self._check_address(call, _ADDRESSES[name](call))
        if name in ("kill", "tkill", "tgkill", "rt_sigqueueinfo"):
            target, number = map(_as_int, arguments[name == "tgkill" :][:2])
            if number and not os.path.exists(f"/proc/{call.thread}/task/{target}"):
                raise Forbidden.outside(f"it sends a signal to the real process {target}")
        elif name in ("fork", "vfork", "clone"):
            raise Forbidden.outside("it starts a process from C")
        elif name.startswith("exec"):
            raise Forbidden.outside("it replaces its process with another program")
        elif name == "listen":
            raise Forbidden.outside("it listens on a real socket")
        elif name not in seccomp.ON_A_DESCRIPTOR:
            raise Forbidden.outside(f"it makes the system call {name}")
        return False

    def _check_changes(self, call: "_Call") -> bool:
        paths, noticed = list[str](), False
        argument, flag = _OTHER_WAY.get(call.name, (0, 0))
        for folder, name, effect in _CHANGES[call.name]:
            if call.arguments[argument] & flag and not paths:
                effect = effect._replace(follows_links=not effect.follows_links)
            paths.append(path := call.path(folder, name))
            noticed |= bool(path) and self._rules.check_change(path, effect)
        if call.name.startswith("rename"):
            self._rules.check_move(*paths)
        return noticed

    def _check_descriptor(self, call: "_Call", place: int = 0) -> None:
        descriptor = _as_int(call.arguments[place])
        old = self._disarmed.get(descriptor)
        if old is None or not old.is_at(f"/proc/{call.thread}/fd/{descriptor}"):
            return
        if call.name == "fcntl":
            is_lock = old.is_file and call.arguments[1] in _LOCKING
            if is_lock and call.read(call.arguments[2], 1)[0] == _WRITE_LOCK:
                raise Forbidden.change(old.name, "takes a writer's lock on")
        elif not old.is_file:
            what = f"it uses {old.name}, which was opened outside the run"
            raise Forbidden(what, "Open it inside the program")
        elif call.name not in _READING:
            raise Forbidden.change(old.name)

    def _check_address(self, call: "_Call", address: bytes) -> bool:
        family = int.from_bytes(address[:2], "little")
        if family == socket.AF_UNIX and address[2:3].strip(b"\0"):
            path = call.absolute(os.fsdecode(address[2:].partition(b"\0")[0]))
            if call.name == "bind":
                return self._rules.check_change(path, CREATES)
            if path.startswith(_LOCAL_SERVICES) or self._rules.allows(os.path.realpath(path)):
                return False
            os.stat(path)
        elif call.name == "bind" or family in (socket.AF_UNSPEC, socket.AF_NETLINK):
            return False
        elif family in (socket.AF_INET, socket.AF_INET6):
            packed = address[4:8] if family == socket.AF_INET else address[8:24]
            host = socket.inet_ntop(family, packed) if len(packed) in (4, 16) else "?"
            path = f"{host} port {int.from_bytes(address[2:4], 'big')}"
        else:
            path = repr(address[2:])
        what = f"it reaches for the real address {path}, through a socket that is not simulated"
        raise Forbidden(what, "Start the server inside the program, and use Python's sockets")


class _Call:
    def __init__(self, name: str, arguments: list[int], thread: int, memory: int) -> None:
        self.name, self.arguments, self.thread, self.memory = name, arguments, thread, memory

    def read(self, address: int, length: int) -> bytes:
        return os.pread(self.memory, length, address) if address and length > 0 else b""

    def path(self, folder: int | None, name: int | None) -> str:
        """From the arguments at these places. It is empty for a descriptor that has no path."""
        text = b"" if name is None else self.read(self.arguments[name], _LONGEST_PATH)
        descriptor = _AT_FDCWD if folder is None else _as_int(self.arguments[folder])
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


def _given_at(place: int, call: _Call) -> bytes:
    return call.read(call.arguments[place], min(_as_int(call.arguments[place + 1]), 128))


def _in_the_header(call: _Call) -> bytes:
    address, length = struct.unpack("qi", call.read(call.arguments[1], 12).ljust(12, b"\0"))
    return call.read(address, min(length, 128))


_ADDRESSES: dict[str, Callable[[_Call], bytes]] = {
    **dict.fromkeys(("connect", "bind"), partial(_given_at, 1)),
    "sendto": partial(_given_at, 4),
    **dict.fromkeys(("sendmsg", "sendmmsg"), _in_the_header),
}


def _as_int(argument: int) -> int:
    """The upper half of a register may hold anything."""
    return ctypes.c_int(argument).value
