"""Chance. Each run seeds it, so that the run repeats, but one stream is no proof.

A generator is seeded when a run first draws from it, and put back when the run ends. So a run that
draws nothing pays nothing, and no code outside a run is ever left with a seeded stream.
"""

import os
import random
import sys
from collections import Counter
from functools import cache, lru_cache, partial
from traceback import walk_stack
from typing import Any

from hocket._cpython.frames import getframe
from hocket._engine import Function, Origin, Part, Patches, Run, active, is_importing, whose

# The type in C, through which every method of `random.Random` goes.
_Twister: Any = random.Random.__base__
_seed, _getstate, _setstate = _Twister.seed, _Twister.getstate, _Twister.setstate
_GLOBAL: Any = getattr(random.random, "__self__", None)
_MOST_TWISTS = 8
ONE_STREAM = "each run has one stream of random numbers, where hocket.choose would cover them all"


class PrivateRandom(random.Random):
    """For Hocket's own draws, which are none of the program's."""

    random = _Twister.random
    getrandbits = _Twister.getrandbits
    seed = _seed


class _Streams:
    """The generators that one run has touched."""

    def __init__(self, run: Run) -> None:
        self.run, run.hidden = run, "the program draws random numbers"
        self.by_chance: dict[int, bool] = {}  # False for one that the program seeded itself.
        self._restore: list[Function] = []
        self._made: Counter[str] = Counter()
        self._bytes: random.Random | None = None
        run.defer(self._put_back)

    def touch(self, generator: Any, drawing: bool) -> None:
        if id(generator) not in self.by_chance:
            state = _getstate(generator)
            self._keep(generator, state)
            # Whoever seeded these did so for the whole process, and a replay cannot count on it.
            shared = generator is _GLOBAL or _drawer().owner == "loop"
            self.by_chance[id(generator)] = shared or not _has_a_chosen_seed(state)
            if generator is _GLOBAL:
                _seed(generator, self.run.random_seed)
            elif self.by_chance[id(generator)]:
                random.Random.seed(generator, self._next_seed("older than the run"))
                self.by_chance[id(generator)] = True
        if drawing and self.by_chance[id(generator)]:
            self.run.assume("chance", ONE_STREAM, "gap")

    def seed(self, generator: Any, value: object) -> None:
        if id(generator) not in self.by_chance:
            self._keep(generator, _getstate(generator))
        self.by_chance[id(generator)] = False
        if value is not None:
            _seed(generator, value)
        elif (maker := _drawing_package()) == "tempfile":  # Its names must differ between runs.
            _seed(generator)
        else:
            random.Random.seed(generator, self._next_seed(maker))
            self.by_chance[id(generator)] = True

    def bytes(self, count: int) -> bytes:
        self.run.assume("chance", ONE_STREAM, "gap")
        self._bytes = self._bytes or PrivateRandom(2**32 + self.run.random_seed)
        return self._bytes.randbytes(count)

    def _next_seed(self, maker: str) -> str:
        # Counted by package, so that one which is imported in mid-run shifts no other.
        self._made[maker] += 1
        older = " older" if " " in maker else ""
        return f"{self.run.random_seed} {self._made[maker]}{older}"

    def _keep(self, generator: Any, state: tuple[int, ...]) -> None:
        if not any(state):  # It is being made, and may be kept beyond the run.
            self._restore.append(partial(self._unseed, generator))
            return
        spare = getattr(generator, "gauss_next", None)
        self._restore.append(partial(random.Random.setstate, generator, (3, state, spare)))

    def _unseed(self, generator: Any) -> None:
        if self.by_chance[id(generator)]:
            _seed(generator)

    def _put_back(self) -> None:
        PART.streams = None
        for restore in self._restore:
            restore()


class Chance(Part):
    streams: _Streams | None = None

    def install(self, patches: Patches) -> None:
        for name in ("random", "getrandbits"):
            patches.redirect(getattr(random, name), _drawing_globally)
            patches.wrap(_Twister, name, _drawing)
        patches.wrap(_Twister, "seed", _seeding)
        patches.wrap(_Twister, "getstate", _saving)
        patches.wrap(_Twister, "setstate", _saving)
        patches.redirect(os.urandom, _from_the_run)
        if tls := sys.modules.get("_ssl"):
            patches.redirect(tls.RAND_bytes, _from_the_run)
        if hasattr(os, "getrandom"):
            patches.redirect(os.getrandom, _from_the_run)


def _streams() -> _Streams | None:
    if (run := active.run) is None:
        return None
    PART.streams = PART.streams or _Streams(run)
    return PART.streams


def _drawing(original: Function) -> Function:
    def draw(generator: Any, *args: object) -> Any:
        if (streams := _streams()) is not None:
            known = id(generator) in streams.by_chance
            if known or not (_drawing_package() == "tempfile" or is_importing()):
                streams.touch(generator, drawing=True)
        return original(generator, *args)

    return draw


def _drawing_globally(original: Function) -> Function:
    return partial(_drawing(lambda _, *args: original(*args)), _GLOBAL)


def _saving(original: Function) -> Function:
    def save_or_restore(generator: Any, *args: object) -> Any:
        if (streams := _streams()) is not None and _drawer().owner not in ("hocket", "plugin"):
            streams.touch(generator, drawing=False)
        return original(generator, *args)

    return save_or_restore


def _seeding(original: Function) -> Function:
    def seed(generator: Any, value: object = None) -> None:
        if (streams := _streams()) is None or is_importing():
            original(generator, value)
        else:
            streams.seed(generator, value)

    return seed


def _from_the_run(original: Function) -> Function:
    def urandom(size: int, *args: int, **kwargs: int) -> Any:
        real = original(size, *args, **kwargs)
        streams = _streams()
        return real if streams is None or is_importing() else streams.bytes(len(real))

    return urandom


def _drawing_globals() -> dict[str, Any]:
    found = (frame.f_globals for frame, _ in walk_stack(getframe(1)))
    return next(names for names in found if names.get("__name__") not in ("random", __name__))


def _drawing_package() -> str:
    return str(_drawing_globals().get("__name__")).partition(".")[0]


def _drawer() -> Origin:
    return whose(_drawing_globals())


@lru_cache(maxsize=64)
def _has_a_chosen_seed(state: tuple[int, ...]) -> bool:
    """Whether a generator that has given few numbers was made as `Random(seed)`."""
    words = list(state[:624])
    for _ in range(_MOST_TWISTS):
        if _has_a_short_key(words):
            return True
        _untwist(words)
    return False


def _untwist(words: list[int]) -> None:
    """Takes the Mersenne Twister back by 624 words."""

    def source(index: int) -> int:
        mixed = words[index % 624] ^ words[(index + 397) % 624]
        return (mixed ^ 0x9908B0DF) << 1 | 1 if mixed >> 31 else mixed << 1

    for index in reversed(range(624)):
        words[index] = source(index) & 0x80000000 | source(index - 1) & 0x7FFFFFFF


def _has_a_short_key(state: list[int]) -> bool:
    """Runs `init_by_array` backwards. Only a chosen seed repeats in the key."""
    words, mask = range(4, 624), 2**32 - 1
    first_pass = {i: (state[i] + i) & mask ^ _mix(state[i - 1], 1566083941) for i in (3, *words)}
    start = _twister_start()
    key = {(first_pass[i] - (start[i] ^ _mix(first_pass[i - 1], 1664525))) & mask for i in words}
    return len(key) < len(words) // 2


def _mix(word: int, factor: int) -> int:
    return (word ^ word >> 30) * factor % 2**32


@cache
def _twister_start() -> list[int]:
    words = [19650218]
    for index in range(1, 624):
        words.append((_mix(words[-1], 1812433253) + index) % 2**32)
    return words


PART = Chance()
