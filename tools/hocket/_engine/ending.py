"""How a run ended."""

import hashlib
import re
from abc import ABC
from collections.abc import Iterable
from typing import Literal

import attrs

from hocket._data.story import Line
from hocket._data.text import printable, render, shorten
from hocket._engine.places import Frames, leaves, raising_line, user_line

FailureKind = Literal["exception", "invariant", "deadlock", "livelock"]

OUTCOME_LIMIT = 10_000
MESSAGE_LIMIT = 2_000


class Cancellation(ABC):  # noqa: B024
    """Each event loop registers the exception by which it cancels a task."""


@attrs.define
class Ending:
    kind: FailureKind | Literal["returned", "abandoned"]
    message: str = ""  # For a run that returned, the value's repr.
    name: str = ""  # The invariant, or the exception's type.
    where: str = ""
    error: BaseException | None = None
    line: Line | None = None
    loop_from: int | None = None  # For a proof's livelock, the steps before its loop.

    @property
    def failed(self) -> bool:
        return self.kind not in ("returned", "abandoned")

    @property
    def signature(self) -> str:
        """Equal for failures that count as the same one."""
        return f"{self.kind} {self.name} {self.where}".strip()

    @classmethod
    def returned(cls, value: object) -> "Ending":
        text = render(value)
        if len(text) > OUTCOME_LIMIT:
            # The digest keeps long outcomes that begin alike apart.
            digest = hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
            text = f"{text[:OUTCOME_LIMIT]}… {digest}"
        return cls("returned", text)

    @classmethod
    def raised(cls, error: BaseException) -> "Ending":
        cause = first_cause(error)
        line = raising_line(cause)
        where = line.short if line else ""
        return cls("exception", error_text(cause), type(cause).__name__, where, error)

    @classmethod
    def deadlock(cls, stacks: Iterable[Frames], pinned: bool, loop: str) -> "Ending":
        where = " ".join(sorted({line.short for line in map(user_line, stacks) if line}))
        who = "every task is blocked"
        if not loop:
            who = "every thread is blocked"
        elif pinned:
            who = f"a task blocks {loop}'s thread, no other can go on"
        return cls("deadlock", f"{who}, and no timer is set", where=where)

    @classmethod
    def livelock(cls, steps: int) -> "Ending":
        return cls(
            "livelock",
            f"the program had not finished after {steps:,} fairly scheduled steps (--max-steps), "
            "and keeps returning to the same state",
        )

    @classmethod
    def loop(cls, prefix: int, steps: int) -> "Ending":
        return cls(
            "livelock",
            f"steps {prefix + 1:,} to {steps:,} return to the state after step {prefix:,}, and "
            "every task that is ready takes one of them, so they can repeat for ever",
            loop_from=prefix,
        )

    def owing(self, names: Iterable[str]) -> "Ending":
        """For a livelock, with the properties that never come true in it."""
        owed = " or ".join(dict.fromkeys(map(repr, names)))
        return (
            attrs.evolve(self, message=f"{self.message}, and {printable(owed)} never comes true")
            if owed
            else self
        )

    @classmethod
    def broken(cls, name: str, detail: str) -> "Ending":
        message = render(f"{name}: {detail}" if detail else name, str)
        return cls("invariant", printable(shorten(message, MESSAGE_LIMIT)), printable(name))


def causes(error: BaseException) -> list[BaseException]:
    """The exceptions of a group that are more than an echo of the cancellation that one caused."""
    return [leaf for leaf in leaves(error) if not isinstance(leaf, Cancellation)]


def first_cause(error: BaseException) -> BaseException:
    return next(iter(causes(error)), error)


def only_cancelled(error: BaseException) -> bool:
    return all(isinstance(leaf, Cancellation) for leaf in leaves(error))


def error_text(error: BaseException) -> str:
    text = render(error, str)
    if isinstance(error, AssertionError):  # pytest adds lines, which its own report shows.
        text = re.sub(r"(?ms)^(assert [^\n]*)\n .*", r"\1", text).replace("\nassert ", "; assert ")
    text = printable(shorten(text, MESSAGE_LIMIT))
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
