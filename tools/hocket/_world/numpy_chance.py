"""NumPy's generators, which are written in C.

One that the system seeded would give every fork the same numbers, and a replay others.
"""

import pickle
import sys
from collections.abc import Collection, Iterable
from functools import partial
from importlib import import_module
from typing import Any

from hocket._cpython import private
from hocket._data.model import Assumption
from hocket._engine import Control, Part, Patches, RunState, uncontrolled
from hocket._world.chance import ONE_STREAM

_LEAST_ENTROPY = 2**96  # The system gives 128 bits, and people choose less.


class NumPy(Part):
    def install(self, patches: Patches) -> None:
        self.unseeded: list[Any] = []
        self.watched: list[Any] = []
        self.first_states: list[tuple[Any, object]] = []

    def start(self, run: RunState) -> None:
        if self.watched:
            _seed(self.unseeded, run)
            _put_back(self.first_states)
            run.hidden = "the program may draw NumPy's random numbers"
            run.defer(partial(_notice_draws, self.watched, _states_of(self.watched), run.control))


PART = NumPy()


def seed_for_each_run(objects: Iterable[Any], names: Collection[str]) -> bool:
    """Takes over the generators that a program can reach. Returns whether runs need forks."""
    if "numpy" not in sys.modules:
        return False
    held = [it for it in objects if it is sys.modules["numpy"] or _is_a_generator(it)]
    generators = list(filter(_is_a_generator, held))
    shared = []
    if len(generators) < len(held) and "random" in names:  # It is loaded only on first use.
        shared.append(vars(import_module("numpy.random.mtrand"))["_rand"])
    PART.unseeded = list(filter(_is_unseeded, dict.fromkeys(generators + shared)))
    # Anyone may have seeded the shared one, as Hypothesis does.
    PART.first_states = [(it, it.get_state(legacy=False)) for it in shared if not _is_unseeded(it)]
    PART.watched = list(dict.fromkeys(PART.unseeded + shared))
    own = [it for it in generators if it not in shared]
    return not all(map(_is_unseeded, own)) or bool(shared and "set_bit_generator" in names)


def _is_a_generator(it: object) -> bool:
    kind = type(it)
    is_named = kind.__name__ in ("Generator", "RandomState")
    return is_named and str(kind.__module__).startswith("numpy.random")


def _is_unseeded(generator: Any) -> bool:
    entropy = getattr(private.seed_of(private.bit_generator_of(generator)), "entropy", None)
    return isinstance(entropy, int) and entropy >= _LEAST_ENTROPY


@uncontrolled()  # Each has a lock.
def _seed(generators: list[Any], run: RunState) -> None:
    for number, generator in enumerate(generators):
        source = private.bit_generator_of(generator)
        state = type(source)([run.random_seed, number]).state
        if hasattr(generator, "set_state"):  # The older kind also keeps a spare normal number.
            generator.set_state(state)
        else:
            source.state = state


@uncontrolled()
def _put_back(states: list[tuple[Any, object]]) -> None:
    for generator, state in states:
        generator.set_state(state)


@uncontrolled()
def _states_of(generators: list[Any]) -> bytes:
    return pickle.dumps([private.bit_generator_of(it).state for it in generators])


def _notice_draws(generators: list[Any], before: bytes, control: Control) -> None:
    if _states_of(generators) != before:
        control.assumes.setdefault("chance", Assumption(f"chance: {ONE_STREAM}", "gap"))
