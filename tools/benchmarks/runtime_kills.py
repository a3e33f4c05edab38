"""Kills a process that works on a real disk, again and again, and audits what it leaves.

python tools/benchmarks/runtime_kills.py [--kills 200] [--seed 1]

A kill does not lose the operating system's buffers, so this says nothing about syncing.
"""

import contextlib
import json
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path

import attrs
import trio
import typer

from hocket_actors import AgentError, Config, MailKind, Runtime, Turn, open_runtime
from hocket_actors.inspection.checks import check
from hocket_actors.inspection.survey import take_survey
from hocket_actors.mailbox import Peek
from hocket_actors.stores.rollout import TurnEnd
from hocket_actors.stores.storage import EdgeStatus

KILLS_PER_FOLDER = 10
SENDERS = 3


@attrs.frozen
class Ack:
    """The runtime said that this mail is safe. Its text is `life.sender.count`."""

    thread: str
    text: str


def config_for(number: int) -> Config:
    if number % 3 == 2:
        return Config(version="v1", max_registered=1_000)
    return Config(capacity=3, idle_mail="blocks" if number % 3 else "parks")


async def behave(turn: Turn) -> str:
    await turn.record(turn.step, "an unsynced reply")
    await turn.next_step()
    return f"turn {turn.number}"


async def work(folder: Path, number: int, life: int, report: Connection) -> None:
    """The victim. It reports that it is about to open the folder, and then each acknowledgement."""

    async def sender(root: Runtime, me: int) -> None:
        chance = random.Random(f"{number} {life} {me}")
        for count in range(sys.maxsize):
            text, roll = f"{life}.{me}.{count}", chance.random()
            agents = [one.agent for one in await root.list_agents(cold=True)][1:]
            try:
                # Never spawns alone: only a follow-up frees a slot that unread mail holds.
                if roll < 0.05 or chance.random() > len(agents) / 5:
                    agent = await root.spawn(text.replace(".", "_"), text)
                elif roll < 0.10:
                    await root.close(agent := chance.choice(agents))
                    await root.resume(agent)
                    continue
                elif roll < 0.15:
                    await root.interrupt(chance.choice(agents))
                    continue
                elif roll < 0.20:
                    await root.read_mail()
                    continue
                elif roll < 0.30:
                    with trio.move_on_after(0.05):
                        await root.wait(chance.choice(agents))
                    continue
                else:
                    send = root.send if roll < 0.50 else root.follow_up
                    await send(agent := chance.choice(agents), text)
            except AgentError:
                continue
            report.send((agent.thread, text))

    report.send(None)
    async with (
        open_runtime(folder, behave, config_for(number)) as root,
        trio.open_nursery() as nursery,
    ):
        for me in range(SENDERS):
            nursery.start_soon(sender, root, me)


def kill_once(folder: Path, number: int, life: int, acks_first: int, delay: float) -> list[Ack]:
    """The kill comes `delay` seconds after so many acknowledgements."""
    # A fork server spares each victim its imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["hocket_actors.api", "hocket_actors.inspection.checks", "typer"]
    )
    reports, report = context.Pipe(duplex=False)
    victim = context.Process(target=_live, args=(folder, number, life, report))
    victim.start()
    report.close()
    try:
        heard = [reports.recv() for _ in range(1 + acks_first)]
        time.sleep(delay)
        assert victim.is_alive(), "the victim died by itself"
    finally:
        victim.kill()
        victim.join()
    with reports, contextlib.suppress(EOFError):
        while True:
            heard.append(reports.recv())
    return [Ack(*ack) for ack in heard[1:]]


def _live(folder: Path, number: int, life: int, report: Connection) -> None:
    trio.run(work, folder, number, life, report)


async def audit(folder: Path, number: int, acks: list[Ack]) -> list[str]:
    """Resume the tree, and return what is wrong with it."""
    faults: list[str] = []
    async with open_runtime(folder, behave, config_for(number)) as root:
        faults += (f"not resumed: {skip}" for skip in root.resumed.skipped)
        closed = await root.tree.graph.children(root.agent.thread, EdgeStatus.CLOSED)
        known = {agent.thread for agent in root.resumed.agents} | {edge.child for edge in closed}
        faults += (f"neither resumed nor closed: {ack}" for ack in acks if ack.thread not in known)
        for agent in root.resumed.agents[1:]:
            if agent not in root.resumed.waiting:
                await _settle(root, agent.thread)
        histories = {t: await root.history(t) for t in await root.tree.store.threads()}
        held = {}
        for thread, history in histories.items():
            # A closed agent's mail may be in both places, until it is resumed.
            unread = await root.tree.mailbox.ask(Peek(history.agent))
            held[thread] = history.mail + [mail for mail in unread if mail not in history.mail]
        for agent in root.resumed.agents[1:]:
            ends = [r for r in histories[agent.thread].records if isinstance(r, TurnEnd)]
            owed = [f"turn {end.turn}" for end in ends if end.status.is_final]
            given = [mail.text for mail in held[root.agent.thread] if mail.sender == agent.path]
            # A result that a `wait` returned may have overtaken others.
            if sorted(given) != sorted(owed):
                faults.append(f"results of {agent}: {given}, and not {owed}")
    copies = Counter((str(thread), mail.text) for thread in held for mail in held[thread])
    faults += (f"lost: {ack}" for ack in acks if not copies[ack.thread, ack.text])
    for thread, mail in held.items():
        sent = [one.text for one in mail if one.kind in (MailKind.TASK, MailKind.MESSAGE)]
        faults += (f"doubled: {text}" for text in set(sent) if copies[thread, text] > 1)
        keys = [tuple(map(int, text.split("."))) for text in sent]
        if sorted(keys, key=lambda key: key[:2]) != sorted(keys):
            faults.append(f"out of order in {thread}: {sent}")
    return faults


async def _settle(root: Runtime, thread: str) -> None:
    while (await root.status(thread)).state == "running":
        await trio.sleep(0.001)


def run(scratch: Path, kills: int, seed: int) -> tuple[Counter[str], list[str]]:
    """Returns counts of what happened, and the faults."""
    chance, tally = random.Random(seed), Counter[str]()
    faults: list[str] = []
    acks: dict[int, list[Ack]] = {}
    for kill in range(kills):
        number, life = divmod(kill, KILLS_PER_FOLDER)
        folder = scratch / str(number)
        # One kill in five aims at the creation of the folder or at the resume.
        acks_first = chance.randrange(1, 60) if chance.random() < 0.8 else 0
        new = kill_once(folder, number, life, acks_first, chance.uniform(0, 0.03))
        acks.setdefault(number, []).extend(new)
        tally.update(kills=1, acknowledged=len(new), before_any_acknowledgement=int(not new))
        if (folder / "rollouts" / "t0-0.jsonl").exists():
            findings = check(take_survey(folder))
            tally.update({finding.kind for finding in findings})
            faults += (f"kill {kill}: {finding}" for finding in findings if finding.problem)
        # The audit resumes a copy, so that the next victim has to recover the original.
        with tempfile.TemporaryDirectory() as copy:
            if folder.exists():
                shutil.copytree(folder, copy, dirs_exist_ok=True)
            found = trio.run(audit, Path(copy), number, acks[number])
        faults += (f"kill {kill}: {fault}" for fault in found)
    return tally, faults


def main(kills: int = 200, seed: int = 1) -> None:
    """Exits with 1 if acknowledged mail was lost or doubled, or a tree did not resume."""
    with tempfile.TemporaryDirectory() as scratch:
        tally, faults = run(Path(scratch), kills, seed)
    print(json.dumps({**tally, "faults": faults}))
    raise typer.Exit(1 if faults else 0)


if __name__ == "__main__":
    typer.run(main)
