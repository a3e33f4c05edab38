"""Codex runs only where it can reach no host: in a network namespace with nothing but loopback."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from collections.abc import Callable

_SET_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP, from netdevice(7).
_OUTSIDE = "OUTER_NETWORK_NAMESPACE"


class NotIsolated(Exception):
    def __str__(self) -> str:
        need = "Codex was not run: it needs a network namespace with only loopback"
        return f"{need}, and {self.args[0]}"


def is_isolated() -> bool:
    """A machine's own namespace would not do, even with its cable out."""
    is_new = os.environ.get(_OUTSIDE, _namespace()) != _namespace()
    return is_new and [name for _, name in socket.if_nameindex()] == ["lo"]


def require_isolation() -> None:
    if not is_isolated():
        raise NotIsolated("this process is not in one.")


def isolated_python() -> Callable[[list[str]], int]:
    """What it returns runs Python in a new namespace, with none of this environment."""
    if _OUTSIDE in os.environ:
        raise NotIsolated("a new one has other interfaces too.")
    if (program := shutil.which("unshare")) is None:
        raise NotIsolated("there is no `unshare` command to make one.")
    unshare = [program, "--net", *(["--map-root-user"] if os.geteuid() else [])]
    tried = subprocess.run([*unshare, sys.executable, "-Sc", ""], capture_output=True, text=True)
    if tried.returncode:
        raise NotIsolated(f"none can be made here ({tried.stderr.strip()}).")
    environment = {_OUTSIDE: _namespace(), "PYTHONPATH": os.pathsep.join(sys.path)}
    return lambda arguments: subprocess.call(
        [*unshare, sys.executable, *arguments], env=environment
    )


def bring_loopback_up() -> None:
    require_isolation()
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _namespace() -> str:
    return os.readlink("/proc/self/ns/net")
