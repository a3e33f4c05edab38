"""Raft's leader election over UDP (Ongaro and Ousterhout, USENIX ATC 2014, section 5.2).

There is no log and no heartbeat, so a node stands again until it has seen `terms` terms.
"""

import trio

import hocket
from hocket_scenarios.defining import require

PORT = 5000
ELECTION_TIMEOUT, ASK_AGAIN, ROUNDS = 3.0, 1.0, 4

ELECTED = "a leader was elected"
CONTESTED = "two candidates had votes in one term"
RESTARTED = "a node restarted after it had voted"


class Node:
    def __init__(self, peers: dict[str, str], patience: float, terms: int, tally: "Tally") -> None:
        self.host = hocket.current_host()
        self.peers, self.patience, self.terms, self.tally = peers, patience, terms, tally
        self.term: int = self.host.durable.get("term", 0)
        self.voted_for: str | None = self.host.durable.get("voted for")
        self.votes: list[str] = []  # Empty unless it is a candidate.
        self.socket = trio.socket.socket(type=trio.socket.SOCK_DGRAM)
        self.granted = False  # Whether it has given a vote since its election timer was set.
        hocket.sometimes(RESTARTED, self.voted_for)

    async def run(self) -> None:
        with self.socket:
            await self.socket.bind((self.host.address, PORT))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.campaign, name=f"{self.host.name} timer")
                while True:
                    kind, term, sender = (await self.socket.recv(100)).decode().split()
                    await self.handle(kind, int(term), sender)

    def save(self) -> None:
        self.host.durable.update({"term": self.term, "voted for": self.voted_for})

    def use_state(self) -> None:
        """Its two tasks share what it knows."""
        hocket.writes(self.host.name)

    async def send(self, to: str, kind: str) -> None:
        message = f"{kind} {self.term} {self.host.name}"
        await self.socket.sendto(message.encode(), (self.peers[to], PORT))

    async def campaign(self) -> None:
        self.use_state()
        while self.term < self.terms:
            self.granted = False
            await trio.sleep(self.patience)
            self.use_state()
            if not self.granted and self.term < self.terms:
                await self.stand()

    async def stand(self) -> None:
        self.term, self.voted_for, self.votes = self.term + 1, self.host.name, [self.host.name]
        self.save()
        hocket.note(f"stands in term {self.term}")
        for _ in range(ROUNDS):
            for peer in self.peers:
                if self.votes and peer not in self.votes:
                    await self.send(peer, "ask")
                    self.use_state()
            await trio.sleep(ASK_AGAIN)
            self.use_state()

    async def handle(self, kind: str, term: int, sender: str) -> None:
        self.use_state()
        if term > self.term:
            self.term, self.voted_for, self.votes = term, None, []
            self.save()
        if term < self.term:
            return
        if kind == "ask" and self.voted_for in (None, sender):
            self.voted_for, self.granted = sender, True
            self.save()
            hocket.note(f"votes for {sender} in term {term}")
            await self.send(sender, "vote")
        elif kind == "vote" and self.votes:
            self.count(sender)
            self.tally.supported(self.host.name, term)
            if 2 * len(self.votes) > len(self.peers) + 1:
                self.votes = []
                self.tally.elected(self.host.name, term)

    def count(self, voter: str) -> None:
        if voter not in self.votes:
            self.votes.append(voter)


class ForgetsItsVote(Node):
    def save(self) -> None:
        self.host.durable["term"] = self.term


class CountsDuplicates(Node):
    def count(self, voter: str) -> None:
        self.votes.append(voter)


class Tally:
    """The observer's view, which no node reads."""

    def __init__(self) -> None:
        self.leaders: dict[int, str] = {}
        self.candidates: dict[int, str] = {}
        self.nodes: dict[str, Node] = {}
        hocket.show(lambda: {"Votes in memory": self.votes()})

    def votes(self) -> list[str]:
        return [f"{name} for {it.voted_for or 'nobody'}" for name, it in sorted(self.nodes.items())]

    def supported(self, name: str, term: int) -> None:
        hocket.writes("tally")
        hocket.sometimes(CONTESTED, self.candidates.setdefault(term, name) != name)

    def elected(self, name: str, term: int) -> None:
        hocket.note(f"leads term {term}")
        hocket.sometimes(ELECTED)
        first = self.leaders.setdefault(term, name)
        hocket.always("election-safety", first == name, f"{first} and {name} lead term {term}")


async def raft_election(
    design: type[Node] | None, *, nodes: int = 5, terms: int = 1, faults: int = 3
) -> object:
    """The nodes time out in pairs, so that an election is contested."""
    require(2, nodes=nodes)
    require(1, terms=terms)
    require(0, 5, faults=faults)
    names, tally = [f"node{number}" for number in range(1, nodes + 1)], Tally()

    async def serve(name: str, patience: float) -> None:
        peers = {peer: network[peer].address for peer in names if peer != name}
        tally.nodes[name] = (design or Node)(peers, patience, terms, tally)
        await tally.nodes[name].run()

    kinds = ["loss", "duplication", "delay", "bounce"]
    async with hocket.open_network(faults=kinds, budget=faults) as network:
        for index, name in enumerate(names):
            network.start_soon(name, serve, name, ELECTION_TIMEOUT + index // 2 * 0.4)
        await trio.sleep(2 * (ELECTION_TIMEOUT + ROUNDS * ASK_AGAIN) * terms)
        network.cancel_scope.cancel()
    return sorted(tally.leaders.items())


SCENARIO = hocket.Scenario(
    "raft-election",
    "Raft nodes elect a leader over UDP, while datagrams go astray and nodes restart",
    raft_election,
    flaws=[
        hocket.Flaw("vote-forgotten", "A node stores its term but not its vote", ForgetsItsVote),
        hocket.Flaw("duplicates-counted", "A candidate counts votes, not voters", CountsDuplicates),
    ],
    sometimes=[ELECTED, CONTESTED, RESTARTED],
    isolated=True,
)
