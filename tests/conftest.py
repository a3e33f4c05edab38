import signal

import pytest

from tests.pages import chromium


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The pages hold the longest tests. Run last, they would leave the other cores idle."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def plain_runs():
    """Asks for them. Most tests are of the model alone, and would only wait for them."""


@pytest.fixture(autouse=True)
def _no_plain_runs(request, monkeypatch):
    if "plain_runs" not in request.fixturenames:
        monkeypatch.setattr("hocket._search.plain_check._SECONDS_FOR_A_PROOF", 0)
