"""Scripts: what each agent's model does next, in words that Codex and Hocket can both play.

A script is written `capacity=1: root spawn a m1; a finish m2; . loaded`. Each step names who acts,
a verb, and a target or a text or both. The actor `.` is the user, who looks or kills the process.
Two calls joined by `||` are released together. Texts are `m` and a number, so that they can be
found in a model's request.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

import attrs

from hocket_actors import Config

USER = "."

OK, NOTHING, IDLE = "ok", "-", "idle"
"""A call worked; its answer was empty or never came; the agent had no turn to make it in."""

Refusal = Literal["limit", "unknown", "taken", "invalid", "died", "busy"]


@attrs.frozen
class Call:
    actor: str
    verb: str
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join((self.actor, self.verb, *self.arguments))


Step = tuple[Call, ...]


@attrs.frozen
class Script:
    options: tuple[tuple[str, str], ...]
    """Fields of `Config`."""
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str) -> "Script":
        options, _, steps = text.rpartition(":")
        pairs = (option.partition("=")[::2] for option in options.split())
        return cls(tuple(pairs), tuple(map(parse_step, steps.split(";"))))

    @property
    def config(self) -> Config:
        numbers = {key: int(value) for key, value in self.options if key != "version"}
        return Config(version=dict(self.options).get("version", "v2"), **numbers)  # type: ignore[arg-type]

    def __str__(self) -> str:
        options = " ".join(map("=".join, self.options))
        return f"{options}: {'; '.join(map(show_step, self.steps))}".removeprefix(": ")


def parse_step(text: str) -> Step:
    calls = (call.split() for call in text.split("||"))
    return tuple(Call(actor, verb, tuple(arguments)) for actor, verb, *arguments in calls)


def show_step(step: Step) -> str:
    return " || ".join(map(str, step))


def path_of(name: str) -> str:
    return "/root" if name == "root" else f"/root/{name}"


def name_of(path: str) -> str:
    return path.removeprefix("/root/").removeprefix("/")


def refused(why: Refusal) -> str:
    return f"refused({why})"


def status(state: str, text: str | None) -> str:
    return f"{state}({text})" if text else state


def words(found: Iterable[str]) -> str:
    return " ".join(found) or NOTHING


def listing(statuses: Mapping[str, str]) -> str:
    return words(f"{name}={shown}" for name, shown in sorted(statuses.items()))


def edges(found: Iterable[tuple[str, str, str]]) -> str:
    return words(sorted(f"{parent}>{child}={state}" for parent, child, state in found))
