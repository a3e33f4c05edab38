"""What a child and its supervisor tell each other while a system call waits."""

import os
import pickle
import signal
from contextlib import suppress

from hocket._boundary.rules import Forbidden
from hocket._cpython import libc

DENIED = getattr(signal, "SIGSYS", signal.SIGTERM)  # Tells the child to `take_denial`.


class Flags(bytearray):
    """Lies at one address in a child and its forks, where the supervisor reads and writes it.

    A command that was allowed has replaced its memory, so it has no token, and is let be.
    """

    PERMITTED, TOUCHED, DENIED, REASON, SIZE = 16, 17, 18, 19, 10_000

    def __init__(self) -> None:
        super().__init__(os.urandom(self.PERMITTED).ljust(self.SIZE, b"\0"))
        self.address, self.token = libc.address_of(self), bytes(self[: self.PERMITTED])

    def take_denial(self) -> Forbidden | None:
        if not self[self.DENIED]:
            return None
        self[self.DENIED] = False
        return Forbidden(*pickle.loads(self[self.REASON :]))

    def can_be_read_in(self, pid: int) -> bool:
        with suppress(OSError), open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            return os.pread(memory.fileno(), self.PERMITTED, self.address) == self.token
        return False
