"""The actors agree with the model, and both checkers notice designs that do not."""

from functools import partial

import attrs
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.stateful import run_state_machine_as_test

import hocket
from hocket_actors import DESIGN, Config, errors
from hocket_actors.mailbox import Mailbox
from hocket_actors.protocols import delivery
from hocket_actors.residency import GetOccupancy, Residency
from hocket_actors.status import NOT_FOUND, PENDING_INIT
from hocket_scenarios.flaws.delivery import deliver_in_the_background
from hocket_scenarios.model import Model, Race, RuntimeMachine, check_race, open_driver, strategies
from hocket_scenarios.model import operations as op

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    stateful_step_count=40,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


def test_the_actors_agree_with_the_model():
    run_state_machine_as_test(RuntimeMachine, settings=settings(seeded, max_examples=15))


class NeverTouches(Residency):
    def touch(self, agent):
        pass


class ForgetsOnRestart(Mailbox):
    def __init__(self, storage, publish, unread):
        super().__init__(storage, publish, ())


async def ignores_request_ids(tree, sender, target, kind, text, request_id):
    await delivery.send(tree, sender, target, kind, text, None)


async def restores_nobody(tree, top, skipped):
    return []


@pytest.mark.parametrize(
    "steps",
    [
        {"residency": NeverTouches},
        {"mailbox": ForgetsOnRestart},
        {"send": ignores_request_ids},
        {"restore_v2": restores_nobody},
        {"cold_status": lambda entry: NOT_FOUND},
    ],
    ids=lambda steps: next(iter(steps)),
)
def test_the_machine_notices_a_broken_design(steps):
    class Broken(RuntimeMachine):
        design = attrs.evolve(DESIGN, **steps)

    with pytest.raises(AssertionError, match="the model"):
        run_state_machine_as_test(Broken, settings=settings(seeded, max_examples=200))


def test_the_workloads_reach_every_refusal():
    results = set()

    @settings(seeded, max_examples=250)
    @given(strategies.workloads(max_size=60))
    def collect(workload):
        model = Model(workload[0])
        results.update(one for one in map(model.apply, workload[1]) if isinstance(one, type))

    collect()
    assert results >= {
        errors.AlreadyRegistered,
        errors.DepthLimit,
        errors.InvalidRequest,
        errors.MissingRollout,
        errors.NoSlot,
        errors.RegisteredLimit,
        errors.RunningLimit,
        errors.UnknownAgent,
    }


async def test_a_driver_can_be_used_by_itself(autojump_clock):
    model = Model(Config(capacity=1))
    async with open_driver(model.config) as driver:
        for operation, expected in [
            (op.Spawn("/root", "a", op.BLOCK), None),
            (op.Spawn("/root", "b", "one"), errors.NoSlot),
            (op.Restart(crash=True), op.Back(PENDING_INIT, (0, 1))),
            (op.Spawn("/root", "b", "one"), None),
        ]:
            assert await driver.apply(operation) == model.apply(operation) == expected
        assert await driver.view() == model.view()


def explore(race, runs, **steps):
    target = partial(check_race, race, attrs.evolve(DESIGN, **steps))
    return hocket.explore(target, runs=runs, seed=1, shrink=False, out=None)


@settings(seeded, max_examples=15)
@given(strategies.races())
def test_concurrent_calls_are_linearizable(race):
    result = explore(race, 12)
    assert result.verdict == "passed", result.report()


async def forgets_status_while_loading(tree, target):
    if (await tree.residency.ask(GetOccupancy())).pending:
        return NOT_FOUND
    return await DESIGN.status(tree, target)


@pytest.mark.parametrize(
    "steps", [{"deliver": deliver_in_the_background}, {"status": forgets_status_while_loading}]
)
def test_a_design_that_is_not_linearizable_is_noticed(steps):
    before = op.Spawn("/root", "a", "one"), op.Restart(crash=False)
    look = op.GetStatus("/root/a")
    race = Race(Config(), before, ((op.FollowUp("/root/a", op.BLOCK), look), (look, look)))
    assert explore(race, 30).verdict == "passed"
    assert [failure.name for failure in explore(race, 300, **steps).failures] == ["linearizable"]


def test_what_the_model_does_not_cover_is_refused():
    with pytest.raises(ValueError, match="victim_order"):
        Model(Config(victim_order=reversed))
    with pytest.raises(ValueError, match="does not promise"):
        Race(Config(), (), ((op.Interrupt("/root/a"),),))
