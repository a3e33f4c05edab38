"""The viewer's state panel, derived from the events. A search never computes it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from hocket_actors import Agent, Config, Mail, ThreadId, events
from hocket_scenarios.happenings import Booted, Crashed


class Board:
    def __init__(self, log: Sequence[events.Event], config: Config) -> None:
        self._log = log
        self._seen = 0
        self._capacity = config.capacity
        self._paths: dict[ThreadId, str] = {}
        self._unread: list[Mail] = []
        self._forget()

    def _forget(self) -> None:
        self._in_transit: list[Mail] = []
        self._lru: list[Agent] = []
        self._pending: dict[int, Agent] = {}
        self._pins: Counter[Agent] = Counter()
        self._victims: set[Agent] = set()
        self._sessions: list[Agent] = []
        self._statuses: dict[Agent, str] = {}
        self._registered: list[Agent] = []

    def state(self) -> Mapping[str, object]:
        for event in self._log[self._seen :]:
            self._apply(event)
        self._seen = len(self._log)
        return {
            "Slots": f"{len(self._lru) + len(self._pending)} of {self._capacity}",
            "LRU": [self._resident(agent) for agent in self._lru],
            "Pending slots": [agent.path for agent in self._pending.values()],
            "Sessions": [f"{agent} ({self._statuses[agent]})" for agent in self._sessions],
            "Being stored": self._by_recipient(self._in_transit),
            "Unread mail": self._by_recipient(self._unread),
            "Agents": {
                agent.path: "loaded" if agent in self._sessions else "cold"
                for agent in sorted(self._registered, key=lambda agent: agent.path)
            },
        }

    def _by_recipient(self, mail: list[Mail]) -> dict[str, str]:
        found: dict[str, list[str]] = {}
        for one in mail:
            found.setdefault(self._paths.get(one.recipient, one.recipient), []).append(repr(one))
        return {path: ", ".join(texts) for path, texts in found.items()}

    def _resident(self, agent: Agent) -> str:
        pinned = " (pinned)" if self._pins[agent] else ""
        return f"{agent}{pinned}{' (being evicted)' if agent in self._victims else ''}"

    def _apply(self, event: events.Event) -> None:
        if isinstance(event, events.AgentEvent):
            self._paths[event.agent.thread] = event.agent.path
        match event:
            case Booted() | Crashed():
                self._forget()
            case events.Registered(agent):
                self._registered.append(agent)
            case events.Unregistered(agent):
                self._registered.remove(agent)
            case events.SlotReserved(agent, ticket):
                self._pending[ticket] = agent
            case events.LoadAbandoned(_, ticket):
                self._pending.pop(ticket, None)
            case events.LoadCommitted(agent, ticket):
                self._pending.pop(ticket, None)
                if agent.takes_slot:
                    self._lru.append(agent)
            case events.Touched(agent) if agent in self._lru:
                self._lru.remove(agent)
                self._lru.append(agent)
            case events.Pinned(agent):
                self._pins[agent] += 1
            case events.Unpinned(agent):
                self._pins[agent] -= 1
            case events.VictimClaimed(agent):
                self._victims.add(agent)
            case events.VictimSpared(agent):
                self._victims.discard(agent)
            case events.ResidentRemoved(agent):
                self._victims.discard(agent)
                self._lru = [resident for resident in self._lru if resident != agent]
            case events.SessionStarted(agent, status):
                self._sessions.append(agent)
                self._statuses[agent] = status.state.value
            case events.SessionStopped(agent):
                self._sessions.remove(agent)
            case events.TurnStarted(agent):
                self._statuses[agent] = "running"
            case events.TurnEnded(agent, _, status):
                self._statuses[agent] = status.state.value
            case events.MailInTransit(mail, finished=False):
                self._in_transit.append(mail)
            case events.MailInTransit(mail) if mail in self._in_transit:
                self._in_transit.remove(mail)
            case events.MailStored(mail):
                self._unread.append(mail)
            case events.MailRemoved(mail) if mail in self._unread:
                self._unread.remove(mail)
