"""Finds the line of the user's own code in a stack."""

from collections.abc import Iterable, Iterator
from traceback import walk_stack, walk_tb
from types import FrameType

from hocket._cpython.frames import getframe, innermost_frames
from hocket._cpython.private import IMPORT_SYSTEM
from hocket._data.story import Line
from hocket._engine.owners import whose

_STEPS = "__steps_begin_here__"  # A module that calls into steps has this global.
_SEARCH = "hocket._boundary.child"


Frames = list[tuple[FrameType, int]]  # Each with its line, inside out.


def user_frame(frames: Iterable[tuple[FrameType, int]]) -> tuple[FrameType, int] | None:
    """The innermost frame of the user's code, or else of a library. `frames` runs inside out.

    A module or function that sets `__tracebackhide__` is passed over, as in pytest.
    """
    library = None
    for frame, number in frames:
        names = frame.f_globals
        if (origin := whose(names)).hidden:
            continue
        code = frame.f_code
        hidden = "__tracebackhide__" in code.co_varnames or "__tracebackhide__" in names
        if hidden or code.co_filename.startswith("<attrs generated"):
            continue
        if origin.owner == "program":
            return frame, number
        library = library or (frame, number)
    return library


def user_line(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    found = user_frame(frames)
    return found and Line(found[0].f_code.co_filename, found[1], found[0].f_code.co_name)


def is_users(frame: FrameType) -> bool:
    names = frame.f_globals
    # As by attrs, or for a named tuple.
    generated = frame.f_code.co_filename.startswith("<") and names.get("__name__") != "__main__"
    return not generated and whose(names).owner == "program"


def frames_of_step(frame: FrameType | None) -> Iterator[FrameType]:
    """From this one out to the step loop."""
    while frame is not None and _STEPS not in frame.f_globals:
        yield frame
        frame = frame.f_back


def current_frames(innermost: FrameType | None = None) -> Iterator[tuple[FrameType, int]]:
    """The frames of the running step, inside out."""
    frames = frames_of_step(innermost or getframe(1))
    # A thread may stop at an instruction that has no line, such as a loop's jump back.
    return ((frame, frame.f_lineno or frame.f_code.co_firstlineno) for frame in frames)


def in_the_step(frames: Frames) -> Frames:
    """Of a whole stack. There are none if the step has already ended."""
    step = list(current_frames(frames[0][0])) if frames else []
    return [] if any(it.f_globals.get("__name__") == _SEARCH for it, _ in step) else step


def is_importing() -> bool:
    """What a module does on import happens in one run only, and outlasts the search."""
    names = vars(IMPORT_SYSTEM)
    return any(frame.f_globals is names for frame in frames_of_step(getframe(1)))


def is_atomic(frame: FrameType, strictly: bool = False) -> bool:
    """A function that stands in for a builtin is not, if it has the local `__calls_back__`."""
    return any(
        whose(it.f_globals).atomic and (strictly or "__calls_back__" not in it.f_code.co_varnames)
        for it in frames_of_step(frame)
    )


def raising_line(error: BaseException) -> Line | None:
    return user_line(reversed(list(walk_tb(error.__traceback__))))


def leaves(error: BaseException) -> Iterator[BaseException]:
    unseen = [error]  # Not by recursion: groups are nested as deeply as nurseries.
    while unseen:
        if isinstance(error := unseen.pop(), BaseExceptionGroup):
            unseen += reversed(error.exceptions)
        else:
            yield error


def frames_of_thread(ident: int | None) -> Frames:
    innermost = innermost_frames().get(ident or 0)
    return [] if innermost is None else list(walk_stack(innermost))
