"""The socket options that are simulated. Some change nothing that a program could see."""

import socket
import struct
from errno import EINVAL, ENOPROTOOPT, EOPNOTSUPP
from typing import Any

from hocket._world.network.addresses import failure

_LEVELS = {"SO": "SOL_SOCKET", "TCP": "IPPROTO_TCP", "IP": "IPPROTO_IP", "IPV6": "IPPROTO_IPV6"}
_FLAGS = "SO_REUSEADDR SO_REUSEPORT SO_KEEPALIVE SO_BROADCAST TCP_NODELAY TCP_QUICKACK IPV6_V6ONLY"
_LARGEST_BUFFER = 4 * 2**20
_SMALLEST_BUFFER = {"SO_SNDBUF": 4608, "SO_RCVBUF": 2304}
_INT, _LINGER = struct.Struct("i"), struct.Struct("ii")

READ_ONLY = ("SO_TYPE", "SO_DOMAIN", "SO_PROTOCOL", "SO_ERROR", "SO_ACCEPTCONN")
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys([*_FLAGS.split(), "TCP_NOTSENT_LOWAT", "IP_TOS", "IPV6_TCLASS"], 0),
    "SO_SNDBUF": 212_992,
    "SO_RCVBUF": 212_992,
    "SO_LINGER": (0, 0),
    "TCP_QUICKACK": 1,
    "TCP_KEEPIDLE": 7200,
    "TCP_KEEPINTVL": 75,
    "TCP_KEEPCNT": 9,
    "IP_TTL": 64,
}
NAMES = {
    (getattr(socket, _LEVELS[name.partition("_")[0]]), getattr(socket, name)): name
    for name in (*DEFAULTS, *READ_ONLY)
    if hasattr(socket, name)
}


def check_level(family: int, kind: int, level: int, setting: bool) -> None:
    if level == socket.SOL_SOCKET:
        return
    if family == socket.AF_UNIX:
        raise failure(EOPNOTSUPP)
    if (level == socket.IPPROTO_TCP and kind != socket.SOCK_STREAM) or (
        level == socket.IPPROTO_IPV6 and family != socket.AF_INET6
    ):
        raise failure(ENOPROTOOPT if setting or family == socket.AF_INET6 else EOPNOTSUPP)


def stored(name: str, given: Any) -> Any:
    """What Linux keeps of the value that is set."""
    if name in READ_ONLY:
        raise failure(ENOPROTOOPT)
    layout = _LINGER if name == "SO_LINGER" else _INT
    value = given
    if not isinstance(given, int) or layout is _LINGER:
        packed = _INT.pack(given) if isinstance(given, int) else bytes(memoryview(given))
        if len(packed) < layout.size:
            raise failure(EINVAL)
        value, *rest = layout.unpack_from(packed)
        if rest:
            return int(bool(value)), rest[0]
    if name in _SMALLEST_BUFFER:
        return max(2 * min(value % 2**32, _LARGEST_BUFFER), _SMALLEST_BUFFER[name])
    if name.startswith("TCP_KEEP") and value < 1:
        raise failure(EINVAL)
    return int(bool(value)) if name in _FLAGS else value


def returned(value: Any, length: int) -> int | bytes:
    packed = _LINGER.pack(*value) if isinstance(value, tuple) else _INT.pack(value)
    return packed[:length] if length else int(_INT.unpack_from(packed)[0])
