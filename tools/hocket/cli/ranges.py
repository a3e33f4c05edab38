"""Lists and ranges as they are typed: `a,b`, `1..8`, `0..1:0.25` and `1..64x2`."""

import csv
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from hocket._data.errors import Refused
from hocket._data.text import describe

_NUMBER = r"[0-9]{1,30}(?:\.[0-9]{1,30})?"
_RANGE = re.compile(rf"(-?{_NUMBER})\.\.(-?{_NUMBER})(?:([:x])({_NUMBER}))?")


def listed(options: Iterable[str]) -> Iterator[str]:
    """A value that holds a comma goes in double quotes."""
    for text in options:
        try:
            yield from next(csv.reader([text], skipinitialspace=True, strict=True)) or [""]
        except csv.Error:
            raise Refused(f"{describe(text)} is not a list of values, such as a,b,c.") from None


def expanded(options: Iterable[str]) -> Iterator[str]:
    """Lazily, since a range may be absurdly long."""
    for text in listed(options):
        if not (found := _RANGE.fullmatch(text.strip())):
            yield text
            continue
        value, last, step = Decimal(found[1]), Decimal(found[2]), Decimal(found[4] or 1)
        multiplies = found[3] == "x"
        if value > last or (value <= 0 or step <= 1 if multiplies else step == 0):
            raise Refused(f"The range {text} does not rise from its first value to its last.")
        while value <= last:
            yield f"{value.normalize():f}"
            value = value * step if multiplies else value + step
