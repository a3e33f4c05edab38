"""A log that keeps no two states of a proof apart by what nobody reads of it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from hocket._engine import active

if TYPE_CHECKING:
    from hocket._state.contents import Notes

T = TypeVar("T")
K = TypeVar("K")

_IN_ORDER = "the order of a log"


class Log(Sequence[T]):
    """A list that only grows, such as a monitor's record of events.

    Tasks may append without declaring a key. `prove` compares only the entries of the classes that
    `of` has been asked for, in any order, unless the program also reads the log as a sequence.
    """

    __slots__ = ("_entries", "_mark")

    def __init__(self) -> None:
        self._entries: list[T] = []
        self._mark = 0

    def append(self, entry: T) -> None:
        self._entries.append(entry)

    def mark(self) -> None:
        """From now on, `of` leaves out the entries so far."""
        self._mark = len(self._entries)

    def of(self, kind: type[K]) -> list[K]:
        """The entries of this class since the latest `mark`, sorted by their `repr`."""
        _look_at(_name(kind if type(kind) is type else object))  # An ABC is in no class's bases.
        return sorted((it for it in self._entries[self._mark :] if isinstance(it, kind)), key=repr)

    def __len__(self) -> int:
        _look_at(_IN_ORDER)
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: Any) -> Any:
        _look_at(_IN_ORDER)
        return self._entries[index]

    def __iter__(self) -> Iterator[T]:
        _look_at(_IN_ORDER)
        return iter(self._entries)

    def __repr__(self) -> str:
        return f"Log({list(self)})"

    def __compared__(self, notes: "Notes") -> Sequence[object]:
        if _IN_ORDER in (details := notes.details):
            return (self._mark, *self._entries)
        entries = self._entries[self._mark :]
        kinds = {
            kind
            for kind in set(map(type, entries))
            if any(_name(base) in details for base in kind.__mro__)
        }
        notes.bags.append([it for it in entries if type(it) in kinds])
        return ()


def _name(kind: type) -> str:
    return f"entries of {kind.__qualname__}"


def _look_at(detail: str) -> None:
    run = active.run
    # What `hocket.show` reads for a report is nothing that the program sees.
    if run is not None and not (run.observer is not None and run.observer.tells):
        run.control.looked_at.add(detail)
