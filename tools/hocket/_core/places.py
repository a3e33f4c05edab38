"""Finds the line of the user's own code in a stack."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import NamedTuple

from trio.lowlevel import Task

_MACHINERY = (
    "trio",
    "hocket",
    "outcome",
    "contextlib",
    "importlib",
    "anyio._backends",
    "pytest_trio",
    "_pytest",
)
_STEP_LOOP = "hocket._core.stepping"
_SEARCH = "hocket._boundary.child"
_PATHS = sysconfig.get_paths()
_INSTALLED = tuple({_PATHS[name] + os.sep for name in ("stdlib", "purelib", "platlib")})


Frames = list[tuple[FrameType, int]]  # Each with its line, inside out.


class Line(NamedTuple):
    file: str
    number: int
    function: str

    @property
    def short(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"


@cache
def _is_machinery(module: str) -> bool:
    return any(module == name or module.startswith(name + ".") for name in _MACHINERY)


def user_frame(frames: Iterable[tuple[FrameType, int]]) -> tuple[FrameType, int] | None:
    """The innermost frame of the user's code, or else of a library. `frames` runs inside out.

    A module or function that sets `__tracebackhide__` is passed over, as in pytest.
    """
    library = None
    for frame, number in frames:
        names = frame.f_globals
        if _is_machinery(names.get("__name__", "")):
            continue
        code = frame.f_code
        hidden = "__tracebackhide__" in code.co_varnames or "__tracebackhide__" in names
        if hidden or code.co_filename.startswith("<attrs generated"):
            continue
        if not code.co_filename.startswith(_INSTALLED):
            return frame, number
        library = library or (frame, number)
    return library


def user_line(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    found = user_frame(frames)
    return found and Line(found[0].f_code.co_filename, found[1], found[0].f_code.co_name)


def is_installed(file: str) -> bool:
    """Whether it is part of Python, of a library or of Hocket."""
    return file.startswith((*_INSTALLED, os.path.dirname(os.path.dirname(__file__)) + os.sep))


def is_users(frame: FrameType) -> bool:
    return _is_users(frame.f_code.co_filename, frame.f_globals.get("__name__", ""))


@cache
def _is_users(file: str, module: str) -> bool:
    generated = file.startswith("<") and module != "__main__"  # As by attrs, or for a named tuple.
    return not (generated or file.startswith(_INSTALLED) or _is_machinery(module))


def current_frames(innermost: FrameType | None = None) -> Iterator[tuple[FrameType, int]]:
    """The frames of the running step, inside out."""
    return _up_to_the_step_loop(innermost or sys._getframe(1))


def _up_to_the_step_loop(frame: FrameType | None) -> Iterator[tuple[FrameType, int]]:
    while frame is not None and frame.f_globals.get("__name__") != _STEP_LOOP:
        yield frame, frame.f_lineno
        frame = frame.f_back


def in_the_step(frames: Frames) -> Frames:
    """Of a whole stack. There are none if the step has already ended."""
    step = list(_up_to_the_step_loop(frames[0][0])) if frames else []
    return [] if any(it.f_globals.get("__name__") == _SEARCH for it, _ in step) else step


def awaiting(task: Task) -> list[tuple[FrameType, int]]:
    """The frames of a suspended task, inside out."""
    return list(task.iter_await_frames())[::-1]


def raising_line(error: BaseException) -> Line | None:
    return user_line(reversed(list(walk_tb(error.__traceback__))))


def leaves(error: BaseException) -> Iterator[BaseException]:
    unseen = [error]  # Not by recursion: groups are nested as deeply as nurseries.
    while unseen:
        if isinstance(error := unseen.pop(), BaseExceptionGroup):
            unseen += reversed(error.exceptions)
        else:
            yield error


def is_importing() -> bool:
    """What a module does on import happens in one run only, and outlasts the search."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (name := frame.f_globals.get("__name__")) != _STEP_LOOP:
        if name in ("importlib._bootstrap", "_frozen_importlib"):
            return True
        frame = frame.f_back
    return False


def frames_of_thread(ident: int | None) -> Frames:
    innermost = sys._current_frames().get(ident or 0)
    return [] if innermost is None else list(walk_stack(innermost))
