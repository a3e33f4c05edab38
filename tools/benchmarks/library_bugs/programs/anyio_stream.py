"""A worker pool is scaled down while jobs flow. Every job sent must be received."""

import anyio
import trio

JOBS = 6
WORKERS = 3
WORK = 1
RETIRE_AFTER = 2


async def main():
    send, receive = anyio.create_memory_object_stream(0)
    done_send, done_receive = anyio.create_memory_object_stream(JOBS)
    scopes = [anyio.CancelScope() for _ in range(WORKERS)]
    taken = []

    async def producer():
        with send:
            for job in range(JOBS):
                await send.send(job)
                await trio.sleep(1)

    async def worker(scope, jobs, done):
        with jobs, done, scope:
            async for job in jobs:
                taken.append(job)
                await trio.sleep(WORK)
                done.send_nowait(job)

    async def autoscaler():
        with done_receive:
            finished = 0
            async for _ in done_receive:
                finished += 1
                if finished == RETIRE_AFTER:
                    scopes[-1].cancel()

    async with anyio.create_task_group() as tg:
        with receive, done_send:
            for scope in scopes:
                tg.start_soon(worker, scope, receive.clone(), done_send.clone())
        tg.start_soon(producer)
        tg.start_soon(autoscaler)

    assert sorted(taken) == list(range(JOBS)), taken
