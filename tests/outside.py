"""For tests that must carry something out of a run, or from one run to the next."""

import itertools

from hocket._boundary import Service


def outside(function):
    """Wherever it is called, it runs in the test's own process. Keep it for the whole search."""
    return Service(function)


def counter():
    return outside(itertools.count().__next__)
