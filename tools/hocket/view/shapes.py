"""The two things that a drawing is made of: outlines and lines of text."""

from textwrap import wrap
from typing import NamedTuple

from hocket._data.text import columns, is_wide, printable, shorten

# Text is monospaced, so its width is known without a browser. These match diagram.css.
CHARACTER = 8.45
LINE = 19
_SECOND_HALF = "\0"  # Of a wide character, while text is measured. No printable text has it.


class Path(NamedTuple):
    style: str
    outline: str


class Text(NamedTuple):
    style: str
    x: int
    y: int
    text: str
    whole: str = ""  # All of it, if `text` was clipped.
    subject: str = ""  # What a click on it follows: "lane PATH" or "message NUMBER".


Figure = Path | Text


def fitted(text: str, length: int) -> str:
    """No wider than `length` Latin letters."""
    return _narrowed(shorten(_widened(printable(text[: length + 1])), length))


def wrapped(text: str, length: int, most_lines: int) -> list[str]:
    text = _widened(fitted(text, length * most_lines + 1))
    lines = wrap(text, length, max_lines=most_lines, placeholder="…", break_on_hyphens=False)
    return [_narrowed(line) for line in lines] or [""]


def whole(text: str, *shown: str) -> str:
    """The text, if the lines that are shown leave some of it out."""
    return fitted(text, 600) if any("…" in line for line in shown) else ""


def _widened(text: str) -> str:
    if text.isascii():
        return text
    return "".join(char + _SECOND_HALF * is_wide(char) for char in text)


def _narrowed(text: str) -> str:
    return text.replace(_SECOND_HALF, "")


def width_of(text: str) -> int:
    return round(columns(text) * CHARACTER)


def box(style: str, x: int, y: int, width: int, height: int) -> Path:
    return Path(style, f"M{x} {y}h{width}v{height}h{-width}z")


def cross(style: str, x: int, y: int, size: int = 7) -> Path:
    side = 2 * size
    return Path(style, f"M{x - size} {y - size}l{side} {side}m0 {-side}l{-side} {side}")
