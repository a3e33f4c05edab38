"""Takes over functions and types that are written in C.

A patch on a module misses every name that was bound before it, as by `from time import monotonic`.
So the function object itself is changed, through the layout that CPython has kept since 3.9.
"""

import ctypes
import gc
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_ssize_t, c_ulong, c_void_p, py_object
from functools import cache
from types import BuiltinFunctionType, GeneratorType, ModuleType
from typing import Any

_HEADER, _POINTER = object.__basicsize__, ctypes.sizeof(c_void_p)
_TP_FLAGS, _TP_VECTORCALL = _HEADER + 19 * _POINTER, _HEADER + 48 * _POINTER
IMMUTABLE_TYPE = 1 << 8
_METH_NOARGS, _METH_FASTCALL_KEYWORDS = 0x4, 0x82
_HEAP_TYPE = 1 << 9
_GET_BUFFER, _FINALIZE = 1, 80  # The numbers of slots.

Undo = Callable[[], None]


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("call", c_void_p), ("flags", c_int), ("doc", c_char_p))


class _Builtin(ctypes.Structure):
    _fields_ = tuple(
        (name, c_void_p) for name in ("definition", "self", "module", "weak", "vectorcall")
    )


_KEPT_FROM, _KEPT_TO = _Builtin.module.offset, _Builtin.vectorcall.offset  # Python's to change.


def _fields(function: object) -> _Builtin:
    return _Builtin.from_address(id(function) + _HEADER)


def _address(function: Any) -> int | None:
    return ctypes.cast(function, c_void_p).value


_slot = ctypes.PYFUNCTYPE(c_void_p, py_object, c_int)(("PyType_GetSlot", ctypes.pythonapi))
_new_builtin = ctypes.PYFUNCTYPE(py_object, c_void_p, c_void_p, c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def knows_functions() -> bool:
    """Follows no pointer before those around it have been found in their places."""
    function: Any = print
    if type(function).__basicsize__ != _HEADER + ctypes.sizeof(_Builtin):
        return False
    fields = _fields(function)
    if (fields.self, fields.module) != (id(function.__self__), id(function.__module__)):
        return False
    definition = _MethodDef.from_address(fields.definition)
    return bool(definition.flags == _METH_FASTCALL_KEYWORDS and definition.name == b"print")


def knows_types() -> bool:
    """A type's shortcut for calls comes just after its finalizer."""
    flags = [
        c_ulong.from_address(id(it) + _TP_FLAGS).value == it.__flags__ for it in (list, _Builtin)
    ]
    finalizer = c_void_p.from_address(id(GeneratorType) + _TP_VECTORCALL - _POINTER).value
    shortcuts = [bool(c_void_p.from_address(id(it) + _TP_VECTORCALL)) for it in (list, _Builtin)]
    return (
        all(flags) and finalizer == _slot(GeneratorType, _FINALIZE) and shortcuts == [True, False]
    )


class Redirection:
    """Has every call of a builtin function go to `wrapper(a copy of that function)`."""

    def __init__(self, function: Any, wrapper: Callable[[Any], Callable[..., object]]) -> None:
        self._function, fields = function, _fields(function)
        # The methods of some types, such as a simple queue's, cannot be copied so.
        original = is_native(function) and _new_builtin(
            fields.definition, fields.self, fields.module
        )
        # Called with this as its `self`, PyObject_Vectorcall is the function's new body. Being a
        # module, it leaves the function's repr and pickle as they were.
        call = staticmethod(wrapper(original))
        self._body = type("Body", (ModuleType,), {"__call__": call})(function.__name__)
        old = _MethodDef.from_address(fields.definition)
        body = _address(ctypes.pythonapi.PyObject_Vectorcall)
        self._definition = _MethodDef(old.name, body, _METH_FASTCALL_KEYWORDS, old.doc)
        changed = _Builtin.from_buffer_copy(fields)
        changed.definition, changed.self = ctypes.addressof(self._definition), id(self._body)
        changed.vectorcall = _fields(print).vectorcall
        self.redirected, self._memory = bytes(changed), memoryview(fields).cast("B")

    def swap(self, content: bytes) -> bytes:
        """Returns what it replaces, in one go, as another thread may call at any moment."""
        memory = self._memory
        before = memory.tobytes()
        memory[:] = content[:_KEPT_FROM] + before[_KEPT_FROM:_KEPT_TO] + content[_KEPT_TO:]
        return before


def is_native(function: object) -> bool:
    return type(function) is BuiltinFunctionType


def redirect_class_method(method: Any, replacement: Callable[..., object]) -> Undo:
    """For one such as `datetime.now`, of which each access makes an object, with one definition."""
    definition = _MethodDef.from_address(_fields(method).definition)
    before = definition.call
    definition.call = _address(_callback(replacement, bool(definition.flags & _METH_NOARGS)))
    return lambda: setattr(definition, "call", before)


@cache  # Also keeps the callback alive.
def _callback(replacement: Callable[..., object], bare: bool) -> Any:
    if bare:
        return ctypes.PYFUNCTYPE(py_object, py_object, c_void_p)(lambda cls, _: replacement(cls))

    def call(cls: type, values: Any, count: int, keywords: int | None) -> object:
        names = ctypes.cast(keywords, py_object).value if keywords else ()
        return replacement(cls, *values[: count + len(names)])

    arguments = (py_object, ctypes.POINTER(py_object), c_ssize_t, c_void_p)
    return ctypes.PYFUNCTYPE(py_object, *arguments)(call)


def set_on_builtin(owner: type, name: str, *value: object) -> None:
    """Sets an attribute of a builtin type, or with no value deletes it. Its slots follow."""
    namespace, flags = _insides(owner)
    old = namespace.get(name)  # Caches borrow the old one until they are told.
    # Since Python 3.13, `setattr` updates a static type's slots, but misses its dict.
    if value:
        namespace[name] = value[0]
    elif sys.version_info >= (3, 13) and not flags.value & _HEAP_TYPE:
        del namespace[name]
    flags.value &= ~IMMUTABLE_TYPE
    try:
        setattr(owner, name, value[0]) if value else delattr(owner, name)
    finally:
        flags.value |= IMMUTABLE_TYPE
    del old


@cache
def _insides(owner: type) -> tuple[dict[str, object], c_ulong]:
    (namespace,) = gc.get_referents(vars(owner))
    return namespace, c_ulong.from_address(id(owner) + _TP_FLAGS)


def construct_through_init(cls: type) -> Undo:
    """Closes the shortcut by which calling a builtin type skips its `__init__`."""
    shortcut = c_void_p.from_address(id(cls) + _TP_VECTORCALL)
    before, shortcut.value = shortcut.value, None
    return lambda: setattr(shortcut, "value", before)


def is_a_buffer(kind: type) -> bool:
    """Before Python 3.12, no attribute shows it."""
    return bool(_slot(kind, _GET_BUFFER))


def keep_for_ever(it: object) -> None:
    ctypes.pythonapi.Py_IncRef(py_object(it))


def raise_in(thread_id: int, error: type[BaseException]) -> None:
    """The thread raises it when it next runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(c_ulong(thread_id), py_object(error))
