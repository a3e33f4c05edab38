"""Two-phase commit over UDP, with presumed abort. A participant in doubt asks until it is told."""

import attrs
import trio
import trio.testing

import hocket
from hocket_scenarios.defining import require

PORT = 5000
COORDINATOR = "coordinator"
VOTE_TIMEOUT = 1.0

COMMITTED = "the transaction committed"
ABORTED = "the transaction aborted"
IN_DOUBT = "a prepared participant had to ask"


class Ledger:
    """The observer's view, which no host reads."""

    def __init__(self, participants: list[str]) -> None:
        self.decisions: dict[str, str] = {}
        self.finished = {name: trio.Event() for name in participants}

    def decided(self, name: str, decision: str) -> None:
        hocket.writes("decisions")
        hocket.note(f"decides to {decision}")
        hocket.sometimes(COMMITTED if decision == "commit" else ABORTED)
        dissent = [other for other, theirs in self.decisions.items() if theirs != decision]
        hocket.always("agreement", not dissent, f"{name} decides to {decision}, unlike {dissent}")
        self.decisions[name] = decision


class Process:
    """One boot of a host."""

    def __init__(self, ledger: Ledger) -> None:
        self.host, self.ledger = hocket.current_host(), ledger
        self.socket = trio.socket.socket(type=trio.socket.SOCK_DGRAM)

    async def send(self, to: str, kind: str) -> None:
        await self.socket.sendto(f"{kind} {self.host.name}".encode(), (to, PORT))

    async def receive(self) -> list[str]:
        return (await self.socket.recv(100)).decode().split()

    def store(self, decision: str) -> None:
        self.host.durable["decision"] = decision
        self.ledger.decided(self.host.name, decision)


class Coordinator(Process):
    async def run(self, participants: list[str]) -> None:
        with self.socket:
            await self.socket.bind((self.host.address, PORT))
            decision = self.host.durable.get("decision")
            if decision is None:
                restarted = self.host.boots > 1  # Then the votes are lost.
                decision = "abort" if restarted else await self.collect_votes(participants)
                await self.decide(decision, participants)
            while True:
                kind, sender = await self.receive()
                if kind == "ask":
                    await self.send(sender, decision)

    async def collect_votes(self, participants: list[str]) -> str:
        missing = list(participants)
        for participant in participants:
            await self.send(participant, "prepare")
        with trio.move_on_after(VOTE_TIMEOUT):
            while missing:
                kind, sender = await self.receive()
                if kind == "yes" and sender in missing:
                    missing.remove(sender)
        return "abort" if missing else "commit"

    async def decide(self, decision: str, participants: list[str]) -> None:
        self.store(decision)
        for participant in participants:
            await self.send(participant, decision)


class Participant(Process):
    async def run(self, patience: float, task_status: trio.TaskStatus[None]) -> None:
        durable = self.host.durable
        with self.socket:
            await self.socket.bind((self.host.address, PORT))
            task_status.started()
            while "decision" not in durable:
                kind = None
                with trio.move_on_after(patience):
                    kind, _ = await self.receive()
                if kind == "prepare":
                    durable["prepared"] = True
                    await self.send(COORDINATOR, "yes")
                elif kind is not None:
                    self.store(kind)
                elif "prepared" not in durable:
                    self.store("abort")
                else:
                    await self.in_doubt()
                    patience *= 3
        self.ledger.finished[self.host.name].set()

    async def in_doubt(self) -> None:
        hocket.sometimes(IN_DOUBT)
        await self.send(COORDINATOR, "ask")


class AbortsInDoubt(Participant):
    async def in_doubt(self) -> None:
        self.store("abort")


class AnnouncesFirst(Coordinator):
    async def decide(self, decision: str, participants: list[str]) -> None:
        for participant in participants:
            await self.send(participant, decision)
        self.store(decision)


@attrs.frozen
class Design:
    coordinator: type[Coordinator] = Coordinator
    participant: type[Participant] = Participant


async def two_phase_commit(
    design: Design | None, *, participants: int = 2, faults: int = 1
) -> object:
    require(1, participants=participants)
    require(0, 5, faults=faults)
    roles = design or Design()
    names = [f"participant{number}" for number in range(1, participants + 1)]
    ledger = Ledger(names)

    async def coordinate() -> None:
        await roles.coordinator(ledger).run(names)

    async def take_part(patience: float, task_status: trio.TaskStatus[None]) -> None:
        await roles.participant(ledger).run(patience, task_status)

    kinds = ["loss", "duplication", "delay", "bounce"]
    async with hocket.open_network(faults=kinds, budget=faults) as network:
        for index, name in enumerate(names):
            await network.start(name, take_part, 2 * VOTE_TIMEOUT + index / 8)
        network.start_soon(COORDINATOR, coordinate)
        for finished in ledger.finished.values():
            await finished.wait()
        await trio.testing.wait_all_tasks_blocked()  # Or else the end would race with every step.
        network.cancel_scope.cancel()
    return ledger.decisions[names[0]]


SCENARIO = hocket.Scenario(
    "two-phase-commit",
    "A transaction commits on several hosts, while datagrams go astray and hosts restart",
    two_phase_commit,
    flaws=[
        hocket.Flaw(
            "abort-on-timeout",
            "A prepared participant that hears nothing aborts",
            Design(participant=AbortsInDoubt),
        ),
        hocket.Flaw(
            "decision-unstored",
            "The coordinator sends its decision before it has stored it",
            Design(coordinator=AnnouncesFirst),
        ),
    ],
    sometimes=[COMMITTED, ABORTED, IN_DOUBT],
    isolated=True,
)
