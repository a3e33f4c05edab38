"""The beginning of a value's `repr`, at a cost that does not depend on the value's size.

`reprlib` gives another text than `repr`, and builds the whole one for bytes and dataclasses. This
follows the forms that Python and attrs generate. A hand-written `__repr__` is called as it is.
"""

import dataclasses
from array import array
from collections import Counter, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import islice
from types import SimpleNamespace
from typing import Any

import attrs

_MOST_DEPTH = 50
_TEXTS: tuple[Any, ...] = (str.__repr__, bytes.__repr__, bytearray.__repr__, array.__repr__)
_BRACKETS: dict[object, str] = {list.__repr__: "[]", tuple.__repr__: "()", dict.__repr__: "{}"}
# AnyIO's would show every item and waiter, where Trio's channels say only what they are.
_STREAMS = {
    "MemoryObjectSendStream": "<send stream>",
    "MemoryObjectReceiveStream": "<receive stream>",
}

# What comes before a part, the part, and what shows it if `repr` does not.
_Part = tuple[str, object, Callable[[Any], str] | None]


class _Enough(Exception):
    pass


def excerpt(value: object, length: int) -> str:
    """All of `repr(value)`, or else more than `length` characters of it."""
    writer = _Writer(length)
    try:
        writer.value(value)
    except _Enough:
        writer.pieces.append("…")
    return "".join(writer.pieces)


class _Writer:
    def __init__(self, length: int) -> None:
        self.pieces: list[str] = []
        self._length = self._room = length
        self._open: list[int] = []

    def value(self, value: Any) -> None:
        form: Any = type(value).__repr__
        if stream := _STREAMS.get(type(value).__qualname__):
            self._write(stream)
        elif form in _TEXTS:
            base = form.__objclass__
            if base.__len__(value) > self._length:
                value = base.__getitem__(value, slice(self._length + 1))
            self._write(repr(value))
        elif form in (UserList.__repr__, UserDict.__repr__):
            self.value(value.data)
        elif shape := self._shape(value, form):
            self._compound(value, *shape)
        else:
            self._write(repr(value))

    def _write(self, text: str) -> None:
        self.pieces.append(text[: self._length + 1])
        self._room -= len(text)
        if self._room < 0:
            raise _Enough

    def _compound(self, value: object, opening: str, parts: Iterable[_Part], closing: str) -> None:
        if id(value) in self._open:
            self._write(f"{opening}...{closing[-1]}" if len(opening) == 1 else "...")
            return
        if len(self._open) == _MOST_DEPTH:
            raise _Enough
        self._open.append(id(value))
        self._write(opening)
        for lead, part, form in parts:
            self._write(lead)
            if form is None:
                self.value(part)
            else:
                self._write(form(part))
        self._write(closing)
        self._open.pop()

    def _shape(self, value: Any, form: Any) -> tuple[str, Iterable[_Part], str] | None:
        kind, name = type(value), type(value).__name__
        if brackets := _BRACKETS.get(form):
            base = form.__objclass__
            parts = _pairs(dict.items(value)) if base is dict else _items(base.__iter__(value))
            single = base is tuple and len(value) == 1
            return brackets[0], parts, ",)" if single else brackets[1]
        if form in (set.__repr__, frozenset.__repr__) and value:
            opening, closing = ("{", "}") if kind is set else (f"{name}({{", "})")
            if len(value) > self._length:  # Putting it in order would cost as much as showing it.
                return opening, [("", len(value), "{:,} items".format)], closing
            return opening, _items(value), closing
        if form is deque.__repr__:
            limit = "" if value.maxlen is None else f", maxlen={value.maxlen}"
            return f"{name}([", _items(value), f"]{limit})"
        if form is defaultdict.__repr__:
            return f"{name}({value.default_factory!r}, {{", _pairs(value.items()), "})"
        if form in (OrderedDict.__repr__, Counter.__repr__) and value:
            return f"{name}({{", _pairs(islice(value.items(), self._length)), "})"
        if form is SimpleNamespace.__repr__:
            name = "namespace" if kind is SimpleNamespace else name
            return f"{name}(", _fields((key, it, None) for key, it in vars(value).items()), ")"
        if form is BaseException.__repr__:
            return f"{name}(", _items(value.args), ")"
        return _generated_shape(value, form)


def _generated_shape(value: Any, form: Any) -> tuple[str, Iterable[_Part], str] | None:
    code = getattr(getattr(form, "__wrapped__", form), "__code__", None)
    if code is None:
        return None
    kind = type(value)
    maker: Any = next((base for base in kind.__mro__ if vars(base).get("__repr__") is form), kind)
    fields: Iterable[_Part]
    if code.co_qualname.startswith("namedtuple."):
        name = kind.__name__
        fields = ((key, it, None) for key, it in zip(maker._fields, value, strict=True))
    elif code.co_qualname.startswith("__create_fn__.") and dataclasses.is_dataclass(maker):
        name = kind.__qualname__
        fields = (
            (f.name, getattr(value, f.name), None) for f in dataclasses.fields(maker) if f.repr
        )
    elif code.co_filename.startswith("<attrs generated") and attrs.has(maker):
        name = kind.__qualname__.rsplit(">.", 1)[-1]
        fields = (
            (f.name, getattr(value, f.name, attrs.NOTHING), None if f.repr is True else f.repr)
            for f in attrs.fields(maker)
            if f.repr is not False
        )
    else:
        return None
    return f"{name}(", _fields(fields), ")"


def _items(items: Iterable[object]) -> Iterable[_Part]:
    return ((", " if index else "", item, None) for index, item in enumerate(items))


def _pairs(pairs: Iterable[tuple[object, object]]) -> Iterable[_Part]:
    for index, (key, item) in enumerate(pairs):
        yield ", " if index else "", key, None
        yield ": ", item, None


def _fields(fields: Iterable[_Part]) -> Iterable[_Part]:
    for index, (name, value, form) in enumerate(fields):
        yield f"{', ' if index else ''}{name}=", value, form
