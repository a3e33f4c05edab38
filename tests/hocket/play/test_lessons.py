"""Plays both parts of each lesson with the commands that it gives."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from hocket import Refused
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket.cli.commands import app
from hocket.play.game import Game
from hocket.play.hints import Hinter
from hocket.play.parsing import obey
from hocket_playground import lessons

FOLDER = Path(__file__).parents[3] / "docs/lessons"
LESSONS = lessons.lessons_in(FOLDER)
SLOW = ["13-codex-lost-mail"]
each_lesson = pytest.mark.parametrize(
    "lesson",
    [
        pytest.param(it, id=it.name, marks=[pytest.mark.soundness] * (it.name in SLOW))
        for it in LESSONS
    ],
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


def hocket(command, lesson, code, *options, moves=()):
    Path(lesson.file).write_text(code)
    arguments = [command, f"{lesson.file}:{lesson.function}", *options]
    arguments += [f"--faults={kind}" for kind in lesson.faults]
    return CliRunner().invoke(app, arguments, input="".join(f"{move}\n" for move in moves)).output


def win_by_hints(lesson, first_moves, solution):
    """Returns the moves that the hints named."""
    Path(lesson.file).write_text(lesson.code)
    target, named = resolve(f"{lesson.file}:{lesson.function}"), []
    with open_harness(target, Settings(seed=0, faults=lesson.faults)) as harness:
        game = Game(harness)
        hinter = Hinter(game, solution)
        for move in first_moves:
            obey(move, game)
        while not game.position.story.end.failed:
            named.append(hinter.hint().move)
            assert named[-1] and len(named) < 40, named
            obey(named[-1], game)
    return named


def test_they_are_in_the_order_of_their_numbers():
    assert [lesson.title.partition(".")[0] for lesson in LESSONS] == [str(n) for n in range(1, 14)]


@each_lesson
def test_the_moves_win_and_a_calm_order_does_not(lesson):
    assert "Nothing broke" in hocket("play", lesson, lesson.code, moves=["finish"])
    output = hocket("play", lesson, lesson.code, moves=[hint.move for hint in lesson.moves])
    assert f"You win, in {len(lesson.moves)} move" in output, output
    assert "writes world" not in output
    assert "self.fail(" not in output


@pytest.mark.soundness
@each_lesson
def test_the_repair_is_proved(lesson):
    output = hocket("prove", lesson, lesson.repaired, *["--isolated"] * lesson.isolated)
    assert output.startswith("proved"), output


@pytest.mark.parametrize("lesson", [LESSONS[0], LESSONS[6], LESSONS[9]], ids=lambda it: it.name)
def test_the_first_hint_is_the_first_move_although_the_rest_win_without_it(lesson):
    assert win_by_hints(lesson, [], lesson.moves)[:2] == [hint.move for hint in lesson.moves[:2]]


@pytest.mark.soundness
@pytest.mark.parametrize("mistake", ["await trio.slep(0)", "seen == 0 or sen", "assert seen == 5"])
def test_a_mistake_is_no_win(mistake):
    lesson, line = LESSONS[0], '    await ask(address, "set"'
    code = lesson.code.replace(line, f"    {mistake}\n{line}")
    output = hocket("play", lesson, code, moves=["follow alice", "finish"])
    assert "an error in the code" in output and "You win" not in output, output


@each_lesson
def test_after_a_loss_the_hints_lead_back_to_the_solution(lesson):
    named = win_by_hints(lesson, ["finish"], lesson.moves)
    assert named[0] == "undo"
    assert len(named) <= 1 + len(lesson.moves)


@pytest.mark.soundness
@each_lesson
def test_hints_that_know_no_solution_win_too(lesson):
    assert "undo" not in win_by_hints(lesson, [], ())


def test_hints_take_back_as_many_moves_as_it_takes():
    lesson = LESSONS[5]
    astray = ["follow sender until Pinned", "follow evictor", "finish"]
    assert win_by_hints(lesson, astray, lesson.moves)[0] == "undo 3"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("```moves", "```", "lacks a `moves` block"),
        ("## Fix it", "## Mend it", "lacks the section `## Fix it`"),
        ("-    seen = await", "-    saw = await", "diff must fit one place"),
        ("prove counter.py:main", "prove counter.py:main --bound 1", "not --bound"),
        ("prove counter.py:main", "prove ../counter.py:main", "should be like race.py:main"),
    ],
)
def test_a_faulty_lesson_is_refused_by_name(old, new, complaint):
    Path("mine.md").write_text((FOLDER / "1-lost-update.md").read_text().replace(old, new))
    with pytest.raises(Refused, match=f"mine.md is not a lesson: .*{complaint}"):
        lessons.read(Path("mine.md"))
