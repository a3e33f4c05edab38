"""What a test draws from Hypothesis as it runs, as with `st.data()`.

One run in the fixed order draws from the real example, so Hypothesis varies and shrinks those
choices as usual. Every other run is given the same again, task by task. Where another schedule
leads a task to draw something else, it gets a value that the example and the task determine.
"""

import random
import tempfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture.data import ConjectureData

from hocket._boundary import Boundary, Service
from hocket._engine import active, uncontrolled
from hocket._world.chance import PrivateRandom

# Every strategy comes down to these.
_PRIMITIVES = ("draw_boolean", "draw_bytes", "draw_float", "draw_integer", "draw_string")


class Draws:
    def __init__(self, data: ConjectureData) -> None:
        self._data = data
        self._from_the_example = Service(self._record)
        self.choices: dict[str, list[Any]] = {}  # By the path of the strand that drew them.
        self.is_recording = self.is_recorded = False

    def begin_recording(self, may_draw: bool) -> None:
        """Only a test that is known from its first example to draw may draw a seed as well.

        Hypothesis takes a test for flaky if the same choices later lead to more of them.
        """
        self._seed = self._data.draw_integer(0, 2**32 - 1) if may_draw else self._data.choices
        self.is_recording = True

    def begin_run(self, unforeseen: Callable[[], None]) -> None:
        """In the search's child, whose copy of the example is then only a front."""
        self._sources: dict[str, ConjectureData] = {}
        if Boundary.around is not None:  # A run may not write to Hypothesis's real caches.
            set_hypothesis_home_dir(tempfile.gettempdir())
        for name in _PRIMITIVES:
            setattr(self._data, name, partial(self._draw, unforeseen, name))

    def _record(self, path: str, name: str, args: Any, kwargs: Any) -> object:
        self.choices.setdefault(path, []).append(
            value := getattr(self._data, name)(*args, **kwargs)
        )
        return value

    def _draw(self, unforeseen: Callable[[], None], name: str, *args: Any, **kwargs: Any) -> object:
        path = active.run.strands.current.path if active.run else ""
        if not (self.is_recording or self.is_recorded):
            unforeseen()
        with uncontrolled():
            if self.is_recording:
                return self._from_the_example(path, name, args, kwargs)
            if path not in self._sources:
                of_a_plain_run = [it for own in self.choices.values() for it in own]
                prefix = self.choices.get(path, []) if path else of_a_plain_run
                chance: random.Random = PrivateRandom(
                    zlib.crc32(ascii((self._seed, path)).encode())
                )
                self._sources[path] = ConjectureData(random=chance, prefix=prefix)
            return getattr(self._sources[path], name)(*args, **kwargs)
