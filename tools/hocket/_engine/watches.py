"""Properties that are checked after every step."""

from collections.abc import Callable, Hashable, Iterable

import attrs

from hocket._engine.ending import Ending


@attrs.frozen(eq=False)
class Watch:
    name: str
    condition: Callable[[], object]
    detail: str
    keys: Iterable[Hashable] | None
    until_true: bool


def check_watches(watches: list[Watch]) -> Ending | None:
    """Drops each `eventually` that came true, and returns the first `always` that is broken."""
    for watch in watches.copy():
        try:
            holds = bool(watch.condition())
        except BaseException as error:  # As in a task. `pytest.fail` raises no `Exception`.
            return Ending.raised(error)
        if holds and watch.until_true:
            watches.remove(watch)
        elif not holds and not watch.until_true:
            return Ending.broken(watch.name, watch.detail)
    return None


def unmet_watch(watches: list[Watch]) -> Ending | None:
    return next((Ending.broken(w.name, w.detail) for w in watches if w.until_true), None)
