import textwrap

import pytest

HEADER = """
import pytest, trio, hocket
from trio.lowlevel import checkpoint

async def count_up(tasks, slow_path=False):
    total, lock = 0, trio.Lock()

    async def add():
        nonlocal total
        async with (lock if slow_path else trio.Lock()):
            seen = total
            await checkpoint()
            total = seen + 1

    async with trio.open_nursery() as nursery:
        for _ in range(tasks):
            nursery.start_soon(add)
    return total

"""


class Project:
    """A user's project with one test file."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path

    def write(self, tests):
        (self.path / "test_it.py").write_text(HEADER + textwrap.dedent(tests))

    def run(self, *arguments):
        return self.pytester.runpytest("--hocket-seed=1", "-p", "no:cacheprovider", *arguments)

    def traces(self):
        return sorted(self.path.glob(".hocket/tests/*/*.json"))


@pytest.fixture
def project(pytester, monkeypatch):
    # Loaded here, or pytester would unload them after each inner session and load them again.
    import anyio._backends._asyncio
    import anyio._backends._trio  # noqa: F401

    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:asyncio -p no:detangle")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("CI", raising=False)  # There pytest prints each failure twice.
    return Project(pytester)
