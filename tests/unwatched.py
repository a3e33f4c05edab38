"""For tests that must carry something out of a run, or from one run to the next."""

import pytest

_KEY = pytest.StashKey()


def unwatched(value):
    """Returns a function that gives `value`. Hocket undoes nothing that pytest's objects hold."""
    stash = pytest.Stash()
    stash[_KEY] = value
    return lambda: stash[_KEY]
