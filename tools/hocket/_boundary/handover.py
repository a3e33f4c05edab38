"""Puts a child under the filter, and its caller in charge of the calls that the filter stops."""

import _socket
import os
import signal
import socket
import struct

from hocket._boundary import seccomp
from hocket._boundary.child import Service, attended
from hocket._boundary.flags import DENIED, Flags
from hocket._boundary.inherited import Disarmed
from hocket._boundary.rules import Rules
from hocket._boundary.supervisor import Supervisor

_INT = struct.Struct("i")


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
