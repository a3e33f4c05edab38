"""One time budget for a suite, which goes to the tests that keep showing new schedules.

pytest reports each test before it begins the next, so a test's share is settled when its turn
comes: what is left, divided among it and as many later tests as seem likely to want theirs, by the
weights that `Memory` gives them. Most want none, and leave it to the rest.
What remains of a budget that the user named is spent on a second round, after the last test.
"""

from collections.abc import Generator, Sequence
from importlib import import_module
from math import inf
from typing import Any

import attrs
import pytest
from _pytest.runner import runtestprotocol

from hocket._data.clock import real_seconds
from hocket.pytest_plugin import configuration, summary
from hocket.pytest_plugin.memory import Memory

__tracebackhide__ = True

# With no budget named: so many times what the suite would take without Hocket.
_TIMES_THE_PLAIN_TIME, _LEAST_SECONDS = 4, 0.4
_LEAST_SHARE, _FEWEST_RUNS, _GRACE = 0.02, 3, 0.1
_SHARE_OF_A_TIMEOUT = 0.4
_SECONDS_WORTH_A_ROUND = 0.05


@attrs.define
class Share:
    """A test's part of the budget, and what the test made of it."""

    seconds: float
    fewest_runs: int
    round: int = 0
    grace: float = 0.0  # It may take so long, or as long as it took to begin, to get enough runs.
    runs: int = 0
    plain_seconds: float = 0.0  # What the test might take without Hocket.
    wanted_more: bool = False
    searching: float = 0.0  # The seconds that went to runs.

    def add(self, runs: int, seconds: float, wants_more: bool) -> None:
        self.runs += runs
        self.searching += seconds
        self.plain_seconds += seconds / (runs + 1)
        self.wanted_more |= wants_more


class SessionBudget:
    """A plugin. Under xdist each worker has its own, and all the time, as they run side by side."""

    def __init__(self, config: pytest.Config) -> None:
        self.named: float | None = configuration.setting(config, "budget")
        self._workers: int = getattr(config, "workerinput", {}).get("workercount", 0)
        self._started = self._call_began = real_seconds()
        self._later: dict[pytest.Item, float] = {}  # How many later tests like it those make.
        self.memory = Memory(config)
        self._spent = self._plain = self._in_hocket = 0.0
        self._shares: dict[pytest.Item, Share] = {}
        self._wanting = 0
        self._timeouts: dict[pytest.Item, float] = {}
        self._reports: dict[str, pytest.TestReport] = {}
        self.round = 0

    def expect(self, items: Sequence[pytest.Item]) -> None:
        began = real_seconds()
        if items:
            import_module("hocket.pytest_plugin.case")  # Now, so as not to count as a test's time.
        self._later, later = {}, 0.0
        for item in reversed(items):
            weight = self.memory.weight(item.nodeid)
            self._later[item], later = later / weight, later + weight
        self._in_hocket += real_seconds() - began

    def share(self, item: pytest.Item) -> Share:
        # Laplace's rule of succession, on whether a test uses up its share.
        wanting = 1 if self.round else (self._wanting + 1) / (len(self._shares) + 2)
        rivals = wanting * self._later.get(item, 0) / (self._workers or 1)
        if self.named is not None:
            share = Share(self._left() / (1 + rivals), 1, self.round)
        else:
            share = Share(max(self._left() / (1 + rivals), _LEAST_SHARE), _FEWEST_RUNS)
            share.grace = _GRACE
        if share.seconds > (most := _SHARE_OF_A_TIMEOUT * self._timeouts.get(item, inf)):
            share.seconds, share.grace = most, 0.0
        return share

    def charge(self, item: pytest.Item, share: Share, seconds: float, passed: bool) -> None:
        """Explaining a failure takes what it takes, and must not starve the later tests."""
        seconds = seconds if self.named is not None else share.searching
        self._spent += seconds if passed else min(seconds, max(share.seconds, 0))
        self._plain += share.plain_seconds
        share.wanted_more &= passed
        self._wanting += share.wanted_more
        self._shares[item] = share

    def _left(self) -> float:
        if self.named is not None:
            return self.named - self._spent
        plain = self._call_began - self._started - self._in_hocket + self._plain
        return max(_LEAST_SECONDS, _TIMES_THE_PLAIN_TIME * plain) - self._spent

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        # A test's ordinary run is a second call, inside the first.
        began, earlier = real_seconds(), self._in_hocket
        self._call_began = began
        try:
            return (yield)
        finally:
            if item in self._later:
                self._in_hocket = earlier + real_seconds() - began

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        self._timeouts[item] = settings.timeout

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and self.named is not None:
            self._reports[report.nodeid] = report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        finished = yield
        items = [item for item, share in self._shares.items() if share.wanted_more]
        # xdist takes reports only of the test that it has handed out.
        if self.named is not None and not self._workers and self._left() > _SECONDS_WORTH_A_ROUND:
            self.round += 1
            self.expect(items)
            for item, following in zip(items, [*items[1:], None], strict=False):
                self._search_again(item, following)
                if session.shouldfail or session.shouldstop:
                    break
        return finished

    def _search_again(self, item: pytest.Item, following: pytest.Item | None) -> None:
        """The test has been reported as passed, so only a failing schedule is news."""
        first = self._shares[item]
        summary.forget(item)
        for report in runtestprotocol(item, log=False, nextitem=following):
            if report.failed and summary.tells_of_a_failure(report):
                item.ihook.pytest_runtest_logreport(report=report)
            elif report.when == "call" and report.passed and self._shares[item] is not first:
                summary.add_runs(self._reports[item.nodeid], self._shares[item].runs, report)
