"""Whether memory and the mail table stay flat over many turns, on a real disk.

python tools/benchmarks/runtime_growth.py [--turns 10000]
"""

import gc
import json
import tempfile
import tracemalloc
from pathlib import Path

import attrs
import trio
import typer

from hocket_actors import Runtime, Turn, open_runtime
from hocket_actors.mailbox import Recall
from hocket_actors.stores.disk import DiskStorage

TURNS_PER_ROUND = 5


@attrs.frozen
class Size:
    turns: int
    memory_bytes: int
    objects: int
    mail_rows: int
    mail_file_bytes: int


async def behave(turn: Turn) -> str:
    if turn.text == "delegate":
        await turn.wait(await turn.spawn("helper", "help"))
    return "done"


async def one_round(root: Runtime) -> None:
    """A job and its helper come and go, and one agent lives on."""
    await root.wait(await root.spawn("job", "delegate"))
    for target in "job", "steady", "steady":
        await root.follow_up(target, "more")
        await root.wait(target)
    await root.close("job")


async def measure(folder: Path, turns: int, samples: int = 4) -> list[Size]:
    sizes = []
    async with open_runtime(folder, behave) as root:
        storage = root.tree.store.storage
        assert isinstance(storage, DiskStorage)
        await root.wait(await root.spawn("steady", "start"))
        for sample in range(1, samples + 1):
            for _ in range(turns // samples // TURNS_PER_ROUND):
                await one_round(root)
            # It is queued behind the Mailbox's own writes.
            await root.tree.mailbox.ask(Recall(""))
            (rows,) = storage.mail.connection.execute("SELECT count(*) FROM mail").fetchone()
            gc.collect()
            memory, objects = tracemalloc.get_traced_memory()[0], len(gc.get_objects())
            size = storage.mail.path.stat().st_size
            sizes.append(Size(turns * sample // samples, memory, objects, rows, size))
    return sizes


def main(turns: int = typer.Option(10_000, min=100)) -> None:
    tracemalloc.start()
    with tempfile.TemporaryDirectory() as scratch:
        for size in trio.run(measure, Path(scratch), turns):
            print(json.dumps(attrs.asdict(size)))


if __name__ == "__main__":
    typer.run(main)
