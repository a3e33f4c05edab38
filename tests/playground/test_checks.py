"""Each lesson's checks, against cheats, honest repairs and mutants of its solution."""

import ast
import copy
import re
from pathlib import Path

import pytest

import hocket
from hocket_playground import lessons
from hocket_playground.grading import first_objection
from hocket_playground.loading import forget_programs, load

pytestmark = [pytest.mark.soundness, pytest.mark.usefixtures("program_folder")]

FOLDER = Path(__file__).parents[2] / "docs/lessons"
LESSONS = {lesson.name.partition("-")[0]: lesson for lesson in lessons.lessons_in(FOLDER)}


def prove(target, faults, isolated):
    return hocket.prove(
        target, faults=faults, isolated=isolated, seed=1, max_steps=1_000, shrink=False, out=None
    )


def objection(lesson, code):
    """Why the checks give no tick, if they give none."""
    forget_programs()
    module, _ = load(lesson.file, code, lesson.function)
    found = first_objection(module, lesson.checks, lesson.helpers, prove)
    return found and found.reason


def main_is_proved(lesson, code):
    forget_programs()
    _, target = load(lesson.file, code, lesson.function)
    return prove(target, lesson.faults, lesson.isolated).verdict == "proved"


def edits(cheats):
    text = Path(__file__).with_name("repairs.diff").read_text()
    for part in re.split("(?m)^== ", text)[1:]:
        heading, _, diff = part.partition("\n")
        name, _, reason = heading.partition(" -> ")
        lesson = LESSONS[name.split()[0]]
        if bool(reason) == cheats:
            yield pytest.param(lesson, lessons._patched(lesson.code, diff), reason, id=name)


@pytest.mark.parametrize("lesson", LESSONS.values(), ids=LESSONS)
def test_the_checks_alone_find_the_race(lesson):
    assert objection(lesson, lesson.code)


@pytest.mark.parametrize(("lesson", "code", "reason"), list(edits(cheats=True)))
def test_a_cheat_is_told_why_it_does_not_count(lesson, code, reason):
    assert re.search(reason, objection(lesson, code) or "a tick")


@pytest.mark.parametrize(("lesson", "code", "_"), list(edits(cheats=False)))
def test_another_honest_repair_counts(lesson, code, _):
    assert objection(lesson, code) is None
    assert lesson.isolated or main_is_proved(lesson, code)  # Those take seconds.


def changes(node):
    """What could stand in its place."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        yield type(node)(**vars(node) | {"body": [ast.Pass()]})
    elif isinstance(node, ast.If | ast.While):
        yield type(node)(**vars(node) | {"test": ast.UnaryOp(ast.Not(), node.test)})
    elif isinstance(node, ast.With | ast.AsyncWith):
        yield ast.If(ast.Constant(True), node.body, [])
    elif isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        yield from [] if is_docstring else [ast.Pass()]


def mutants(code):
    """Each with the line that was changed. `main` is left alone, as the checks do not use it."""
    tree = ast.parse(code)
    parts = [it for it in tree.body if hasattr(it, "name") and it.name not in ("main", "ask")]
    for parent in [tree, *(node for part in parts for node in ast.walk(part))]:
        for field in ("body", "orelse", "finalbody"):
            block = getattr(parent, field, None)
            for index, node in enumerate(copy.copy(block) if isinstance(block, list) else ()):
                for change in changes(node) if parent is not tree or node in parts else ():
                    block[index] = change
                    yield ast.unparse(node).partition("\n")[0], ast.unparse(tree)
                    block[index] = node


# The program still does its job without these.
HARMLESS = {
    "4": ["hocket.show(lambda: {'Free': free})", "with hocket.cancellable():"],
    "7": ["await trio.sleep(0)"],
    "8": ["self.channel = trio.open_memory_channel(2)"],
    "10": ["hocket.note(f'saves a vote for {candidate}')"],
}


@pytest.mark.parametrize("number", LESSONS)
def test_no_mutant_of_a_solution_counts_unless_it_is_harmless(number):
    lesson = LESSONS[number]
    counted = [
        line
        for line, code in mutants(lesson.repaired)
        if not objection(lesson, code) and main_is_proved(lesson, code)
    ]
    assert counted == HARMLESS.get(number, [])


def test_a_lesson_with_no_checks_is_held_to_its_own_main():
    Path("mine.md").write_text((FOLDER / "1-lost-update.md").read_text())
    lesson = lessons.read(Path("mine.md"))
    assert objection(lesson, lesson.repaired) is None
    assert "gave 1" in objection(lesson, f"{lesson.code}\nasync def main(): pass\n")
