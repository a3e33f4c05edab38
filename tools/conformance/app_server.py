"""One Codex process, driven through `codex app-server`, with its own home and model."""

import contextlib
import itertools
import json
import os
import sqlite3
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any

import trio

from conformance.home import write_home
from conformance.isolation import require_isolation
from conformance.model_server import ModelServer
from hocket_actors import Config

POLL_SECONDS = 0.001
PATIENCE = 30.0


class AppServer:
    def __init__(self, binary: Path, home: Path, model: ModelServer, quiet: float) -> None:
        self.binary = binary
        self.home = home
        self.model = model
        self.quiet = quiet
        self.process: trio.Process
        self._numbers = itertools.count(1)
        self._replies: dict[int, dict[str, Any]] = {}

    async def start(self, nursery: trio.Nursery) -> None:
        require_isolation()
        self.process = await trio.lowlevel.open_process(
            [self.binary, "app-server"],
            env={"HOME": str(self.home), "CODEX_HOME": str(self.home)},
            cwd=self.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        nursery.start_soon(self._read, self.process)
        client = {"name": "conformance", "version": "0"}
        await self.ask("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        await self._write({"method": "initialized"})

    async def kill(self) -> None:
        self.process.kill()
        with trio.CancelScope(shield=True):
            await self.process.wait()
            for pipe in self.process.stdin, self.process.stdout:
                assert pipe is not None
                await pipe.aclose()

    async def ask(self, method: str, **parameters: object) -> Any:
        number = next(self._numbers)
        await self._write({"id": number, "method": method, "params": parameters})
        await until(lambda: number in self._replies)
        reply = self._replies.pop(number)
        if "error" in reply:
            raise RuntimeError(f"Codex refused {method}: {reply['error']}")
        return reply["result"]

    def edges(self) -> list[tuple[str, str, str]]:
        uri = f"{next(self.home.glob('state_*.sqlite')).as_uri()}?mode=ro"
        query = "select parent_thread_id, child_thread_id, status from thread_spawn_edges"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            return database.execute(query).fetchall()

    async def rest(self) -> None:
        """Codex has no signal for it, so wait until its threads have all slept for a while."""
        before = None
        with trio.fail_after(PATIENCE):
            while (now := self._progress()) is None or now != before:
                before = now
                await trio.sleep(self.quiet)

    def _progress(self) -> list[object] | None:
        """How long each thread has run, or None if one is running or waits for the disk."""
        progress: list[object] = [self.model.activity]
        try:
            for thread in os.scandir(f"/proc/{self.process.pid}/task"):
                if _read(f"{thread.path}/stat").rpartition(b")")[2].split(None, 1)[0] != b"S":
                    return None
                progress.append(_read(f"{thread.path}/schedstat"))
        except (FileNotFoundError, ProcessLookupError):  # A thread has just ended.
            return None
        return progress

    async def _write(self, message: object) -> None:
        assert self.process.stdin is not None
        await self.process.stdin.send_all(json.dumps(message).encode() + b"\n")

    async def _read(self, process: trio.Process) -> None:
        assert process.stdout is not None
        unfinished = b""
        with contextlib.suppress(trio.ClosedResourceError):
            async for data in process.stdout:
                *lines, unfinished = (unfinished + data).split(b"\n")
                for message in map(json.loads, lines):
                    if "method" not in message:
                        self._replies[message["id"]] = message


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(1024)


async def until(condition: Callable[[], object]) -> None:
    with trio.fail_after(PATIENCE):
        while not condition():
            await trio.sleep(POLL_SECONDS)


@contextlib.asynccontextmanager
async def open_app_server(
    nursery: trio.Nursery, binary: Path, config: Config, quiet: float
) -> AsyncIterator[AppServer]:
    model = ModelServer()
    listeners = await nursery.start(partial(trio.serve_tcp, model.serve, 0, host="127.0.0.1"))
    assert isinstance(listeners, list)
    with tempfile.TemporaryDirectory(prefix="codex-home-") as home:
        write_home(Path(home), listeners[0].socket.getsockname()[1], config)
        server = AppServer(binary, Path(home), model, quiet)
        try:
            await server.start(nursery)
            yield server
        finally:
            await server.kill()
