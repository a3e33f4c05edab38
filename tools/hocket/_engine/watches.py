"""Properties that are checked after every step."""

from collections.abc import Callable, Hashable, Iterable

import attrs

from hocket._engine.ending import Ending


@attrs.define(eq=False)
class Watch:
    name: str
    condition: Callable[[], object]
    detail: str
    keys: Iterable[Hashable] | None
    until_true: bool
    whenever: Callable[[], object] | None = None  # If it is owed again each time that this holds.
    is_owed: bool = attrs.Factory(lambda it: it.until_true and not it.whenever, takes_self=True)


def check_watches(watches: list[Watch]) -> Ending | None:
    """Drops each `eventually` that came true, and returns the first `always` that is broken."""
    for watch in watches.copy():
        try:
            if watch.whenever is not None:
                watch.is_owed = bool((watch.is_owed or watch.whenever()) and not watch.condition())
                continue
            holds = bool(watch.condition())
        except BaseException as error:  # As in a task. `pytest.fail` raises no `Exception`.
            return Ending.raised(error)
        if holds and watch.until_true:
            watch.is_owed = False
            watches.remove(watch)
        elif not holds and not watch.until_true:
            return Ending.broken(watch.name, watch.detail)
    return None


def unmet_watch(watches: list[Watch]) -> Ending | None:
    return next((Ending.broken(it.name, it.detail) for it in watches if it.is_owed), None)


class Debts:
    """What is owed now, for as long as it stays so. Look after each step."""

    def __init__(self, watches: list[Watch]) -> None:
        self._owed = [it for it in watches if it.is_owed]

    def look(self) -> list[Watch]:
        self._owed = [it for it in self._owed if it.is_owed]
        return self._owed
