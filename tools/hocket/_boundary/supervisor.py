"""The caller's side of the filter: lets each stopped system call go on, or has it fail.

It reads a call's arguments before the kernel does, so it stops accidents and not malice.
"""

import errno
import os
import pickle
import socket
import struct
from collections.abc import Mapping
from contextlib import suppress

from hocket._boundary import seccomp
from hocket._boundary.calls import ADDRESSES, Call, as_int
from hocket._boundary.flags import DENIED, Flags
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
from hocket._cpython import libc

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6q"), struct.Struct("QqiI")
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = 0x100, 0x400
_PROT_WRITE = 2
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


class Supervisor:
    def __init__(
        self, listener: int, rules: Rules, flags: Flags, disarmed: Mapping[int, Disarmed]
    ) -> None:
        self._listener, self._rules, self._flags, self._disarmed = listener, rules, flags, disarmed
        self._names = {number: name for name, number in seccomp.numbers().items()}
        self._bound: set[int] = set()  # The sockets that may listen, by inode.
        libc.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        if not libc.ioctl(self._listener, _RECEIVE, notification):
            return  # A signal has cut the call short.
        key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        error = errno.EPERM
        try:
            memory = os.open(f"/proc/{thread}/mem", os.O_RDWR)
            try:
                error = self._judge(Call(self._names[number], arguments, thread, memory))
            finally:
                os.close(memory)
        except OSError as failure:
            error = failure.errno or error
        finally:
            response = _RESPONSE.pack(key, 0, -error, 0 if error else _CONTINUE)
            libc.ioctl(self._listener, _SEND, bytearray(response))

    def _judge(self, call: Call) -> int:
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

    def _check(self, call: Call) -> bool:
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
        if name in seccomp.ON_A_DESCRIPTOR or name in ADDRESSES or name == "listen":
            self._check_descriptor(call)
        if name in ADDRESSES:
            return self._check_address(call, ADDRESSES[name](call))
        if name in ("kill", "tkill", "tgkill", "rt_sigqueueinfo"):
            target, number = map(as_int, arguments[name == "tgkill" :][:2])
            if number and not os.path.exists(f"/proc/{call.thread}/task/{target}"):
                raise Forbidden.outside(f"it sends a signal to the real process {target}")
        elif name in ("fork", "vfork", "clone"):
            raise Forbidden.outside("it starts a process from C")
        elif name.startswith("exec"):
            raise Forbidden.outside("it replaces its process with another program")
        elif name == "listen":
            if _inode_of_the_socket(call) not in self._bound:
                raise Forbidden.outside("it listens on a real socket")
        elif name not in seccomp.ON_A_DESCRIPTOR:
            raise Forbidden.outside(f"it makes the system call {name}")
        return False

    def _check_changes(self, call: Call) -> bool:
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

    def _check_descriptor(self, call: Call, place: int = 0) -> None:
        descriptor = as_int(call.arguments[place])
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

    def _check_address(self, call: Call, address: bytes) -> bool:
        family, rules = int.from_bytes(address[:2], "little"), self._rules
        if family == socket.AF_UNIX and address[2:3].strip(b"\0"):
            path = call.absolute(os.fsdecode(address[2:].partition(b"\0")[0]))
            if call.name == "bind":
                noticed = rules.check_change(path, CREATES)
                self._bound.update([_inode_of_the_socket(call)] if rules.may_listen else ())
                return noticed
            real = os.path.realpath(path)
            is_own = rules.may_listen and rules.owns(real)
            if path.startswith(_LOCAL_SERVICES) or rules.allows(real) or is_own:
                return False
            os.stat(path)
        elif family in (socket.AF_UNSPEC, socket.AF_NETLINK) or (
            call.name == "bind" and not rules.may_listen
        ):
            return False
        elif family in (socket.AF_INET, socket.AF_INET6):
            packed = address[4:8] if family == socket.AF_INET else address[8:24]
            host = socket.inet_ntop(family, packed) if len(packed) in (4, 16) else "?"
            port = int.from_bytes(address[2:4], "big")
            if rules.may_listen and host in ("127.0.0.1", "::1") and self._is_own(call, host, port):
                return False
            path = f"{host} port {port}"
        else:
            path = repr(address[2:])
        what = f"it reaches for the real address {path}, through a socket that is not simulated"
        raise Forbidden(what, "Start the server inside the program, and use Python's sockets")

    def _is_own(self, call: Call, host: str, port: int) -> bool:
        if call.name == "bind":
            self._bound.update(() if port else [_inode_of_the_socket(call)])
            return not port
        import psutil  # Slow to import.

        # TCP and UDP each have their own ports.
        protocol = os.getxattr(_path_of_the_socket(call), "system.sockprotoname")
        kind = "tcp" if protocol.startswith(b"TCP") else "udp"
        with suppress(psutil.Error):
            sockets = psutil.Process(call.thread).net_connections(kind)
            anywhere = "::" if ":" in host else "0.0.0.0"
            return any(
                it.laddr in ((host, port), (anywhere, port))
                for it in sockets
                if kind == "udp" or not it.raddr
            )
        return False


def _path_of_the_socket(call: Call) -> str:
    return f"/proc/{call.thread}/fd/{as_int(call.arguments[0])}"


def _inode_of_the_socket(call: Call) -> int:
    return os.stat(_path_of_the_socket(call)).st_ino
