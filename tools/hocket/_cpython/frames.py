"""The variables and the value stack of a running frame, where the interpreter keeps them.

`f_locals` will not do. It hides the cells, which alone tell whether two tasks share a variable, and
before Python 3.13 it leaves a copy behind that keeps every value alive.
"""

import _ctypes
import ctypes
import sys
from collections.abc import Iterator
from functools import cache
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import Any

from hocket._cpython.structs import WORDS

_WORD = ctypes.sizeof(ctypes.c_void_p)
_DATA = object.__basicsize__ + _WORD  # A frame object begins with its caller, and then its data.
_HAS_A_COPY = _DATA + 2 * _WORD + 6  # After its tracer, its line and two other flags.
_TAG = 0b11  # From Python 3.14, these bits of a reference say who owns it.
getframe, innermost_frames = sys._getframe, sys._current_frames
_object_at = vars(_ctypes)["PyObj_FromPtr"]
_word_at = ctypes.c_size_t.from_address


@cache
def _first_slot() -> int:
    """Found by experiment, within a generator's own memory. Zero if the layout is another."""

    def probe(first: object, second: object) -> Iterator[None]:
        yield

    marks = [object(), object()]
    generator: Any = probe(*marks)
    data = _word_at(id(generator.gi_frame) + _DATA).value
    end = id(generator) + generator.__sizeof__()
    if not id(generator) < data < end:
        return 0
    words = [_word_at(address).value & ~_TAG for address in range(data, end, _WORD)]
    wanted = list(map(id, marks))
    return next((_WORD * n for n in range(len(words)) if words[n : n + 2] == wanted), 0)


def knows_frames() -> bool:
    mark = object()
    return bool(_first_slot()) and slot(getframe(), 0) is mark


def variables_in(frame: FrameType) -> dict[str, Any]:
    variables = dict(names := frame.f_locals)
    if type(names) is dict and frame.f_code.co_flags & CO_OPTIMIZED:
        names.clear()
    return variables


def forget_copied_variables(frame: FrameType) -> None:
    """Before Python 3.13, a trace function writes back any copy that `f_locals` has made."""
    if sys.version_info < (3, 13):
        ctypes.c_char.from_address(id(frame) + _HAS_A_COPY).value = b"\0"


def slot(frame: FrameType, index: int, unbound: object = None) -> Any:
    """A local's value or its cell; after those, a value on the stack. The frame must be running."""
    word = _reference(frame, index).value & ~_TAG
    return _object_at(word) if word else unbound


def slots_of(frame: FrameType, count: int) -> Any:
    """A window on the first so many, for `values_in`. It lasts while the frame runs."""
    first = _word_at(id(frame) + _DATA).value + _first_slot()
    return (ctypes.c_size_t * count).from_address(first)


def values_in(slots: Any, wanted: slice) -> list[Any]:
    """Without those that are empty, or hold a number of the interpreter's own."""
    return [_object_at(it & ~_TAG) for it in slots[wanted] if it > _TAG and it & _TAG != _TAG]


def are_bound(frame: FrameType, count: int) -> Iterator[bool]:
    """For each of the first so many locals, of a frame that is running or suspended."""
    first = (WORDS[(id(frame) + _DATA) // _WORD] + _first_slot()) // _WORD
    return map(_TAG.__lt__, WORDS[first : first + count])


def set_slot(frame: FrameType, index: int, value: object) -> None:
    """The slot must hold an object."""
    reference = _reference(frame, index)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    old, reference.value = reference.value, id(value)
    if not old & _TAG:
        ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(old))


def _reference(frame: FrameType, index: int) -> ctypes.c_size_t:
    return _word_at(_word_at(id(frame) + _DATA).value + _first_slot() + _WORD * index)
