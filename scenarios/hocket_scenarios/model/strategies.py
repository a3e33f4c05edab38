"""Hypothesis strategies for configurations, operations and races."""

from collections.abc import Sequence
from typing import TypeVar

from hypothesis import strategies as st

from hocket_actors import Config
from hocket_scenarios.model import operations as op
from hocket_scenarios.model.linearizable import Race
from hocket_scenarios.model.sequential import Model
from hocket_scenarios.model.workloads import KINDS, Choose, any_config, any_race, next_operation

T = TypeVar("T")


def _chooser(draw: st.DrawFn) -> Choose:
    def choose(options: Sequence[T], name: str = "") -> T:
        return draw(st.sampled_from(options))

    return choose


@st.composite
def configs(draw: st.DrawFn) -> Config:
    """Small limits, so that they are reached."""
    return any_config(_chooser(draw))


@st.composite
def operations(draw: st.DrawFn, model: Model) -> op.Operation:
    """One operation, usually on an agent that `model` has or once had."""
    return next_operation(_chooser(draw), model, (*KINDS, *[op.Restart] * 4))


@st.composite
def workloads(draw: st.DrawFn, max_size: int = 30) -> tuple[Config, list[op.Operation]]:
    """A configuration, and operations to do in order."""
    config = draw(configs())
    model, done = Model(config), []
    for _ in range(draw(st.integers(0, max_size))):
        operation = draw(operations(model))
        model.apply(operation)
        if model.undecided:
            break
        done.append(operation)
    return config, done


@st.composite
def races(draw: st.DrawFn, max_callers: int = 3, max_calls: int = 2) -> Race:
    """Concurrent calls on up to three children of root, within what is promised."""
    return any_race(_chooser(draw), max_callers, max_calls)
