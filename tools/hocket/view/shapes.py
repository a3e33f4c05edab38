"""The two things that a drawing is made of: outlines and lines of text."""

from textwrap import wrap
from typing import NamedTuple

from hocket._data.text import printable, shorten

# Text is monospaced, so its width is known without a browser. These match diagram.css.
CHARACTER = 8.45
LINE = 19


class Path(NamedTuple):
    style: str
    outline: str


class Text(NamedTuple):
    style: str
    x: int
    y: int
    text: str


Shape = Path | Text


def fitted(text: str, length: int) -> str:
    return shorten(printable(text[: length + 1]), length)


def wrapped(text: str, length: int, most_lines: int) -> list[str]:
    text = fitted(text, length * most_lines + 1)
    return wrap(text, length, max_lines=most_lines, placeholder="…", break_on_hyphens=False) or [""]


def width_of(text: str) -> int:
    return round(len(text) * CHARACTER)


def box(style: str, x: int, y: int, width: int, height: int) -> Path:
    return Path(style, f"M{x} {y}h{width}v{height}h{-width}z")


def cross(style: str, x: int, y: int, size: int = 7) -> Path:
    side = 2 * size
    return Path(style, f"M{x - size} {y - size}l{side} {side}m0 {-side}l{-side} {side}")
