"""Sets of calls to try: random ones, and smaller ones than a set that fails."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._program.objects.calling import Calls, every_call
from hocket._program.objects.session import Call, Operation, name_of, wanted_by

Pools = Mapping[Operation, Sequence[tuple[Any, ...]]]  # Arguments, the simplest first.
_EXAMPLES = 20


class Witness(NamedTuple):
    """Calls that a machine made in turn, of which the last returned."""

    set_up: list[Call]
    calls: list[Call]


@attrs.frozen
class Repertoire:
    """All that may be done with the object. Only a machine gives more than `pools`."""

    pools: Pools
    subject: str | None = None
    looks: Sequence[Call] = ()  # What its checks read, which was never meant to race.
    set_ups: Sequence[list[Call]] = ([],)
    witnesses: Mapping[Operation, Witness] = attrs.Factory(dict)
    omissions: Sequence[str] = ()

    @property
    def reads(self) -> list[Call]:
        """What a search can do without: a machine's looks, and properties unless they are all."""
        properties = [(it,) for it in self.witnesses if name_of(it).startswith(".")]
        spare = properties if len(properties) < len(self.witnesses) else []
        return list({repr(it): it for it in (*self.looks, *spare)}.values())

    def allows(self, calls: Calls) -> bool:
        known = [(operation, *it) for operation, pool in self.pools.items() for it in pool]
        known += [*map(tuple, self.looks)]
        known += [tuple(call) for it in self.witnesses.values() for call in it.calls]
        return (
            calls.subject == self.subject
            and repr(list(calls.set_up)) in map(repr, self.set_ups)
            and {*map(repr, every_call(calls))} <= {*map(repr, known)}
        )


def pools_of(operations: Mapping[Operation, Any], seed: int) -> Pools:
    if not (isinstance(operations, Mapping) and operations):
        raise Refused("The operations are a dict, from each method's name to its arguments.")
    pools = {}
    for operation, source in operations.items():
        pools[operation] = pool = source if type(source) is list else _draw(operation, source, seed)
        if not (pool and all(isinstance(it, tuple) for it in pool)):
            raise Refused(
                f"The arguments of {name_of(operation)} must be tuples, as from st.tuples(...), "
                f"not {describe(pool[:3], 60)}."
            )
        for wanted in (it for arguments in pool for it in wanted_by(arguments)):
            if wanted.operation not in operations:
                raise Refused(f"{wanted!r} names no operation.")
    return pools


def _draw(operation: Operation, strategy: Any, seed: int) -> list[Any]:
    if not hasattr(strategy, "example"):
        raise Refused(f"{name_of(operation)} needs a Hypothesis strategy, or a list of tuples.")
    import hypothesis

    drawn: dict[str, Any] = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(arguments: object) -> None:
        drawn.setdefault(repr(arguments), arguments)

    try:
        collect()
    except Exception as error:
        raise Refused(f"The strategy of {name_of(operation)} failed: {error!r}") from None
    first, *rest = drawn.values()
    return [first, *simplest_first(rest)]


def simplest_first(values: Iterable[Any]) -> list[Any]:
    distinct = {repr(it): it for it in values}
    return [distinct[it] for it in sorted(distinct, key=lambda it: (len(it), it))]


def random_calls(template: Calls, pools: Pools, chance: random.Random) -> Calls:
    """Each set has a few operations and favours a few values, so that its calls collide."""
    operations = chance.sample(list(pools), min(len(pools), chance.randint(2, 4)))
    used: list[object] = []
    for_sharing: list[Call] = []

    def calls(operation: Operation, depth: int = 0) -> list[Call]:
        pool = pools[operation]
        known = [it for it in pool if it and repr(it[0]) in used]
        arguments = chance.choice(known if known and chance.random() < 0.8 else pool)
        used.extend(map(repr, arguments[:1]))
        wanted = [it for it in wanted_by(arguments) if depth < 3]
        for it in wanted:
            while [call[0] for call in for_sharing].count(it.operation) < (it.nth or 0):
                for_sharing.extend(calls(it.operation, depth + 1))
        needed = [it.operation for it in wanted if not it.nth]
        return [*(call for it in needed for call in calls(it, depth + 1)), (operation, *arguments)]

    def row(fewest: int, most: int) -> list[Call]:
        picked = chance.choices(operations, k=chance.randint(fewest, most))
        return [call for operation in picked for call in calls(operation)]

    callers = [row(1, 2) for _ in range(chance.choice((2, 2, 3)))]
    before, after = row(0, 2), [*row(1, 3), *template.after]
    return attrs.evolve(template, before=for_sharing + before, callers=callers, after=after)


def smaller(calls: Calls, pools: Pools) -> Iterator[Calls]:
    """With fewer calls, then with fewer that race, then with simpler arguments."""
    rows = [list(row) for row in (calls.before, *calls.callers, calls.after)]

    def changed(changes: Mapping[int, list[Call]]) -> Calls:
        before, *callers, after = (changes.get(number, row) for number, row in enumerate(rows))
        return attrs.evolve(calls, before=before, callers=[*filter(None, callers)], after=after)

    for number, row in enumerate(rows):
        if len(row) > 1:
            yield changed({number: []})
        for place in range(len(row)):
            yield changed({number: row[:place] + row[place + 1 :]})
    for number, row in enumerate(rows[1:-1], 1):
        yield changed({0: [*rows[0], row[0]], number: row[1:]})
        yield changed({len(rows) - 1: [row[-1], *rows[-1]], number: row[:-1]})
    for operation, *arguments in every_call(calls):
        for old, new in zip(arguments, pools.get(operation, [()])[0], strict=False):
            if repr(old) != repr(new):
                simpler = [[_replaced(it, old, new, pools) for it in row] for row in rows]
                if repr(simpler) != repr(rows):
                    yield changed(dict(enumerate(simpler)))


def _replaced(call: Call, old: object, new: object, pools: Pools) -> Call:
    """In every call, as a race needs equal keys. Only arguments that were drawn are allowed."""
    operation, *arguments = call
    drawn = [repr(it) for it in pools.get(operation, ())]
    if repr(tuple(arguments)) not in drawn:  # It was not generated here.
        return call
    simpler = tuple(new if repr(it) == repr(old) else it for it in arguments)
    is_simpler = repr(simpler) in drawn[: drawn.index(repr(tuple(arguments)))]
    return (operation, *simpler) if is_simpler else call
