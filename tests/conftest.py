import pytest

from tests.pages import chromium


def pytest_collection_modifyitems(items):
    """The pages hold the longest tests. Run last, they would leave the other cores idle."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
