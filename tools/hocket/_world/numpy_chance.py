"""NumPy's generators, which are written in C.

One that the system seeded would give every fork the same numbers, and a replay others.
"""

import pickle
import sys
from collections.abc import Collection, Iterable
from functools import partial
from importlib import import_module
from typing import Any

from hocket._core import Control, Run, uncontrolled
from hocket._data.model import Assumption
from hocket._world.chance import ONE_STREAM

_LEAST_ENTROPY = 2**96  # The system gives 128 bits, and people choose less.


def seed_for_each_run(objects: Iterable[Any], names: Collection[str], control: Control) -> bool:
    """Takes over the generators that a program can reach. Returns whether any has its own seed."""
    if "numpy" not in sys.modules:
        return False
    held = [it for it in objects if it is sys.modules["numpy"] or _is_a_generator(it)]
    generators = list(filter(_is_a_generator, held))
    if len(generators) < len(held) and "random" in names:  # It is loaded only on first use.
        generators.append(vars(import_module("numpy.random.mtrand"))["_rand"])
    unseeded = [it for it in {id(it): it for it in generators}.values() if _is_unseeded(it)]
    if unseeded:
        control.starts.append(partial(_seed, unseeded))
    return not all(map(_is_unseeded, generators))


def _is_a_generator(it: object) -> bool:
    kind = type(it)
    is_named = kind.__name__ in ("Generator", "RandomState")
    return is_named and str(kind.__module__).startswith("numpy.random")


def _source_of(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or generator._bit_generator


def _is_unseeded(generator: Any) -> bool:
    entropy = getattr(_source_of(generator)._seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy >= _LEAST_ENTROPY


@uncontrolled()  # Each has a lock.
def _seed(generators: list[Any], run: Run) -> None:
    for number, generator in enumerate(generators):
        source = _source_of(generator)
        state = type(source)([run.random_seed, number]).state
        if hasattr(generator, "set_state"):  # The older kind also keeps a spare normal number.
            generator.set_state(state)
        else:
            source.state = state
    run.hidden = "the program may draw NumPy's random numbers"
    run.defer(partial(_notice_draws, generators, _states_of(generators), run.control))


def _states_of(generators: list[Any]) -> bytes:
    return pickle.dumps([_source_of(it).state for it in generators])


def _notice_draws(generators: list[Any], before: bytes, control: Control) -> None:
    if _states_of(generators) != before:
        control.assumes.setdefault("chance", Assumption(f"chance: {ONE_STREAM}", "gap"))
