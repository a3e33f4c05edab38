"""What some objects held at one moment: finds those that have changed since, and puts them back."""

from collections.abc import Iterable
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from hocket._state.facets import Contents, Facet
from hocket._state.reach import Batch

# In units of one reference compared, which takes about 30 ns.
_COST_OF_AN_OBJECT, _BYTES_PER_UNIT = 10, 100


class Saved(NamedTuple):
    """One facet of one object."""

    batch: Batch
    position: int

    @property
    def object(self) -> Any:
        return self.batch.objects[self.position]

    @property
    def facet(self) -> Facet:
        return self.batch.facet

    @property
    def contents(self) -> Contents:
        return self.batch.saved[self.position]

    def now(self) -> Contents:
        return self.facet.read(self.object)

    def restore(self) -> bool:
        """Returns whether that could be done."""
        if self.facet.write is None:
            return False
        try:
            self.facet.write(self.object, self.contents)
        except Exception:  # Such as a file that was closed.
            return False
        return True

    def accept(self, since: Contents | None = None) -> None:
        """`since` is what it held a moment ago. What had changed by then may yet change back."""
        now = self.now()
        if since is not None and self.facet.measured == len(now):
            parts = zip(self.contents, since, now, strict=True)
            now = tuple(new if first == then else first for first, then, new in parts)
        self.batch.saved[self.position] = now


def changes(batches: Iterable[Batch]) -> list[Saved]:
    found = []
    for batch in batches:
        facet, objects, saved, _ = batch
        if len(objects) == 1 and not facet.measured:  # The usual case, after every run.
            one, other = facet.read(objects[0]), saved[0]
            is_identical = len(one) == len(other) and all(map(is_, one, other))
            if not (is_identical or facet.same(one, other)):
                found.append(Saved(batch, 0))
            continue
        now = list(map(facet.read, objects))
        if facet.measured or not _identical(now, saved):
            same = map(facet.same, now, saved)
            found += [Saved(batch, position) for position, it in enumerate(same) if not it]
    return found


def cost_of(batch: Batch) -> int:
    """Of looking for changes."""
    cost = _COST_OF_AN_OBJECT * len(batch.saved) + sum(map(len, batch.saved))
    if batch.facet.measured:
        cost += sum(len(it[0]) for it in batch.saved if type(it[0]) is bytes) // _BYTES_PER_UNIT
    return cost


def alone(saved: Saved) -> Batch:
    """Takes one object out of its batch. Other positions in that batch may move."""
    facet, objects, contents, of_library = saved.batch
    single = Batch(facet, [saved.object], [saved.contents], of_library)
    objects[saved.position], contents[saved.position] = objects[-1], contents[-1]
    del objects[-1], contents[-1]
    return single


def _identical(now: list[Contents], saved: list[Contents]) -> bool:
    return list(map(len, now)) == list(map(len, saved)) and all(
        map(is_, chain.from_iterable(now), chain.from_iterable(saved))
    )
