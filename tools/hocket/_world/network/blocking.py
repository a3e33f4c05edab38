"""How a blocking call waits."""

from collections.abc import Callable

from hocket._core import active


def switch() -> None:
    """Only one thread runs, so control cannot change hands here."""


def wait_until(condition: Callable[[], object], timeout: float | None, what: str) -> bool:
    assert active.run is not None
    active.run.refuse(f"a blocking call on a socket waits for {what}")
