"""Inputs and schedules, searched and shrunk together."""

import json

import pytest

IMPORTS = """
        from hypothesis import assume, example, given, note, settings, target, strategies as st
        quick = settings(derandomize=True, max_examples=15, deadline=1)
"""


@pytest.mark.parametrize("trio_mode", ["true", "false"])
def test_the_smallest_input_fails_and_replays(project, trio_mode):
    project.write(f"""{IMPORTS}
        @pytest.fixture
        async def seen():
            return []

        class TestIt:
            @pytest.mark.hocket
            @quick
            @given(st.integers(0, 8), st.lists(st.text(), min_size=1))
            async def test_count(self, seen, tasks, words):
                assume(tasks != 2)
                note("a note")
                target(tasks)
                seen.append(words.pop())
                assert len(seen) == 1
                assert await count_up(tasks) == tasks
    """)
    mode = ("-o", f"trio_mode={trio_mode}")
    result = project.run(*mode)
    result.assert_outcomes(failed=1)
    assert "Flaky" not in result.stdout.str()
    assert "seen=<fixture seen>" in result.stdout.str()
    assert [line.lstrip("E ") for line in result.outlines].count("a note") == 1
    (trace,) = project.traces()
    assert json.loads(trace.read_text())["test"]["inputs"] == "tasks=3, words=['']"
    for arguments in [("--hocket-replay", trace), ()]:
        result = project.run(*mode, *arguments)
        result.assert_outcomes(failed=1)
        result.stdout.fnmatch_lines(["E*assert ? == 3", "E*(1 run*", "E*Inputs: tasks=3*"])


def test_explicit_examples_deadlocks_and_parameters(project):
    source = f"""{IMPORTS}
        @pytest.mark.hocket
        @pytest.mark.parametrize("slow_path", [False, True])
        @quick
        @given(tasks=st.just(1))
        @example(tasks=2)
        async def test_count(slow_path, tasks):
            if await count_up(tasks, slow_path) != tasks:
                await trio.sleep_forever()
    """
    project.write(source)
    project.run().assert_outcomes(passed=1, failed=1)
    (trace,) = project.traces()
    result = project.run("--hocket-replay", trace)
    result.stdout.fnmatch_lines(["deadlock: *", "Inputs: slow_path=False, tasks=2"])
    project.write(source.replace("tasks=2", "tasks=0"))
    result = project.run("--hocket-replay", trace)
    result.assert_outcomes(failed=1, deselected=1)
    result.stdout.fnmatch_lines(["*inputs cannot be made again*"])
    project.run().assert_outcomes(passed=2)


def test_passes_proofs_and_refusals(project):
    project.write(f"""{IMPORTS}
        @pytest.mark.hocket(runs=3)
        @quick
        @given(st.integers(0, 3))
        async def test_passes(tasks):
            hocket.sometimes("three tasks", tasks == 3)
            hocket.sometimes("four tasks", tasks == 4)
            assert await count_up(tasks, slow_path=True) == tasks

        @pytest.mark.hocket(prove=True)
        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["trio"])
        @quick
        @given(tasks=st.integers(0, 2))
        async def test_proves(tasks):
            assert await count_up(tasks, slow_path=True) == tasks

        @pytest.mark.hocket(prove=True, runs=2)
        @quick
        @given(st.integers(3, 4))
        async def test_incomplete(tasks):
            await count_up(tasks)
    """)
    result = project.run("-v")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        [
            "incomplete  test_incomplete*",
            "*test_passes: NEVER REACHED in * runs: four tasks",
            "*test_proves*Each of 3 examples was proved.",
        ]
    )
    assert "three tasks" not in result.stdout.str()


def test_a_draw_that_only_another_schedule_reaches_is_varied(project):
    project.write(f"""{IMPORTS}
        @pytest.mark.hocket(runs=8, seed=1)
        @settings(max_examples=30, database=None, derandomize=True)
        @given(st.data())
        async def test_hidden(data):
            order = []

            async def add(number):
                order.append(number)

            async with trio.open_nursery() as nursery:
                nursery.start_soon(add, 1)
                nursery.start_soon(add, 2)
            if order[0] == 2:
                hocket.sometimes("heads", heads := data.draw(st.booleans()))
                hocket.sometimes("tails", not heads)
    """)
    result = project.run()
    result.assert_outcomes(passed=1)
    assert "NEVER REACHED" not in result.stdout.str()


def test_what_is_drawn_in_a_run_is_shrunk_and_replayed(project):
    project.write(f"""{IMPORTS}
        @pytest.mark.hocket
        @quick
        @given(st.data())
        async def test_count(data):
            await checkpoint()
            words = data.draw(st.lists(st.text(), min_size=1, max_size=3))
            tasks = data.draw(st.integers(0, 5 + len(words)), label="tasks")
            assert await count_up(tasks) == tasks

        @pytest.mark.hocket
        @quick
        @given(st.data(), st.randoms())
        async def test_draws_follow_the_schedule(data, chance):
            held = [chance.random()]

            async def add(number):
                held.append(number)
                assert data.draw(st.sampled_from(held[1:]).filter(bool)) in held
                hocket.sometimes("another order", held[1] == 2)

            async with trio.open_nursery() as nursery:
                nursery.start_soon(add, 1)
                nursery.start_soon(add, 2)
    """)
    result = project.run()
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["E*Draw 1: [[]''[]]", "E*Draw 2 (tasks): 2"])
    assert "NEVER REACHED" not in result.stdout.str()
    (trace,) = project.traces()
    project.run("--hocket-replay", trace).stdout.fnmatch_lines(["E*assert 1 == 2", "E*(1 run*"])
