"""How each operation's calls ended. One that always raises fits every order, and tests nothing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import attrs

from hocket._data.errors import Refused
from hocket._program.objects.calling import Calls, Observed
from hocket._program.objects.session import AWAITS, BEGINS, RETURNS, Call, Operation, name_of
from hocket._search.objects.generating import Repertoire
from hocket._search.result import Result


def observed(calls: Calls) -> Calls:
    return Observed(**attrs.asdict(calls, recurse=False))


def has(row: Sequence[Call], call: Call) -> bool:
    """By their texts, as comparing an argument may raise anything."""
    return repr(call) in map(repr, row)


def attributes_among(calls: Sequence[Call]) -> list[Call]:
    return [it for it in calls if it[0].startswith(".")]


class Outcomes:
    def __init__(self) -> None:
        self._events: dict[str, set[str]] = defaultdict(set)

    def take_from(self, result: Result) -> Result:
        own = [it for it in result.sometimes if it.startswith(Observed.MARK)]
        for _, event, name in (it.split(":", 2) for it in own):
            self._events[name].add(event)
        rest = {name: runs for name, runs in result.sometimes.items() if name not in own}
        return attrs.evolve(result, sometimes=rest)

    @property
    def has_awaited(self) -> bool:
        return any(AWAITS in it for it in self._events.values())

    def idle(self, repertoire: Repertoire, dropped: Sequence[Call]) -> list[Operation]:
        """Those that have never returned, but for properties that are no longer read."""
        unread = [it[0] for it in attributes_among(dropped)]
        kept = [it for it in repertoire.pools if it not in unread]
        return [it for it in kept if RETURNS not in self._events[name_of(it)]]

    def refuse_if_empty(self, repertoire: Repertoire, dropped: Sequence[Call]) -> None:
        idle = self.idle(repertoire, dropped)
        if lost := [it for it in idle if it in repertoire.witnesses]:
            raise Refused(
                f"What returned in the machine's own run never does on a fresh one: "
                f"{self._fates(lost)}. An argument may belong to one machine, as a temporary "
                "path does. Give the object's own factory and `operations`."
            )
        attributes = [it for it in idle if name_of(it).startswith(".")]
        if missing := [it for it in attributes if self._fate(it) == "raises AttributeError"]:
            raise Refused(f"The object has no attribute {_names(missing)}.")
        if len(idle) == len(repertoire.pools):
            raise Refused(f"No call ever returned, so nothing was tested: {self._fates(idle)}.")

    def summary(self, repertoire: Repertoire, dropped: Sequence[Call]) -> list[str]:
        """What a pass covers, and what it does not."""
        idle = self.idle(repertoire, dropped)
        kept = [it[0] for it in repertoire.looks if not has(dropped, it)]
        lines = {
            f"Operations of self.{repertoire.subject}": _names(
                repertoire.pools if repertoire.witnesses else ()
            ),
            "Only after each race": _names(kept),
            "Not compared, as fresh objects differ": _names(it[0] for it in dropped),
            "Left out": "; ".join(repertoire.omissions),
            "Never returned": self._fates(idle),
        }
        return [f"{heading}: {text}." for heading, text in lines.items() if text]

    def _fate(self, operation: Operation) -> str:
        events = self._events[name_of(operation)]
        raised = " or ".join(sorted(events - {AWAITS, BEGINS}))
        return raised or ("blocks" if events else "was not called")

    def _fates(self, operations: Iterable[Operation]) -> str:
        return ", ".join(f"{name_of(it)} {self._fate(it)}" for it in operations)


def _names(operations: Iterable[Operation]) -> str:
    return ", ".join(sorted({*map(name_of, operations)}))
