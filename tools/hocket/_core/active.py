"""The run in progress on this thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hocket._core.strand import Strand

if TYPE_CHECKING:
    from hocket._core.run import Run


class _Active(threading.local):
    run: "Run | None" = None
    thread: Strand | None = None  # None on Trio's own thread.
    importing = False  # Whether a target's module is being imported.


active = _Active()


@contextmanager
def uncontrolled() -> Iterator[None]:
    """Lets this thread use the real locks and clocks for a moment."""
    run, active.run = active.run, None
    try:
        yield
    finally:
        active.run = run
