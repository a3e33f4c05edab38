import gc
import os
import signal

import pytest

from hocket._search import plain_check
from tests.pages import BROWSERS, launched


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.pop("GITHUB_ACTIONS", None)  # The sessions that tests start would annotate.


def pytest_collection_modifyitems(items):
    """The pages hold the longest tests. Run last, they would leave the other cores idle."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


def pytest_collection_finish():
    """After a fork, a collection would fault in every page of this large process again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launched(request.param) as running:
        yield running


@pytest.fixture
def plain_runs():
    """Asks for them. Most tests are of the model alone, and would only wait for them."""


def pytest_runtest_setup(item, seconds=plain_check._SECONDS_FOR_A_PROOF):
    plain_check._SECONDS_FOR_A_PROOF = seconds if "plain_runs" in item.fixturenames else 0
