"""Checks each lesson's fix. Its winning moves run with the other pages, in test_docs.py."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hocket._execute.targets import scenarios
from hocket.cli import app
from hocket_actors import DESIGN

LESSONS = sorted((Path(__file__).parents[3] / "docs/lessons").glob("[0-9]*.md"))


def block(lesson, language):
    return re.search(f"^```{language}\n(.*?)^```", lesson.read_text(), re.DOTALL | re.MULTILINE)[1]


def before_and_after(lesson):
    lines = block(lesson, "diff").splitlines(keepends=True)
    return ["".join(line[1:] for line in lines if line[0] != left_out) for left_out in "+-"]


def test_there_are_six_lessons_of_at_most_a_dozen_moves():
    moves = [shlex.split(block(lesson, "console").split("|")[0])[3:] for lesson in LESSONS]
    assert [0 < len(lesson) <= 12 for lesson in moves] == [True] * 6


@pytest.mark.parametrize("lesson", LESSONS[:4], ids=lambda lesson: lesson.stem)
def test_the_diff_turns_failed_into_proved(lesson, tmp_path, monkeypatch):
    program, (before, after) = block(lesson, "python"), before_and_after(lesson)
    command = shlex.split(block(lesson, "sh"))[1:]
    assert program.count(before) == 1
    for verdict, code in {"failed": program, "proved": program.replace(before, after)}.items():
        (tmp_path / verdict).mkdir()
        monkeypatch.chdir(tmp_path / verdict)
        Path(re.match(r"# (\S+)", code)[1]).write_text(code)
        output = CliRunner().invoke(app, command).output
        assert output.startswith(verdict), output


@pytest.mark.parametrize("lesson", LESSONS[4:], ids=lambda lesson: lesson.stem)
def test_the_diff_is_between_the_flaw_and_the_runtime(lesson):
    scenario, name = re.search(r"hocket play (\S+) --flaw (\S+)", block(lesson, "console")).groups()
    (flaw,) = (flaw for flaw in scenarios()[scenario].flaws if flaw.name == name)
    for side, design in zip(before_and_after(lesson), [flaw.change, DESIGN], strict=True):
        source = inspect.getsource(design.residency).splitlines()
        assert set(side.splitlines()) <= set(source)
