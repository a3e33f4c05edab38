"""The failures of one test that do not fail it: accepted ones, and those that are only warnings."""

import json
from typing import Any

import pytest
from _pytest.skipping import evaluate_xfail_marks

from hocket._data.text import duration, shorten
from hocket._data.trace import Trace
from hocket._engine import causes
from hocket._execute.targets import Target
from hocket._explain.failure import Failure
from hocket.pytest_plugin import summary
from hocket.pytest_plugin.baseline import Entry
from hocket.pytest_plugin.gate import gate_of

_LONGEST_USUAL_DELAY = 0.01
_MISHAPS = {"split": "a short read from TCP", "latency": "a slow packet", "fault": "a fault"}


class Excuses:
    def __init__(self, item: pytest.Item, may_warn: bool) -> None:
        gate = gate_of(item.config)
        is_replay = item.config.getoption("hocket_replay") is not None
        self._test = item.nodeid
        self._accepts = gate.accepts and not is_replay and evaluate_xfail_marks(item) is None
        self._known = set() if is_replay else gate.known_of(item.nodeid)
        self._warns_of = {"order", "delay"} - gate.fail_on if may_warn else set()
        self.told: dict[tuple[str, str], None] = {}  # As properties.
        self.has_warned = False

    @property
    def expects_failures(self) -> bool:
        return self._accepts or bool(self._known)

    def is_known(self, trace: Trace) -> bool:
        return _entry_of(self._test, trace) in self._known

    def covers(self, failure: Failure) -> bool:
        return self._accepts or self._known.issuperset(_entries_of(self._test, failure))

    def accept(self, failure: Failure) -> bool:
        if is_accepted := self.covers(failure):
            for entry in _entries_of(self._test, failure):
                self.told[summary.KNOWN, json.dumps(entry[1:])] = None
        return is_accepted

    def excuse(self, failure: Failure) -> bool:
        if self.accept(failure):
            return True
        reach, text = reach_of(failure)
        is_late = failure.details.story.delay > _LONGEST_USUAL_DELAY
        kind = "delay" if is_late else "order" if reach == "hocket_behind" else ""
        if kind in self._warns_of:
            replay = f" Replay: pytest --hocket-replay={failure.trace}" * bool(failure.trace)
            self.told[summary.WARNINGS[kind], f"{text}.{replay}"], self.has_warned = None, True
        return kind in self._warns_of

    def stricter(self, target: Target, slack: float) -> dict[str, Any]:
        """The options of a search that goes on after a warning, and cannot meet it again."""
        options: dict[str, Any] = {}
        if self.has_warned and "order" in self._warns_of:
            options["strategy"] = target.loop.own_order
        if self.has_warned and "delay" in self._warns_of:
            options["slack"] = min(slack, _LONGEST_USUAL_DELAY)
        return options


def _entry_of(test: str, trace: Trace) -> Entry:
    story, end = trace.story, trace.story.end
    # Tasks that only wait for a deadlock's may be anywhere.
    places = [it.place for it in story.waits if it.lane in story.cycle]
    places = [end.place] if end.kind == "exception" else places
    code = "; ".join(sorted({story.places[it].code for it in places if it is not None}))
    return Entry(test, f"{end.kind} {end.name}".strip(), code)


def _entries_of(test: str, failure: Failure) -> list[Entry]:
    """One for each other kind of exception in its group, too."""
    kinds = {type(it).__name__ for it in causes(failure.error)} if failure.error else set()
    others = sorted(kinds - {failure.name}) if failure.kind == "exception" else []
    return [
        _entry_of(test, failure.details),
        *(Entry(test, f"exception {it}", "") for it in others),
    ]


def reach_of(failure: Failure) -> tuple[summary.Reach, str]:
    trace = failure.details
    mishaps = {event.kind for step in trace.story.steps for event in step.mishaps}
    needs = " and ".join(text for kind, text in _MISHAPS.items() if kind in mishaps)
    text = shorten(failure.message, 80) + (needs and f", after {needs}")
    if failure.reached_plainly:
        return "hocket_in_batches", text
    if trace.story.delay:
        return "hocket_delayed", f"{text} ({duration(trace.story.delay)})"
    if trace.trio_failures:
        return "hocket_simulated", f"{text} ({trace.trio_failures} of {trace.trio_runs} runs)"
    return "hocket_behind" if trace.trio_runs else "hocket_untried", text
