"""What `prove` and its workers need of a proof algorithm."""

from typing import Protocol, Self, TypeVar

from hocket._execute.harness import Harness
from hocket._search.proof.coverage import Coverage

Piece = TypeVar("Piece")


class Split(Protocol[Piece]):
    """Hands out pieces that can run at the same time, and merges what is left of each."""

    def take(self, spare: bool) -> Piece | None:
        """A piece to work on, if one is free. `spare` asks that another be left to take."""

    def give_back(self, taken: Piece, worked: Piece) -> None:
        """`worked` is a copy of `taken` that has made at least one run."""

    def fraction(self) -> float: ...


class Algorithm(Protocol):
    """A depth-first search that can stop after any run."""

    @property
    def finished(self) -> bool: ...

    @property
    def least_seconds(self) -> float:
        """That a job must last to be worth sending."""
        return 0.0

    @property
    def must_look(self) -> bool:
        """Whether the next `run_next` must be made on the whole, and not on a piece."""
        return False

    @property
    def reduces(self) -> bool:
        """Whether `run_next` needs `Harness.intercepting`."""
        return False

    def run_next(self, harness: Harness, coverage: Coverage) -> None: ...

    def fraction(self) -> float:
        """An estimate of how much is done."""

    def lighten(self) -> None:
        """A worker is about to send this piece back, so it drops what `give_back` does not need."""
        return

    def split(self) -> Split[Self]: ...
