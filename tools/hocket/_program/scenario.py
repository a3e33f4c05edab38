"""A program with parameters, flawed variants and a list of what must sometimes happen."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Sequence

import attrs

Parameter = bool | int | float | str


@attrs.frozen
class Flaw:
    """A plausible wrong design. The scenario's program receives `change` and applies it."""

    name: str
    summary: str
    change: object
    urls: Sequence[str] = ()


@attrs.frozen
class Scenario:
    """A named program, called as `await program(change, **parameters)`.

    `change` is that of the chosen flaw, or None. The parameters are the program's keyword-only
    arguments with their defaults. `isolated` promises that tasks affect each other only through
    Trio's primitives and what they declare with `reads` and `writes`.

    With `build`, the program gets `build(*changes)` instead, so that several flaws can be applied
    at once. Its keyword arguments are parameters too.
    """

    name: str
    summary: str
    program: Callable[..., Awaitable[object]]
    flaws: Sequence[Flaw] = ()
    sometimes: Sequence[str] = ()
    isolated: bool = False
    build: Callable[..., object] | None = None

    @property
    def parameters(self) -> dict[str, Parameter]:
        """What `--set` can change, with its defaults."""
        own = defaults(self.program)
        return own | (defaults(self.build) if self.build else {}) | own


def defaults(program: Callable[..., object]) -> dict[str, Parameter]:
    return {
        name: parameter.default
        for name, parameter in signature(program).parameters.items()
        if isinstance(parameter.default, Parameter)
    }


def signature(function: Callable[..., object]) -> inspect.Signature:
    """From Python 3.14, annotations may name what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)
