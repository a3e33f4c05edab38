"""A model that says only what a script tells it to. Each request is held until then."""

import contextlib
import itertools
import json
from typing import Any

import attrs
import h11
import trio

Item = dict[str, Any]


@attrs.frozen(eq=False)
class Request:
    history: list[Item]
    stream: trio.SocketStream
    connection: h11.Connection


class ModelServer:
    def __init__(self) -> None:
        self.held: dict[str, Request] = {}
        """By thread. One leaves when it is answered, or when Codex hangs up."""
        self.latest: dict[str, Request] = {}
        self.activity = 0
        self._numbers = itertools.count(1)

    async def serve(self, stream: trio.SocketStream) -> None:
        with contextlib.suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            if received := await self._receive(stream):
                thread, request = received
                self.held[thread] = self.latest[thread] = request
                try:
                    await stream.receive_some()
                finally:
                    self.activity += 1
                    if self.held.get(thread) is request:
                        del self.held[thread]

    async def _receive(self, stream: trio.SocketStream) -> tuple[str, Request] | None:
        connection, thread, body = h11.Connection(h11.SERVER), None, b""
        while True:
            self.activity += 1
            match connection.next_event():
                case h11.NEED_DATA:
                    connection.receive_data(await stream.receive_some())
                case h11.Request(headers=headers):
                    thread = dict(headers).get(b"thread-id")
                case h11.Data(data=data):
                    body += data
                case h11.EndOfMessage() if thread:
                    return thread.decode(), Request(json.loads(body)["input"], stream, connection)
                case _:
                    return None

    async def answer(self, thread: str, item: Item) -> None:
        """Does nothing if Codex no longer waits for it."""
        if (request := self.held.pop(thread, None)) is None:
            return
        response = {"id": f"response_{next(self._numbers)}"}
        usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        events: list[Item] = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {**response, "usage": usage}},
        ]
        body = "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events).encode()
        headers = [("content-type", "text/event-stream"), ("connection", "close")]
        parts = h11.Response(status_code=200, headers=headers), h11.Data(body), h11.EndOfMessage()
        with contextlib.suppress(trio.BrokenResourceError):
            await request.stream.send_all(
                b"".join(request.connection.send(it) or b"" for it in parts)
            )
