"""Lets Trio and Hocket be imported in a browser, by filling in what its Python lacks.

The engine replaces Trio's run loop and simulates sockets, so no stand-in is ever called.
"""

import _socket
import os
import select
import socket
import sys
import sysconfig
import time
from importlib import import_module, reload
from inspect import unwrap
from typing import Any, NoReturn

_EPOLL = {"IN": 1, "OUT": 4, "ERR": 8, "HUP": 16, "RDHUP": 0x2000, "ONESHOT": 1 << 30}
_SOCKET = {"AF_UNIX": 1, "SO_REUSEADDR": 2, "SO_REUSEPORT": 15}


def _missing(*_: object, **__: object) -> NoReturn:
    raise OSError("A browser cannot do this.")


# The engine takes over only builtins. This one has no other use in a browser.
_NATIVE_STAND_IN = _socket.if_nameindex


def pose_as_linux() -> None:
    vars(os).update(pidfd_open=_missing, link=_missing)
    vars(_socket).update(_SOCKET, socketpair=_NATIVE_STAND_IN)
    vars(time)["sleep"] = unwrap(time.sleep)  # Pyodide's wrapper would hide it from virtual time.
    reload(socket)
    ssl = import_module("ssl")
    ssl.SSLContext._wrap_socket = _missing  # noqa: SLF001
    _correct_the_library_paths()
    _import_trio()


def _correct_the_library_paths() -> None:
    """They begin with "//" and miss the archive, so libraries would pass for the user's code."""
    get_paths, archive = sysconfig.get_paths, os.path.dirname(socket.__file__)

    def corrected(*args: Any, **kwargs: Any) -> dict[str, str]:
        paths = get_paths(*args, **kwargs).items()
        return {name: "/" + path.lstrip("/") for name, path in paths} | {"stdlib": archive}

    vars(sysconfig)["get_paths"] = corrected  # `get_path` calls it.


def _import_trio() -> None:
    import_module("subprocess")  # It, and `selectors`, must not be misled.
    vars(select).update({f"EPOLL{name}": bit for name, bit in _EPOLL.items()}, epoll=_missing)
    platform, sys.platform = sys.platform, "linux"
    try:
        import_module("trio.testing")
    finally:
        sys.platform = platform
        del vars(select)["epoll"]
