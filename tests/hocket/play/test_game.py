import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from typer.testing import CliRunner

import hocket
from hocket._data import trace as traces
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket.cli.commands import app
from hocket.play import console

PROGRAMS = Path(__file__).with_name("programs.py")
RACES = Path(__file__).parents[3] / "tools/benchmarks/programs/races.py"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


def play(name, moves, *options):
    target = name if ":" in name else f"{PROGRAMS}:{name}"
    script = moves if isinstance(moves, bytes) else "".join(f"{move}\n" for move in moves)
    return CliRunner().invoke(app, ["play", target, *options], input=script)


def screens(output):
    return re.split(r"^> .*\n", output, flags=re.MULTILINE)


def saved():
    (path,) = Path(".hocket").glob("*.json")
    return path


def test_a_win_is_explained_and_replays():
    done = play("counting", ["ann", "2", "finish"])
    assert done.exit_code == 1
    assert "You win, in 3 moves.\ninvariant: counted" in done.output
    assert "there ann goes next, not andy" in done.output
    assert "noise" not in done.output
    assert hocket.replay(saved()).failure.name == "counted"


def test_a_calm_order_does_not_win():
    done = play("counting", ["finish"])
    assert (done.exit_code, "Nothing broke" in done.output) == (0, True)


def test_steps_without_a_choice_are_skipped():
    first, second = screens(play("counting", ["run ann"]).output)
    assert "0 moves, 2 steps" in first
    assert "Nothing broke" in second


def test_undo_restores_the_screen_even_after_the_end():
    shown = screens(play("counting", ["ann", "ann", "undo", "undo"], "--set", "rounds=2").output)
    assert "count  1" in shown[2]
    assert shown[3] == shown[1]
    assert shown[0].startswith(shown[4])
    assert play("counting", ["finish", "undo", "ann", "andy", "finish"]).exit_code == 1


def test_a_saved_game_replays_as_far_as_it_went():
    play("counting", ["andy", "save"])
    result = hocket.replay(saved())
    assert result.verdict == "incomplete"
    assert result.replayed.name(result.replayed.steps[-1].lane) == "andy"


def test_choices_are_the_players():
    done = play("choosing", ["rain", "undo", "hail", "save", "2"])
    assert "choose one of 3: weather" in done.output
    assert done.exit_code == 1
    assert sorted(traces.read(path).story.schedule for path in Path(".hocket").iterdir()) == [
        [],
        ["0", 2, 1],
    ]


def test_a_timer_fires_early_only_as_a_fault():
    assert play("timing_out", []).exit_code == 0
    done = play("timing_out", ["early clock", "finish"], "--faults", "timers")
    assert (done.exit_code, "TooSlowError" in done.output) == (1, True)


def test_spinning_is_a_livelock_only_if_it_never_ends():
    assert "livelock" in play("spinning", [], "--max-steps", "200").output
    assert "Nothing broke" in play(f"{RACES}:poller", ["run 1", "finish"]).output


def test_the_seed_fixes_random():
    outputs = [play("dicing", ["finish"], "--seed", seed).output for seed in "112"]
    assert outputs[0] == outputs[1] != outputs[2]


def at_a_terminal(target, typist, monkeypatch, **settings):
    """`typist` is given all output so far, and returns the next line."""
    output = io.StringIO()
    monkeypatch.setattr("sys.stdin.isatty", lambda: True, raising=False)
    monkeypatch.setattr("builtins.input", lambda _: typist(output.getvalue()))
    with (
        open_harness(resolve(target), Settings(seed=0, **settings)) as harness,
        redirect_stdout(output),
    ):
        return console.play(harness), output.getvalue()


@pytest.mark.parametrize(
    "target",
    [f"{RACES}:lost_update", f"{RACES}:lock_order", f"{PROGRAMS}:choosing"],
    ids=lambda target: target.rpartition(":")[2],
)
def test_hints_alone_lead_to_a_win(target, monkeypatch):
    def obey_hints(output):
        assert output.count("Try:") < 30
        advice = re.search(r"Try: (.*)\n\Z", output)
        return advice[1] if advice else "hint"

    won, _ = at_a_terminal(target, obey_hints, monkeypatch)
    assert won


def test_a_hint_names_the_race_to_aim_for():
    output = play(f"{RACES}:lock_order", ["hint"]).output
    assert re.search(r"One way: \w+wards takes lock `\w+` before", output)


def test_a_hint_admits_that_the_chance_has_passed():
    assert "Try: undo" in play("choosing", ["sun", "hint"]).output


def test_a_typing_error_costs_nothing_at_a_terminal(monkeypatch):
    lines = iter(["bob", "help", "ann", "andy", "finish"])
    won, output = at_a_terminal(f"{PROGRAMS}:counting", lambda _: next(lines), monkeypatch)
    assert won
    assert "There is no task 'bob'" in output
    assert "follow NAME until TEXT" in output


@pytest.mark.parametrize(
    ("move", "complaint"),
    [
        ("andi", "Did you mean 'andy'?"),
        ("an", "could be: ann, andy"),
        ("3", "Pick 1 to 2"),
        ("run main", "main is blocked"),
        ("follow ann until lunch", "does not lead to 'lunch'"),
        ("undo", "no move to undo"),
        ("\x1b[2J", "\\x1b[2J"),
    ],
)
def test_a_script_stops_at_a_move_that_cannot_be_made(move, complaint):
    done = play("counting", ["", move, "finish"])
    assert done.exit_code == 2
    assert "Line 2 of the moves" in done.output
    assert complaint in done.output


def test_a_script_may_have_a_bom_crlf_and_comments():
    script = b"\xef\xbb\xbfann\r\n\r\n# Now the other.\r\n  andy \r\nfinish"
    assert play("counting", script).exit_code == 1


def test_an_unknown_target_is_refused():
    done = play("countin", [])
    assert (done.exit_code, "Did you mean 'counting'?" in done.output) == (2, True)


def test_a_crowded_position_fits_80_by_24():
    for screen in screens(play("crowd", ["1", "40"]).output):
        lines = screen.splitlines()
        assert "Who goes next?" in lines
        assert len(lines) < 24
        assert all(len(line) < 80 and line.isprintable() for line in lines)


def test_undo_wants_a_number():
    assert "how many moves" in play("counting", ["undo x"]).output
