"""Checks concurrent calls against the model. Run `check_race` under `hocket.explore`.

`spawn`, `send`, `follow_up`, `status`, and the `close` and `resume` of an agent with no children
each seem to happen at one instant, with two exceptions:

- A call may be refused for a slot, a count or a name that a call still under way holds. It then
  has no effect, and the refusal says nothing about the order.
- The status of an agent that is being closed or resumed is not promised.

Which agents are loaded is not promised either. Turns are not instants, so every task in a race
is `block`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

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


class ContendedError(Exception):
    """Any of the refusals that say nothing about the order."""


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


async def check_race(race: Race, design: Design = DESIGN) -> None:
    """Fails the run unless some order of the calls gives their results and the final tree."""
    misfit = await calls_of(race, design).misfit()
    hocket.always("linearizable", not misfit, misfit)


def calls_of(race: Race, design: Design) -> hocket.Calls:
    return hocket.Calls(
        partial(_open, race, design),
        callers=[[("call", operation) for operation in caller] for caller in race.callers],
        after=[("look",)],
        model=partial(_InTurn, race),
        conflicts=[ContendedError],
    )


@asynccontextmanager
async def _open(race: Race, design: Design) -> AsyncIterator["_Actors"]:
    async with open_driver(race.config, design) as driver:
        for operation in race.before:
            await driver.apply(operation)
        yield _Actors(driver)


@attrs.frozen
class _Actors:
    driver: Driver

    async def call(self, operation: op.Operation) -> object:
        with trio.CancelScope(shield=True):  # A cancelled call may take effect at any later time.
            result = await self.driver.call(operation)
        return _promised(operation, result)

    async def look(self) -> object:
        await trio.testing.wait_all_tasks_blocked()
        return _lasting(await self.driver.view())


class _InTurn:
    def __init__(self, race: Race) -> None:
        self._model = Model(race.config)
        for operation in race.before:
            self._model.apply(operation)
        # Eviction must be invisible, so the model gets room for everyone.
        self._model.config = attrs.evolve(race.config, capacity=1_000_000)

    def call(self, operation: op.Operation) -> object:
        return _promised(operation, self._model.apply(operation))

    def look(self) -> object:
        return _lasting(self._model.view())


def _promised(operation: op.Operation, result: object) -> object:
    if isinstance(result, type) and issubclass(result, _CONTENDED):
        raise ContendedError
    if isinstance(operation, op.Close) and result is UnknownAgent:
        return None
    return None if isinstance(result, op.Back) else result


def _lasting(view: op.View) -> object:
    """Leaves out which mail a turn has read so far, and the order in which threads were made."""
    return sorted(
        repr((t.path, t.open, t.status != NOT_FOUND, t.read + t.unread)) for t in view.threads
    )
