"""Builds the design that `--flaw` and `--set runtime=` ask for."""

import inspect
from typing import Any

import attrs

from hocket import Refused
from hocket_actors import DESIGN, DESIGNS, Design


def build_design(*flawed: Design, runtime: str = "hocket") -> Design | None:
    """The runtime's design, with what each flaw changes. None stands for the default."""
    if runtime not in DESIGNS:
        raise Refused(f"There is no runtime {runtime!r}. The runtimes are {', '.join(DESIGNS)}.")
    base = DESIGNS[runtime]
    if base is DESIGN and len(flawed) < 2:
        return flawed[0] if flawed else None
    changes: dict[str, Any] = {}
    for name in attrs.fields_dict(Design):
        default, released = getattr(DESIGN, name), getattr(base, name)
        parts = [getattr(one, name) for one in flawed]
        parts = [part for part in dict.fromkeys(parts) if part not in (default, released)]
        for part in parts:
            # Otherwise the flaw would undo a part of Codex, or change a method that it never calls.
            if released is not default and not _extends(part, released):
                raise Refused(f"{runtime} does not use Hocket's `{name}`, which the flaw replaces.")
        if parts:
            changes[name] = _merged(name, parts)
    return attrs.evolve(base, **changes)


def _extends(part: object, other: object) -> bool:
    return isinstance(part, type) and isinstance(other, type) and issubclass(part, other)


def _merged(name: str, parts: list[Any]) -> object:
    parts = [one for one in parts if not any(it is not one and _extends(it, one) for it in parts)]
    if len(parts) == 1:
        return parts[0]
    if not all(isinstance(part, type) for part in parts):
        raise Refused(f"These flaws cannot be combined: more than one replaces `{name}`.")
    # A method that does not call `super()` hides those behind it, so it has to come last.
    parts.sort(key=lambda part: sum(not _passes_on(it) for it in _own(part, parts).values()))
    for position, part in enumerate(parts):
        behind = [member for other in parts[position + 1 :] for member in _own(other, parts)]
        for member, value in _own(part, parts).items():
            if member in behind and not _passes_on(value):
                raise Refused(
                    f"These flaws cannot be combined: more than one replaces `{name}.{member}`."
                )
    return type("And".join(part.__name__ for part in parts), tuple(parts), {"__module__": __name__})


def _own(part: type, parts: list[type]) -> dict[str, object]:
    """What it defines beyond the ancestors that all the parts share."""
    return {
        member: value
        for ancestor in reversed(part.__mro__)
        if not all(issubclass(other, ancestor) for other in parts)
        for member, value in vars(ancestor).items()
        if inspect.isfunction(value) or not member.startswith("__")
    }


def _passes_on(member: object) -> bool:
    return inspect.isfunction(member) and {"super", member.__name__} <= {*member.__code__.co_names}
