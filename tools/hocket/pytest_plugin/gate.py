"""What a session as a whole is held to, and what it leaves for CI to read."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from hocket._data.text import count, printable
from hocket.pytest_plugin import baseline, configuration, session_report, summary
from hocket.pytest_plugin.baseline import Entry

NAME = "hocket-gate"
_UNUSED = "hocket_unused"
_NARROWING = ("strategy", "slack")  # A session with its own has other schedules.


class Gate:
    """A plugin. Under xdist each worker has one too, but only the controller's judges."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.fail_on = configuration.fail_on(config)
        self.accepts: bool = config.getoption("hocket_accept")
        self._baseline = configuration.path(config, "baseline")
        self._json = configuration.path(config, "json")
        if self.accepts and self._baseline is None:
            raise pytest.UsageError("--hocket-accept needs a file: set hocket_baseline.")
        if self._json and self._baseline and self._json.resolve() == self._baseline.resolve():
            raise pytest.UsageError(f"The JSON summary would overwrite the baseline {self._json}.")
        self._known: dict[str, set[Entry]] = {}
        if self._baseline is not None and (self._baseline.exists() or not self.accepts):
            for entry in baseline.read(self._baseline):
                self._known.setdefault(entry.test, set()).add(entry)
        self._collected: set[str] = set()  # Those that are then deselected too.
        self._read: set[Path] = set()  # The files and folders that were collected.
        self._is_whole = not (config.getoption("ignore") or config.getoption("ignore_glob"))
        self._unused: list[list[str]] = [[], []]  # The exemptions, and the baseline's tests.
        self._calls: dict[str, pytest.TestReport] = {}
        self._errors: set[str] = set()
        self._lines: list[str] = []

    def known_of(self, test: str) -> set[Entry]:
        return self._known.get(test, set())

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(item.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._is_whole &= report.passed
        if report.passed:
            self._read.add(self._config.rootpath / report.nodeid)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = self._config
        is_partial = session.testsfailed or config.getoption("lf", False)
        if not (is_partial or config.getoption("hocket_replay")):
            idle = [
                line
                for line, matches in configuration.exemptions(config).items()
                if self._was_looked_for(line) and not any(map(matches, self._collected))
            ]
            gone = [it for it in self._known if it not in self._collected]
            self._unused = [idle, sorted(filter(self._was_looked_for, gone))]
        getattr(config, "workeroutput", {})[_UNUSED] = self._unused

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._unused = getattr(node, "workeroutput", {}).get(_UNUSED, self._unused)

    def _was_looked_for(self, pattern: str) -> bool:
        """A session of one file says nothing of the tests in another."""
        config, (start, star, _) = self._config, pattern.partition("::")[0].partition("*")
        asked = [config.invocation_params.dir / it for it in config.args if "::" not in it]
        if star:  # It may match anywhere in that folder.
            is_all = config.args_source is not pytest.Config.ArgsSource.ARGS
            folder = config.rootpath / os.path.dirname(start)
            return self._is_whole and (is_all or any(map(folder.is_relative_to, asked)))
        path = config.rootpath / start
        was_read = path in self._read and (path.is_file() or self._is_whole)
        return not path.exists() or (was_read and any(map(path.is_relative_to, asked)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and summary.is_told_of(report):
            self._calls[report.nodeid] = report
        elif report.when == "teardown" and report.failed:
            self._errors.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workerinput") or self._config.getoption("collectonly"):
            return
        calls = [self._calls[test] for test in sorted(self._calls)]
        if self.accepts and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            self._accept(calls)
        found = dict(self._problems(calls))
        problems = [f"{kind}: {text}" for kind, text in found.items() if kind in self.fail_on]
        self._lines += [f"The session fails, on {problem}" for problem in problems]
        if "unused" in found.keys() - self.fail_on:
            self._lines.append(f"Unused: {found['unused']}")
        if problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._json is not None:
            text = session_report.as_json(calls, self._errors, problems, session.exitstatus)
            self._write(self._json, text)
        if os.environ.get("GITHUB_ACTIONS") == "true":
            self._lines += session_report.annotations(calls, problems, self._config.rootpath)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        verbose = self._config.get_verbosity() > 0
        with_total = verbose or configuration.setting(self._config, "all")
        calls = [self._calls[test] for test in sorted(self._calls)]
        if lines := [*summary.lines_of(calls, verbose, with_total), *self._lines]:
            terminalreporter.section("hocket")
        for line in lines:
            terminalreporter.line(printable(line))

    def _mended(self, calls: list[pytest.TestReport]) -> list[str]:
        """The baseline's tests that are gone, or fail on no schedule. Sampling cannot show that."""
        if any(self._config.getoption(f"hocket_{it}") is not None for it in _NARROWING):
            return self._unused[1]
        whole = [it for it in calls if it.passed and summary.told(it, summary.EVERY_SCHEDULE)]
        clean = [it.nodeid for it in whole if not summary.told(it, summary.KNOWN)]
        return [*self._unused[1], *(it for it in clean if it in self._known)]

    def _accept(self, calls: list[pytest.TestReport]) -> None:
        assert self._baseline is not None
        before = {entry for entries in self._known.values() for entry in entries}
        for test in self._mended(calls):
            del self._known[test]
        self._unused[1] = []
        entries = {entry for entries in self._known.values() for entry in entries}
        for call in calls:
            entries |= {
                Entry(call.nodeid, *json.loads(it)) for it in summary.told(call, summary.KNOWN)
            }
        self._write(self._baseline, baseline.text_of(entries))
        self._lines.append(
            f"The baseline has {count(len(entries), 'failure')}: {len(entries - before):,} added, "
            f"{len(before - entries):,} removed."
        )
        self._lines += [f"  Removed {it.test}: {it.failure}" for it in sorted(before - entries)]

    def _problems(self, calls: list[pytest.TestReport]) -> Iterator[tuple[str, str]]:
        for kind, name, what in (
            ("unexplored", summary.UNEXPLORED, "ran only as usual"),
            ("barely", summary.BARELY, f"got under {summary.ENOUGH_RUNS} runs"),
            ("unreached", summary.UNREACHED, "never reached a `sometimes`"),
        ):
            if tests := [it.nodeid for it in calls if summary.told(it, name)]:
                yield kind, f"{count(len(tests), 'test')} {what}, such as {tests[0]}."
        unused = [f"the exemption {it} matches no test" for it in self._unused[0]]
        unused += [f"the baseline's {it} is gone or mended" for it in self._mended(calls)]
        if unused:
            yield "unused", f"{'; '.join(unused)}."

    def _write(self, path: Path, text: str) -> None:
        from hocket._data.trace import write_whole

        try:
            write_whole(path.resolve(), text.encode())
        except OSError as error:
            pytest.exit(f"{path} cannot be written: {error.strerror}.", pytest.ExitCode.USAGE_ERROR)


def gate_of(config: pytest.Config) -> Gate:
    gate = config.pluginmanager.get_plugin(NAME)
    assert isinstance(gate, Gate)
    return gate
