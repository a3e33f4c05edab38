"""Pickles what a child sends back, with any exception in it.

An exception keeps its class, even a local one, as a forked child has its parent's classes at the
same addresses. Its traceback is made of new frames, whose variables only show as the old ones did.
"""

import ast
import io
import pickle
import sys
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from itertools import chain, islice
from types import CodeType, TracebackType
from typing import Any, NamedTuple

from hocket._data.text import describe, render

_HEAP_TYPE = 1 << 9
_HIDE = "__tracebackhide__"
_MOST_FRAMES_WITH_VARIABLES = 50  # The innermost.


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            return _rebuild, (_describe_all(value),)
        if isinstance(value, type) and issubclass(value, BaseException):
            return _find_class, (id(value), value.__module__, value.__qualname__, value.__bases__)
        return NotImplemented


class _Cautious(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Importing the program's own module would run its code outside the boundary."""
        if module not in sys.modules and not _is_trusted(module):
            raise pickle.UnpicklingError(module)
        return super().find_class(module, name)


class Shown:
    """Stands for a value that stayed in the child."""

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def of(cls, value: object) -> "Shown":
        return cls(describe(value))

    def __repr__(self) -> str:
        return self._text


class _Value(NamedTuple):
    pickled: bytes
    text: str

    @classmethod
    def of(cls, value: object) -> "_Value":
        try:
            return cls(dumps(value), describe(value))
        except Exception:
            return cls(b"", describe(value))

    def load(self) -> object:
        try:
            return _Cautious(io.BytesIO(self.pickled)).load()
        except Exception:
            return Shown(self.text)


class Portable:
    """Arrives as a copy of the value if one can be made, and else as `Shown`."""

    def __init__(self, value: object) -> None:
        self._value = _Value.of(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Value.load, (self._value,)


class _Frame(NamedTuple):
    file: str
    function: str
    first_line: int
    position: tuple[int, int, int, int]  # Both lines, and then both columns.
    names: dict[str, object]  # Those of its globals by which tools sort frames.
    arguments: tuple[str, ...]
    variables: dict[str, object]


class _Error(NamedTuple):
    kind: type[BaseException]
    text: str
    pickled: bytes  # In its class's own way, if it has one.
    arguments: list[_Value]
    attributes: dict[str, _Value]
    frames: list[_Frame]
    # Others, by their place in the list.
    members: list[int]
    cause: int | None
    context: int | None
    hides_context: bool


def _describe_all(root: BaseException) -> list[_Error]:
    """Not by recursion, as groups are nested as deeply as nurseries."""
    errors, places = [root], {id(root): 0}

    def place(error: BaseException) -> int:
        if id(error) not in places:
            places[id(error)] = len(errors)
            errors.append(error)
        return places[id(error)]

    described = []
    for error in errors:
        is_group = isinstance(error, BaseExceptionGroup)
        members = (
            list(map(place, error.exceptions)) if isinstance(error, BaseExceptionGroup) else []
        )
        arguments = error.args[:1] if is_group else _built_in(type(error)).__reduce__(error)[1]
        cause, context = (
            None if it is None else place(it) for it in (error.__cause__, error.__context__)
        )
        described.append(
            _Error(
                type(error),
                render(error, str),
                _in_its_own_way(error),
                list(map(_Value.of, arguments)),
                {name: _Value.of(it) for name, it in _attributes(error).items() if it is not error},
                _frames(error.__traceback__),
                *(members, cause, context, error.__suppress_context__),
            )
        )
    return described


def _in_its_own_way(error: BaseException) -> bytes:
    with suppress(Exception):
        if type(error).__reduce__ is not _built_in(type(error)).__reduce__:
            return pickle.dumps(error)
    return b""


def _built_in(kind: type) -> Any:
    return next(it for it in kind.__mro__ if it.__module__ == "builtins" and not _is_new(it))


def _is_new(kind: type) -> bool:
    return bool(kind.__flags__ & _HEAP_TYPE) or not issubclass(kind, BaseException)


def _attributes(error: BaseException) -> dict[str, object]:
    state: Any = None
    with suppress(TypeError):
        state = object.__getstate__(error)
    slots = state[1] if type(state) is tuple else {}
    return {**vars(error), **slots}


def _frames(traceback: TracebackType | None) -> list[_Frame]:
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    first = len(entries) - _MOST_FRAMES_WITH_VARIABLES
    return [_frame(entry, number >= first) for number, entry in enumerate(entries)]


def _frame(entry: TracebackType, with_variables: bool) -> _Frame:
    frame, line = entry.tb_frame, entry.tb_lineno or 1
    code = frame.f_code
    position: Any = next(islice(code.co_positions(), max(entry.tb_lasti, 0) // 2, None), (None,))
    names: dict[str, object] = {"__name__": str(frame.f_globals.get("__name__"))}
    if frame.f_locals.get(_HIDE) or frame.f_globals.get(_HIDE):
        names[_HIDE] = True
    variables: dict[str, object] = {
        name: Shown.of(value)
        for name, value in (list(frame.f_locals.items()) if with_variables else ())
        if isinstance(name, str) and name.isidentifier() and not name.startswith("__")
    }
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return _Frame(
        code.co_filename,
        code.co_name,
        code.co_firstlineno,
        (line, line, 0, 0) if None in position else position,
        names,
        tuple(name for name in arguments if name in variables),
        variables,
    )


def _rebuild(described: list[_Error]) -> BaseException:
    errors: dict[int, BaseException] = {}
    waiting = list(range(len(described)))
    while waiting:
        error = described[number := waiting[-1]]
        if missing := [it for it in error.members if it not in errors]:
            waiting += missing
        elif waiting.pop() not in errors:
            errors[number] = _new_error(error, [errors[it] for it in error.members])
    for number, error in enumerate(described):
        copy, traceback = errors[number], None
        for frame in reversed(error.frames):
            traceback = _new_entry(frame, traceback)
        for name, value in {
            "__traceback__": traceback,
            "__cause__": None if error.cause is None else errors[error.cause],
            "__context__": None if error.context is None else errors[error.context],
            "__suppress_context__": error.hides_context,
        }.items():
            BaseException.__setattr__(copy, name, value)  # Its class may be frozen.
    return errors[0]


def _new_error(error: _Error, members: list[BaseException]) -> BaseException:
    arguments = [it.load() for it in error.arguments] + [members] * bool(members)
    base, kind = _built_in(error.kind), error.kind

    def of_kind(kind: type) -> BaseException:
        copy: BaseException = base.__new__(kind, *arguments)
        base.__init__(copy, *arguments)
        for name, value in error.attributes.items():
            BaseException.__setattr__(copy, name, value.load())
        str(copy)
        return copy

    with suppress(Exception):
        return of_kind(kind)
    with suppress(Exception):  # It has state in C.
        loaded: BaseException = _Cautious(io.BytesIO(error.pickled)).load()
        return loaded
    text = {"__str__": lambda _: error.text}
    with suppress(Exception):  # Its text needs what stayed in the child.
        return of_kind(_stand_in(kind.__module__, kind.__qualname__, (kind,), **text))
    plain: BaseException = _stand_in(kind.__module__, kind.__qualname__, (Exception,))(error.text)
    return plain


def _new_entry(frame: _Frame, inner: TracebackType | None) -> TracebackType:
    """Calls a function that has the frame's name and variables, and raises where it did."""
    others = [name for name in frame.variables if name not in frame.arguments]
    code = _compiled(
        frame.file, frame.function, frame.first_line, frame.position, frame.arguments, (*others,)
    )
    names = {f"__{number}__": frame.variables[name] for number, name in enumerate(others)}
    names |= frame.names | {"__error__": LookupError}
    made: dict[str, Any] = {}
    exec(code, names, made)
    try:
        made[frame.function](*map(frame.variables.get, frame.arguments))
    except LookupError as raised:
        entry = raised.__traceback__ and raised.__traceback__.tb_next
    assert entry is not None
    entry.tb_next = inner
    return entry


@lru_cache(maxsize=1_000)  # Each fork of a failing program sends the same frames.
def _compiled(
    file: str,
    name: str,
    first_line: int,
    position: tuple[int, int, int, int],
    arguments: tuple[str, ...],
    others: tuple[str, ...],
) -> CodeType:
    tree: Any = ast.parse("def function(): raise __error__")
    (function,) = tree.body
    function.name, function.args.args = name, list(map(ast.arg, arguments))
    function.body[:0] = [
        ast.Assign([ast.Name(other, ast.Store())], ast.Name(f"__{number}__", ast.Load()))
        for number, other in enumerate(others)
    ]
    node: Any
    for node in ast.walk(tree):
        node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = position
    function.lineno = min(first_line, function.lineno)
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    return code


def _find_class(address: int, module: str, name: str, bases: tuple[type, ...]) -> type:
    found: Any = import_module(module) if _is_trusted(module) else sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if id(found) == address and isinstance(found, type):  # Spares a look at thousands of classes.
        return found
    siblings: list[type] = [*chain.from_iterable(map(type.__subclasses__, bases))]
    same = [it for it in siblings if it.__qualname__ == name and id(it) == address]
    if same or found in siblings:
        return same[0] if same else found
    return _stand_in(module, name, tuple(it for it in bases if issubclass(it, BaseException)))


def _stand_in(module: str, name: str, bases: tuple[type, ...], **more: object) -> type:
    """For a class that a run made, or that cannot be used as it is."""
    names = {"__module__": module, "__qualname__": name, **more}
    try:
        return type(name.rpartition(".")[2], bases, names)
    except TypeError:
        return type(name.rpartition(".")[2], (Exception,), names)


def _is_trusted(module: str) -> bool:
    package = module.partition(".")[0]
    return package == "hocket" or package in sys.stdlib_module_names
