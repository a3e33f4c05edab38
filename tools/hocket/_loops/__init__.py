"""The event loops that Hocket can run. Each is a package here, whose `LOOP` is a `Loop`."""

from functools import cache
from importlib import import_module

from hocket._engine import Loop


@cache
def event_loop(name: str = "trio") -> type[Loop]:
    """It is loaded by name, so that nothing else imports it."""
    loop: type[Loop] = import_module(f"{__name__}.{name}").LOOP
    return loop
