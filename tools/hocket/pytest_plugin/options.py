"""A test's options, from its markers and the command line."""

from typing import Any

import attrs
import pytest

from hocket._data.errors import Refused
from hocket._data.text import unknown
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.exploring import explore
from hocket._search.proof.proving import prove
from hocket._search.result import Result

_SHARED = ("runs", "seconds", "seed", "faults", "max_steps", "step_seconds", "keep_going", "shrink")
_SAMPLING, _PROVING = ("strategy",), ("isolated", "bound")
_NAMES = (*_SHARED, *_SAMPLING, *_PROVING, "prove", "off")


@attrs.frozen
class Options:
    proving: bool
    given: dict[str, Any]  # Only what the user set, as the defaults of the two searches differ.
    settings: Settings

    def search(self, target: Target, **changes: Any) -> Result:
        options = {**self.given, "seed": self.settings.seed, **changes}
        return prove(target, **options) if self.proving else explore(target, **options)

    @property
    def rules(self) -> str:
        """The options that decide which runs count. A failure under others may not be one now."""
        strategy = getattr(self.settings.strategy, "__name__", self.settings.strategy)
        batches = ", strategy=trio" if strategy == "trio" else ""
        faults = ",".join(self.settings.faults) or "none"
        return f"faults={faults}, max_steps={self.given.get('max_steps', 'default')}{batches}"


def options_of(item: pytest.Item) -> Options:
    given: dict[str, Any] = {}
    for marker in item.iter_markers("hocket"):  # The closest comes first, and wins.
        if marker.args:
            raise Refused("The hocket marker takes options by name, as in hocket(runs=100).")
        given = {**marker.kwargs, **given}
    for name in given:
        if name not in _NAMES:
            raise Refused(f"The hocket marker: {unknown('option', name, _NAMES)}")
    given.pop("off", None)
    proving = bool(given.pop("prove", False))
    for name in _SAMPLING if proving else _PROVING:
        if name in given:
            needs = "does not go with" if proving else "needs"
            raise Refused(f"The hocket marker: {name} {needs} prove=True.")
    # A budget meant for sampling would leave every proof incomplete.
    names = ("seed",) if proving else ("seed", "runs", "seconds", "strategy")
    typed = {n: v for n in names if (v := item.config.getoption(f"hocket_{n}")) is not None}
    if "runs" in typed or "seconds" in typed:
        given = {name: value for name, value in given.items() if name not in ("runs", "seconds")}
    given |= typed
    return Options(proving, given, Settings(**given, out=None))
