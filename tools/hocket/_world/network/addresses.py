"""IP addresses. Inside the simulation an IPv4 address is dotted, even on an IPv6 socket."""

import os
import socket
from functools import lru_cache
from operator import index
from typing import Any, NamedTuple

ANY = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_MAPPED = "::ffff:"


class Address(NamedTuple):
    ip: str
    port: int

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"

    def shown(self, family: int) -> Any:
        """As a socket of this family gives it."""
        if family == socket.AF_INET:
            return self.ip, self.port
        return self.ip if ":" in self.ip else _MAPPED + self.ip, self.port, 0, 0


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def family_of(ip: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in ip else socket.AF_INET


def is_wildcard(ip: str) -> bool:
    return ip in ("0.0.0.0", "::")


def is_loopback(ip: str) -> bool:
    return ip == "::1" or ip.startswith("127.")


@lru_cache(maxsize=1_000)
def is_group(ip: str) -> bool:
    """Whether it is for multicast or broadcast."""
    first = socket.inet_pton(family_of(ip), ip)[0]
    return first == 0xFF if ":" in ip else 224 <= first < 240 or ip.endswith(".255.255.255")


@lru_cache(maxsize=1_000)
def _numeric(family: int, host: str) -> str | None:
    try:
        ip = socket.inet_ntop(family, socket.inet_pton(family, host))
    except OSError:
        return None
    return ip.removeprefix(_MAPPED) if ip.startswith(_MAPPED) and "." in ip else ip


def parse(family: socket.AddressFamily, address: object) -> Address:
    """Takes what the standard library takes, and looks a name up as it does."""
    if not isinstance(address, tuple):
        raise TypeError(f"{family.name} address must be tuple, not {type(address).__name__}")
    if not 2 <= len(address) <= (2 if family == socket.AF_INET else 4):
        raise TypeError(f"{family.name} address must be a pair (host, port)")
    host, port = address[0], index(address[1])
    if isinstance(host, bytes | bytearray):
        host = host.decode()
    if not isinstance(host, str):
        raise TypeError(f"str, bytes or bytearray expected, not {type(host).__name__}")
    if not 0 <= port <= 65535:
        raise OverflowError("port must be 0-65535.")
    host = {"": ANY[family], "<broadcast>": "255.255.255.255"}.get(host, host)
    ip = _numeric(family, host)
    if ip is None:
        found = socket.getaddrinfo(host, None, family, socket.SOCK_STREAM)[0][4][0]
        ip = _numeric(family, str(found).partition("%")[0])
        assert ip is not None
    return Address(ip, port)
