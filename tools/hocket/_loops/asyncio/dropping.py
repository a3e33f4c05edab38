"""Makes a host's tasks and callbacks vanish, as those of a killed process do."""

import asyncio
from typing import Any

from hocket._engine import Run, Strand, ThreadStrand
from hocket._loops.asyncio.event_loop import SimulatedLoop
from hocket._loops.asyncio.library import Nursery
from hocket._loops.asyncio.ready import Callbacks


def drop(run: Run, loop: SimulatedLoop, root: Any, tasks: list[Any], threads: list[Strand]) -> None:
    queue = loop._queue
    for thread in threads:
        assert run.threads is not None and isinstance(thread, ThreadStrand)
        run.threads.drop(thread)
    nursery, host = Nursery.of(root)
    host.has_crashed = True
    doomed = [
        queue.tasks.pop(task) for task in dict.fromkeys((*tasks, host)) if task in queue.tasks
    ]
    if run.observer is not None:
        for strand in (*threads, *doomed):
            run.observer.dropped(strand)
    for strand in doomed:
        queue.dropped[strand.task] = strand
        strand.ready, strand.task = False, None
    queue.remove({*doomed, host.strand})
    _silence(run, loop, host)
    for task in filter(asyncio.isfuture, tasks):
        vars(asyncio.tasks)["_unregister_task"](task)
    nursery.forget(root)
    queue.wake()


def _silence(run: Run, loop: SimulatedLoop, host: Callbacks) -> None:
    """What it held is kept, so that no finalizer runs."""
    queue, kept = loop._queue, list[object]()
    for timer in list(loop._clock.pending.values()):
        if queue.host_of(timer.handle) is host:
            kept.append(timer.handle)
            loop._clock.remove(timer.handle)
    for key in list(loop._selector.keys.values()):
        if any(handle and queue.host_of(handle) is host for handle in key.data):
            kept += loop._selector.unregister(key.fd), loop._transports.pop(key.fd, None)
    for generator in filter(None, [reference() for reference in host.generators]):
        kept.append(generator)
        loop._asyncgens.discard(generator)
    run.defer(kept.clear)
