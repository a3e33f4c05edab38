"""Looking at a program's state in the middle of a run must leave no mark on that run."""

from collections.abc import Iterator
from contextlib import contextmanager

from hocket._core import active


@contextmanager
def apart_from_the_run() -> Iterator[None]:
    """The world takes no lock, draw or file inside this block for the program's."""
    run, active.run = active.run, None
    try:
        yield
    finally:
        active.run = run
