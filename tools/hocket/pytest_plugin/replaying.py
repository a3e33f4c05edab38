"""`pytest --hocket-replay TRACE`: finds the trace's test, and deselects the rest."""

from pathlib import Path

import pytest

from hocket._data import trace as traces
from hocket._data.errors import Refused
from hocket._data.text import printable


class Replaying:
    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        self.path = here / config.getoption("hocket_replay")
        if others := [name for name in config.args if name.endswith(".json")]:
            raise pytest.UsageError(f"--hocket-replay takes one trace, but {others[0]} is another.")
        try:
            self.trace = traces.read(self.path)
        except Refused as refusal:
            raise pytest.UsageError(str(refusal)) from None
        if "node" not in self.trace.test:
            raise pytest.UsageError(f"{self.path} is not of a test. Use: hocket replay TRACE")
        file, _, self._name = self.trace.test["node"].partition("::")
        # pytest may have taken the trace for a test path, and so chosen another rootdir.
        places = [Path(root, file) for root in (config.rootpath, here, *here.parents)]
        found = next((place for place in places if place.is_file()), None)
        if found is None:
            raise self._missing()
        config.args[:] = [str(found)]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        others = [item for item in items if item.nodeid.partition("::")[2] != self._name]
        if len(others) == len(items) and not session.testsfailed:
            raise self._missing()
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if item.nodeid.partition("::")[2] == self._name]

    def _missing(self) -> pytest.UsageError:
        node = printable(self.trace.test["node"])
        return pytest.UsageError(f"The trace is of {node}, and no such test was found.")
