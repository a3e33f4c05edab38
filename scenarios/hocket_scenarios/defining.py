"""Short ways to define a scenario and a flaw, and to refuse a bad parameter."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

import hocket
from hocket import Refused
from hocket_actors import DESIGN, Design
from hocket_scenarios.combining import build_design

Program = Callable[..., Awaitable[object]]


def scenario(
    name: str,
    summary: str,
    *,
    flaws: Sequence[hocket.Flaw] = (),
    isolated: bool = False,
) -> Callable[[Program], hocket.Scenario]:
    """Decorates `async def program(design, *, parameter=default, ...)`."""
    return lambda program: hocket.Scenario(
        name, summary, program, flaws, isolated=isolated, build=build_design
    )


def flaw(name: str, summary: str, *, urls: Sequence[str] = (), **steps: Any) -> hocket.Flaw:
    """The default design with some of the fields of `Design` replaced."""
    fields = attrs.fields_dict(Design)
    for step in steps:
        if step not in fields:
            raise Refused(f"The flaw {name}: a Design has no {step!r}. It has {', '.join(fields)}.")
    return hocket.Flaw(name, summary, attrs.evolve(DESIGN, **steps), urls)


def require(least: int, most: int = 20, /, **parameters: int) -> None:
    """A parameter out of range is the user's mistake, so it must not look like a failure."""
    for name, value in parameters.items():
        if not least <= value <= most:
            raise Refused(f"{name} must be from {least} to {most}, not {value}.")
