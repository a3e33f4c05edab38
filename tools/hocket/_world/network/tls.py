"""`SSLContext.wrap_socket` on a simulated socket. OpenSSL cannot read one, so it gets memory."""

import ssl
import weakref
from contextlib import suppress
from typing import Any

from hocket._cpython import private
from hocket._engine import Function, Patches
from hocket._world.network.calls import contents
from hocket._world.network.sockets import handles

_HEADER = 5


def install(patches: Patches) -> None:
    patches.wrap(ssl.SSLContext, "_wrap_socket", _through_memory)


def _through_memory(original: Function) -> Function:
    def wrap_socket(context: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        if id(sock) not in handles:
            return original(context, sock, *args, **kwargs)
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = private.wrap_in_memory(context, incoming, outgoing, *args, **kwargs)
        return _Connection(_Pump(sock, incoming, outgoing), tls)

    return wrap_socket


class _Pump:
    def __init__(self, sock: Any, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO) -> None:
        self.socket = weakref.ref(sock)
        self._handle = handles[id(sock)]
        self._incoming, self._outgoing = incoming, outgoing
        self._header, self._body_left = b"", 0

    def run(self, operation: Function, *args: object, last_is_optional: Function = bool) -> Any:
        while True:
            try:
                result = operation(*args)
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError:
                with suppress(OSError):
                    self._flush()
                raise
            else:
                with suppress(*(BrokenPipeError, ConnectionResetError) * last_is_optional()):
                    self._flush()
                return result
            self._flush()
            self._fill()

    def _flush(self) -> None:
        try:
            if data := self._outgoing.read():
                self._handle.sendall(data)
        except BlockingIOError:
            self._handle.endpoint.refuse("a non-blocking ssl.SSLSocket whose buffer is full")

    def _fill(self) -> None:
        """Reads no further than the record, since plain text may follow the last one."""
        size = self._body_left or _HEADER - len(self._header)
        try:
            data = contents(self._handle.take(size, whole=True), size)
        except BlockingIOError:
            raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "no data yet") from None
        self._incoming.write(data) if data else self._incoming.write_eof()
        if self._body_left:
            self._body_left -= len(data)
        elif len(header := self._header + data) < _HEADER:
            self._header = header
        else:
            self._header, self._body_left = b"", int.from_bytes(header[-2:])


class _Connection:
    """Stands in for the `_sslobj` of an `ssl.SSLSocket`."""

    _pump: _Pump
    _tls: Any

    def __init__(self, pump: _Pump, tls: Any) -> None:
        vars(self).update(_pump=pump, _tls=tls)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tls, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._tls, name, value)

    def do_handshake(self) -> None:
        def ends_with_tickets() -> bool:
            """OpenSSL does not mind if the client has left before it could send those."""
            return bool(self._tls.server_side and self._tls.version() == "TLSv1.3")

        self._pump.run(self._tls.do_handshake, last_is_optional=ends_with_tickets)

    def read(self, *args: object) -> Any:
        return self._pump.run(self._tls.read, *args)

    def write(self, data: object) -> Any:
        return self._pump.run(self._tls.write, data)

    def shutdown(self) -> Any:
        self._pump.run(self._tls.shutdown)
        return self._pump.socket()
