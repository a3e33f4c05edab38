"""Turns a program's values into short text that is safe to print and equal between runs."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from unicodedata import east_asian_width

from hocket._data.excerpts import excerpt

_ADDRESS = re.compile(r"(?:, using buffer)? at 0x[0-9a-fA-F]+")


def printable(text: str) -> str:
    """Spells out control characters, so that no value can drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_wide(char: str) -> bool:
    """Whether it takes two columns, as in Japanese."""
    return east_asian_width(char) in "WF"


def columns(text: str) -> int:
    return len(text) if text.isascii() else len(text) + sum(map(is_wide, text))


def padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def render(value: object, form: Callable[[object], str] = repr) -> str:
    """The value's whole `repr`, without memory addresses. Never raises."""
    try:
        text = form(value)
    except Exception as error:
        return f"<{type(value).__name__} whose {form.__name__} raised {type(error).__name__}>"
    return _ADDRESS.sub("", text) if " at 0x" in text else text


def describe(value: object, limit: int = 300, form: Callable[[object], str] = repr) -> str:
    """The beginning of what `render` gives, however large the value is."""
    length = 3 * limit  # Addresses have yet to be taken out.

    def beginning(value: object) -> str:
        if form is repr or (form is str and type(value).__str__ is object.__str__):
            return excerpt(value, length)
        return form(value)[:length]

    beginning.__name__ = form.__name__
    return printable(shorten(render(value, beginning), limit))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    names = list(known)
    message = f"There is no {kind} {describe(name)}."
    if nearest := get_close_matches(name, names, n=1):
        return f"{message} Did you mean {nearest[0]!r}?"
    return f"{message} Choose from: {shorten(', '.join(names), 400)}." if names else message


def duration(seconds: float) -> str:
    return f"{1_000 * seconds:.4g} ms" if seconds < 0.1 else f"{seconds:.6g} s"
