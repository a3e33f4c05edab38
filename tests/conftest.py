def pytest_collection_modifyitems(items):
    """The pages hold the longest tests. Run last, they would leave the other cores idle."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")
