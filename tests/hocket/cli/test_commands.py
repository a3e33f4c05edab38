import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hocket_scenarios import catalogue


def test_json_has_one_object_per_target_and_the_worst_exit_code(hocket):
    done = hocket("run", "races.py:starved", "races.py:poller", "--seed", 7, "--runs", 50, "--json")
    failed, passed = done.objects
    assert done.exit_code == 1
    assert (failed["target"], failed["verdict"], failed["seed"]) == (
        "races.py:starved",
        "failed",
        7,
    )
    assert failed["failure"]["kind"] == "exception"
    assert sum(failed["outcomes"].values()) == failed["runs"] - 1
    assert Path(failed["failure"]["trace"]).parent == Path(".hocket")
    assert (passed["verdict"], passed["runs"], passed["failure"]) == ("passed", 50, None)
    assert passed["outcomes"] == {"None": 50}


def test_what_the_program_prints_stays_out_of_the_json(hocket):
    Path("noisy.py").write_text(
        "import os\nprint('importing')\n"
        "async def main():\n    print('running')\n    os.write(1, b'directly\\n')\n"
    )
    command = [sys.executable, "-m", "hocket", "run", "noisy.py:main", "--runs", "2", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == 1
    assert {"importing", "running", "directly"} == set(done.stderr.split())


def test_a_pass_prints_its_fresh_seed_and_leaves_no_files(hocket):
    first, second = (hocket("run", "races.py:poller", "--runs", 3) for _ in range(2))
    assert first.exit_code == 0
    assert first.output.split("seed ")[1] != second.output.split("seed ")[1]
    assert not Path(".hocket").exists()


def test_list_names_each_scenario_with_its_flaws(hocket):
    flaws = {entry["name"]: entry["flaws"] for entry in hocket("list", "--json").objects}
    assert "double-load" in flaws["concurrent-resume"]
    assert "--flaw unpinned-eviction" in hocket("list").output


def test_list_gives_the_targets_in_ones_own_file(hocket):
    Path("own.py").write_text(
        "import hocket\nasync def run(flaw, *, size=2): pass\n"
        "MINE = hocket.Scenario('mine', 'It is mine', run)\n"
    )
    assert hocket("list", "own.py").output == "own.py:MINE: It is mine\n  --set size=2\n"
    Path("none.py").write_text("")
    assert "has no hocket.Scenario" in hocket("list", "none.py").output


def test_run_without_a_target_runs_every_scenario(hocket, monkeypatch):
    monkeypatch.setattr(catalogue, "SCENARIOS", catalogue.SCENARIOS[::20])
    listed = [entry["name"] for entry in hocket("list", "--json").objects]
    assert len(listed) == 4
    assert [r["target"] for r in hocket("run", "--runs", 1, "--json").objects] == listed


def test_several_targets_get_a_line_each_unless_there_is_more_to_know(hocket):
    Path("three.py").write_text(
        "import hocket\n"
        "async def quiet(): hocket.sometimes('it rains', True)\n"
        "async def dry(): hocket.sometimes('it snows', False)\n"
        "async def wrong(): assert False\n"
    )
    arguments = ["run", "three.py:quiet", "three.py:dry", "three.py:wrong", "--runs", 5]
    brief = hocket(*arguments)
    quiet, dry, unreached, wrong, *rest = brief.output.splitlines()
    assert quiet.startswith("passed  three.py:quiet") and dry.startswith("passed  three.py:dry")
    assert unreached == "  NEVER REACHED: it snows"
    assert wrong.startswith("failed") and "exception: AssertionError" in rest
    assert '2 passed, 1 failed, in 3 runs. 1 "sometimes" NEVER REACHED.' in rest
    assert brief.exit_code == 1
    assert "it rains" in hocket(*arguments, "--verbose").output
    assert "it rains" in hocket(*arguments[:2]).output


def test_a_flaw_and_its_parameters_are_replayed(hocket):
    arguments = ["concurrent-resume", "--flaw", "double-load", "--set", "capacity=2", "--no-shrink"]
    (found,) = hocket("run", *arguments, "--seed", 1, "--json").objects
    (again,) = hocket("replay", found["failure"]["trace"], "--json").objects
    assert again["failure"]["name"] == found["failure"]["name"] == "one-session"


def test_a_module_and_a_partial_are_targets(hocket):
    Path("package").mkdir()
    Path("package/__init__.py").write_text("LIMIT = 3\n")
    Path("package/module.py").write_text(
        "from functools import partial\nfrom . import LIMIT\n"
        "async def check(size, step=1):\n    assert size * step < LIMIT\n"
        "small = partial(check, 2)\n"
    )
    assert hocket("run", "package.module:small", "package/module.py:small").exit_code == 0
    assert hocket("run", "package.module:small", "--set", "step=2").exit_code == 1


@pytest.mark.parametrize(
    ("options", "code", "verdict"),
    [([], 0, "proved"), (["--runs", 1], 3, "incomplete"), (["--set", "most=1"], 1, "failed")],
)
def test_prove_has_the_exit_codes_of_the_contract(hocket, options, code, verdict):
    Path("dice.py").write_text(
        "import hocket\nasync def main(most=2):\n    assert hocket.choose([1, 2]) <= most\n"
    )
    done = hocket("prove", "dice.py:main", *options, "--json")
    assert (done.exit_code, done.objects[0]["verdict"]) == (code, verdict)


def test_the_printed_command_replays(hocket):
    last_line = hocket("run", "races.py:lock_order", "--seed", 1).output.splitlines()[-1]
    again = hocket(*last_line.removeprefix("Replay: hocket ").split())
    assert again.exit_code == 1
    assert "cycle: " in again.output


def test_a_trace_replays_from_another_folder(hocket, trace):
    path = trace.resolve()
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    assert hocket("replay", path).exit_code == 1


def test_a_trace_that_was_moved_still_replays(hocket, trace):
    assert hocket("replay", shutil.move(trace, "downloaded.json")).exit_code == 1


def test_a_passing_trace_can_be_saved_and_replayed(hocket):
    (saved,) = hocket("run", "races.py:poller", "--runs", 3, "--save-passing", "--json").objects
    again = hocket("replay", saved["passing_trace"], "--steps")
    assert again.exit_code == 0
    assert "worker" in again.output


def test_help_imports_no_engine():
    script = "import sys, hocket.cli.commands as it; it.app(['--help'], standalone_mode=False); "
    script += "print('trio' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert {"list", "run", "prove", "replay", "view", "play", "store"} <= set(done.stdout.split())
    assert done.stdout.endswith("False\n")


def in_a_new_process(*arguments):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONHASHSEED"}
    command = [sys.executable, "-m", "hocket", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_a_program_that_depends_on_the_hash_of_a_string_replays(hocket):
    Path("names.py").write_text("async def main():\n    return hash('key')\n")
    first, second = (in_a_new_process("run", "names.py:main", "--json") for _ in range(2))
    assert json.loads(first.stdout)["outcomes"] == json.loads(second.stdout)["outcomes"]


def test_a_task_that_swallows_everything_does_not_hang_the_exit(hocket):
    Path("stubborn.py").write_text(
        "import trio\nasync def main():\n    while True:\n"
        "        try: await trio.sleep(1)\n        except BaseException: pass\n"
    )
    assert in_a_new_process("run", "stubborn.py:main", "--max-steps", "100").returncode == 1


def test_a_program_that_changes_folder_does_not_misplace_its_trace(hocket, tmp_path):
    Path("moves.py").write_text("import os\nasync def main():\n    os.chdir('..')\n    1 / 0\n")
    (result,) = hocket("run", "moves.py:main", "--json").objects
    assert Path.cwd() == tmp_path
    assert hocket("replay", result["failure"]["trace"]).exit_code == 1
