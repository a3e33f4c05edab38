"""Checks concurrent calls against the model. Run `check_race` under `hocket.explore`.

`spawn`, `send`, `follow_up`, `status`, and the `close` and `resume` of an agent with no children
each seem to happen at one instant, with two exceptions:

- A call may be refused for a slot, a count or a name that a call still under way holds. It then
  has no effect, and the refusal says nothing about the order.
- The status of an agent that is being closed or resumed is not promised.

Which agents are loaded is not promised either. Turns are not instants, so every task in a race
is `block`.
"""

import attrs
import trio
import trio.testing

import hocket
from hocket_actors import (
    DESIGN,
    AlreadyRegistered,
    Config,
    Design,
    NoSlot,
    RegisteredLimit,
    UnknownAgent,
)
from hocket_actors.status import NOT_FOUND
from hocket_scenarios.model import operations as op
from hocket_scenarios.model.driver import Driver, open_driver
from hocket_scenarios.model.sequential import Model

PROMISED = (op.Spawn, op.Send, op.FollowUp, op.GetStatus, op.Close, op.Resume)
_CONTENDED = (NoSlot, RegisteredLimit, AlreadyRegistered)
_LOOK = "the tree at rest"


@attrs.frozen
class Race:
    """Operations to make at once, for `check_race`."""

    config: Config
    before: tuple[op.Operation, ...]
    """Done one at a time, to set the scene."""
    callers: tuple[tuple[op.Operation, ...], ...] = attrs.field()
    """What each of the concurrent tasks does, in order."""

    @callers.validator
    def _check_promised(self, attribute: object, callers: tuple[tuple[object, ...], ...]) -> None:
        for operation in (operation for caller in callers for operation in caller):
            if not isinstance(operation, PROMISED):
                raise ValueError(f"{operation} does not promise to be linearizable")


@attrs.define(repr=False)
class _Attempt:
    operation: op.Operation
    contended: object = None
    """The refusal, if it is one of those that say nothing about the order."""

    def __repr__(self) -> str:
        return repr(self.operation)


async def check_race(race: Race, design: Design = DESIGN) -> None:
    """Fails the run unless some order of the calls gives their results and the final tree."""
    (await run_race(race, design)).check()


async def run_race(race: Race, design: Design) -> hocket.History[Model]:
    model = Model(race.config)
    async with open_driver(race.config, design) as driver:
        for operation in race.before:
            model.apply(operation)
            await driver.apply(operation)
        # Eviction must be invisible, so the model gets room for everyone.
        model.config = attrs.evolve(race.config, capacity=1_000_000)
        history = hocket.History(model, _apply)

        async def caller(operations: tuple[op.Operation, ...]) -> None:
            for attempt in map(_Attempt, operations):
                await history.record(attempt, _call, driver, attempt)

        with hocket.explored():
            async with trio.open_nursery() as nursery:
                for number, operations in enumerate(race.callers, 1):
                    nursery.start_soon(caller, operations, name=f"caller {number}")
            await trio.testing.wait_all_tasks_blocked()
        await history.record(_LOOK, _look, driver)
    return history


async def _call(driver: Driver, attempt: _Attempt) -> object:
    result = await driver.call(attempt.operation)
    if result in _CONTENDED:
        attempt.contended = result
    return _promised(attempt.operation, result)


async def _look(driver: Driver) -> object:
    return _lasting(await driver.view())


def _apply(model: Model, attempt: _Attempt | str) -> tuple[Model, object]:
    if isinstance(attempt, str):
        return model, _lasting(model.view())
    return model, attempt.contended or _promised(attempt.operation, model.apply(attempt.operation))


def _promised(operation: op.Operation, result: object) -> object:
    if isinstance(operation, op.Close) and result is UnknownAgent:
        return None
    return None if isinstance(result, op.Back) else result


def _lasting(view: op.View) -> object:
    """Leaves out which mail a turn has read so far, and the order in which threads were made."""
    return sorted(
        repr((t.path, t.open, t.status != NOT_FOUND, t.read + t.unread)) for t in view.threads
    )
