"""`runtime=` puts a release of Codex under any scenario."""

import contextlib
from functools import partial

import pytest
import trio

import hocket
from hocket_actors import (
    DESIGNS,
    AgentError,
    Config,
    InvalidRequest,
    MemoryDisk,
    StoreError,
    Version,
    open_runtime,
)
from hocket_scenarios import World, scenario
from hocket_scenarios.catalogue import RUNTIME_SCENARIOS
from hocket_scenarios.world import answer

OLD, NEW = RELEASES = "codex-0.146", "codex-0.177"


def explore(scenario, runtime, **options):
    options = {"seed": 1, "shrink": False, "out": None, **options}
    return hocket.explore(scenario, parameters={"runtime": runtime}, **options)


@pytest.mark.parametrize(
    "scenario, runtime, invariant",
    [
        ("evict-pending-mail", OLD, "no-lost-mail"),
        ("concurrent-resume", OLD, "no-false-refusal"),
        ("concurrent-resume", NEW, "no-false-refusal"),
        ("rival-loads", OLD, "capacity"),
        ("send-during-unload", NEW, "known-agents"),
    ],
)
def test_a_fault_of_the_release_is_found(scenario, runtime, invariant):
    assert explore(scenario, runtime).failure.name == invariant


def test_the_newer_release_loses_no_mail_to_an_eviction():
    assert explore("evict-pending-mail", NEW, runs=200).verdict == "passed"


def test_a_failure_replays_on_the_same_runtime(tmp_path):
    found = explore("evict-pending-mail", OLD, out=tmp_path, shrink=True).failure
    assert hocket.replay(found.trace).failure.message == found.message


@pytest.mark.soundness
@pytest.mark.parametrize("runtime", RELEASES)
def test_every_scenario_runs_and_only_invariants_fail(runtime):
    search = partial(explore, runtime=runtime, runs=40, keep_going=True, plain=False)
    results = {scenario.name: search(scenario) for scenario in RUNTIME_SCENARIOS}
    for result in results.values():
        assert result.verdict in ("passed", "failed"), result.report()
        # The newer release never answers V1 input to an agent that is being closed.
        kinds = {"invariant", "deadlock"} if runtime == NEW else {"invariant"}
        assert {failure.kind for failure in result.failures} <= kinds, result.report()


@scenario("forgotten", "An evicted agent keeps its status")
async def forgotten(design, *, wanted="completed"):
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        ada = await world.spawn_idle("ada")
        await world.spawn_idle("bob")
        world.expect("her state", (await root.status(ada)).state, wanted)


def test_what_a_scenario_expects_applies_to_codex():
    assert explore(forgotten, "hocket").verdict == "passed"
    assert explore(forgotten, OLD).failure.name == "matches-model"


def test_a_pass_names_the_runtime_and_what_was_not_checked():
    report = explore("evict-pending-mail", NEW, runs=5).report()
    assert report.startswith("passed  evict-pending-mail --set runtime=codex-0.177  (")
    assert "Assumes codex: 0.177.4 is not held to one-session" in report
    assert "no-lost-mail" not in report
    assert "Assumes model" in explore("generated-race", NEW, runs=2).report()


def test_a_parameter_of_the_program_wins_over_that_of_its_build():
    @scenario("own", "")
    async def own(design, *, runtime=3):
        return design, runtime

    assert own.parameters == {"runtime": 3}
    assert list(explore(own, "4", runs=1).outcomes) == ["(None, 4)"]


async def open_and_leave(folder, design):
    async with open_runtime(folder, answer, design=design):
        pass


@pytest.mark.parametrize("first, second", [("hocket", OLD), (NEW, "hocket")])
def test_a_folder_keeps_to_one_kind_of_design(tmp_path, first, second):
    trio.run(open_and_leave, tmp_path, DESIGNS[first])
    with pytest.raises(StoreError, match="no other may open it"):
        trio.run(open_and_leave, tmp_path, DESIGNS[second])
    trio.run(open_and_leave, tmp_path, DESIGNS[first])


def test_a_name_is_no_design():
    with pytest.raises(InvalidRequest, match="DESIGNS"):
        trio.run(open_and_leave, MemoryDisk(), OLD)


def test_input_that_is_never_answered_ends_with_the_runtime():
    async def main():
        config = Config(version=Version.V1)

        async def follow_up(root, agent):
            with contextlib.suppress(AgentError):
                await root.follow_up(agent, "more")

        opening = open_runtime(MemoryDisk(), answer, config, design=DESIGNS[NEW])
        async with trio.open_nursery() as outside, opening as root:
            agent = await root.spawn("ada", "block")
            outside.start_soon(follow_up, root, agent)
            await root.close(agent)

    assert hocket.explore(main, seed=1, runs=100, out=None).verdict == "passed"


def test_an_unknown_runtime_is_refused():
    result = explore("concurrent-resume", "codex")
    assert result.verdict == "refused" and "hocket, codex-0.146, codex-0.177" in result.message


def test_a_sweep_varies_the_runtime():
    runtimes = {"runtime": ["hocket", OLD]}
    rows = hocket.sweep("concurrent-resume", parameters=runtimes, runs=20, out=None)
    assert [(row["set.runtime"], row["verdict"]) for row in rows] == [
        ("hocket", "passed"),
        (OLD, "failed"),
    ]
