"""A test's options, from the command line, its markers and the project's defaults."""

import os
import shutil
import sys
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import attrs
import pytest

from hocket._boundary import Service
from hocket._data.errors import Refused
from hocket._data.text import unknown
from hocket._execute.settings import Settings
from hocket._execute.targets import Target, portfolio
from hocket._loops import LOOPS
from hocket._search.proof.proving import prove
from hocket._search.result import Result
from hocket._search.search import run_search
from hocket.pytest_plugin.budget import SessionBudget, Share
from hocket.pytest_plugin.configuration import configured
from hocket.pytest_plugin.pacing import Depth, Measured, Paced

_LIMITS = ("runs", "seconds")
_SHARED = (
    *_LIMITS,
    "seed",
    "faults",
    "slack",
    "max_steps",
    "step_seconds",
    "keep_going",
    "shrink",
    "plain",
    "allow",
)
_SAMPLING, _PROVING = ("strategy",), ("isolated", "bound")
_NAMES = (*_SHARED, *_SAMPLING, *_PROVING, "prove", "loop", "off")


@attrs.frozen
class Options:
    proving: bool
    given: dict[str, Any]  # Only what the user set, as the defaults of the two searches differ.
    settings: Settings
    share: Share | None = None
    depths: list[Depth] = attrs.Factory(list)  # Of the searches that have been made with them.

    def search(self, target: Target, part: float = 1.0, **changes: Any) -> Result:
        """It takes this `part` of its share of the suite's budget, or with `inf` ignores that."""
        options = {**self.given, "seed": self.settings.seed, **changes}
        if self.proving:
            return prove(target, **options)
        kind: Any = Measured
        if self.share is not None and part < inf:
            kind = partial(Paced, self.share, Service(self.share.add), part * self.share.seconds)
        return run_search(partial(kind, Service(self.depths.append)), target, **options)

    @property
    def rules(self) -> str:
        """The options that decide which runs count. A failure under others may not be one now."""
        strategy = getattr(self.settings.strategy, "__name__", self.settings.strategy)
        batches = f", strategy={strategy}" if strategy in LOOPS else ""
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
    given.pop("loop", None)
    proving = bool(given.pop("prove", False))
    for name in _SAMPLING if proving else _PROVING:
        if name in given:
            needs = "does not go with" if proving else "needs"
            raise Refused(f"The hocket marker: {name} {needs} prove=True.")
    # A budget meant for sampling would leave every proof incomplete.
    unfit = (*_LIMITS, *_SAMPLING) if proving else ()
    config, names = item.config, [name for name in (*_SHARED, *_SAMPLING) if name not in unfit]
    defaults = {name: configured(config, name) for name in names}
    typed = {name: config.getoption(f"hocket_{name}", None) for name in names}
    given = _override(_override(_set(defaults), given), _set(typed))
    if "allow" in given:
        entries = Settings(allow=given["allow"], out=None).allow
        given["allow"] = [_from_the_root(config.rootpath, entry) for entry in entries]
    settings = Settings(**given, out=None)
    portfolio(settings.strategy)  # Or the search would be refused, as if the test were at fault.
    budget: SessionBudget | None = config.pluginmanager.get_plugin("hocket-budget")
    if budget is None or proving or settings.runs or settings.seconds:
        return Options(proving, given, settings)
    if budget.named is not None:
        given["runs"] = sys.maxsize
        settings = attrs.evolve(settings, seed=settings.seed + budget.round)
    elif item.get_closest_marker("hocket"):
        return Options(proving, given, settings)
    return Options(proving, given, settings, budget.share(item))


def _from_the_root(root: Path, entry: str) -> str:
    """A path means the same wherever pytest is started. A command is left as it is."""
    is_command = os.sep not in entry and shutil.which(entry) and not (root / entry).exists()
    return entry if is_command else str(root / entry)


def _set(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _override(weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
    """Whoever sets one limit sets both."""
    dropped = _LIMITS if stronger.keys() & _LIMITS else ()
    return {name: value for name, value in weaker.items() if name not in dropped} | stronger
