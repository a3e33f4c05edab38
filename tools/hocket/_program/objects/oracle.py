"""Makes the calls of a session again, one at a time, in each order that could explain it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import combinations
from math import inf

import attrs

from hocket._loops.crew import Crew
from hocket._program.objects.results import Compare, Likeness
from hocket._program.objects.session import Attempt, Batch, Session

Order = tuple[Attempt, ...]


@attrs.frozen
class Oracle:
    crew: type[Crew]
    fresh: Callable[[], AbstractAsyncContextManager[object]]
    compare: Compare | None

    async def explains(self, attempts: Sequence[Attempt]) -> bool:
        # The order in which they ended is the likeliest.
        made = sorted((it for it in attempts if it.began), key=lambda it: it.ended or inf)
        cancelled = [it for it in made if it.was_cancelled]
        for size in range(len(cancelled), -1, -1):
            for undone in combinations(cancelled, size):
                wrong: set[Order] = set()
                for order in _orders((), [it for it in made if it not in undone], wrong):
                    misfit, _ = await self._repeat(order)
                    if misfit is None:
                        return True
                    wrong.add(order[: misfit + 1])
        return False

    async def unrepeatable(self, attempts: Sequence[Attempt]) -> Attempt | None:
        """A call that two fresh objects answer differently, though nothing races."""
        made = sorted((it for it in attempts if it.began), key=lambda it: it.began or 0)
        _, first = await self._repeat(tuple(made), checks=False)
        order = tuple(it for it in first if it.began)
        misfit, _ = await self._repeat(order)
        return None if misfit is None else order[misfit]

    async def _repeat(self, order: Order, checks: bool = True) -> tuple[int | None, Order]:
        """Returns the place in `order` at which it went another way, and the calls as repeated.

        A call that blocks stays open while the next are made, as one of them may release it.
        """
        again = tuple(attrs.evolve(it, began=None, ended=None, result=None) for it in order)
        likeness = Likeness(self.compare)
        async with self.fresh() as subject, self.crew.open() as crew:
            session = Session(crew, subject)
            batches = [session.batch([it]) for it in again]
            for caller in sorted({it.caller for it in again}):
                own = [it for it in batches if it.attempts[0].caller == caller]
                session.start(f"caller {caller}, alone", own)
            open_calls: dict[Attempt, Batch] = {}
            try:
                for place, (attempt, batch) in enumerate(zip(order, batches, strict=True)):
                    if any(it.precedes(attempt) for it in open_calls):
                        return place, again
                    open_calls[attempt] = batch
                    batch.go.set()
                    await session.settle([*reversed(open_calls.values())])
                    for first in [it for it, own in open_calls.items() if own.done.is_set()]:
                        (second,) = open_calls.pop(first).attempts
                        if checks and not _fits(first, second, likeness):
                            return place, again
            finally:
                session.end()
        return (len(order) - 1 if any(it.ended for it in open_calls) else None), again


def _fits(first: Attempt, second: Attempt, likeness: Likeness) -> bool:
    if not (first.ended and second.ended):
        return False
    return first.was_cancelled or likeness.holds(first.result, second.result)


def _orders(start: Order, rest: list[Attempt], wrong: set[Order]) -> Iterator[Order]:
    """Those that are true to real time, and have no beginning that is `wrong` by then."""
    if not rest:
        yield start
    for first in rest:
        if not any(it.precedes(first) for it in rest):
            for order in _orders((*start, first), [it for it in rest if it is not first], wrong):
                yield order
                if any(order[:length] in wrong for length in range(1, len(start) + 2)):
                    break
