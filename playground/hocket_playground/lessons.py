"""Reads a lesson: a Markdown file, which is also its page in the docs, and its checks."""

import ast
import re
import shlex
import tomllib
from argparse import ArgumentError, ArgumentParser
from pathlib import Path

import attrs

from hocket import Refused
from hocket._sweep.checks import Checks
from hocket.play.hints import Hint

_DETAILS = re.compile(r"<details>\s*<summary>.*?</summary>(.*?)</details>", re.DOTALL)


@attrs.frozen
class Part:
    task: str  # Both are Markdown.
    solution: str


@attrs.frozen
class Lesson:
    name: str
    title: str
    story: str
    cause: Part
    fix: Part
    file: str
    function: str
    code: str
    repaired: str
    moves: list[Hint]
    faults: list[str]
    isolated: bool
    checks: str  # The source of a file that imports `student`.
    helpers: dict[str, str]  # The modules that it may import, by file name.


def lessons_in(folder: Path) -> list[Lesson]:
    """In the order of the numbers that their files' names begin with."""

    def order(path: Path) -> tuple[float, str]:
        number = re.match(r"\d+", path.name)
        return int(number[0]) if number else float("inf"), path.name

    return [read(path) for path in sorted(folder.glob("*.md"), key=order) if path.stem != "README"]


def read(path: Path) -> Lesson:
    try:
        return _parsed(path)
    except (ValueError, OSError, ArgumentError, SyntaxError, Refused) as problem:
        raise Refused(f"{path} is not a lesson: {str(problem).removesuffix('.')}.") from None


def stops_in(folder: Path) -> dict[str, str]:
    """What the events that are worth stopping at mean, by name. A folder need not say."""
    path = folder / "stops.toml"
    try:
        stops = tomllib.loads(_text(path)) if path.exists() else {}
    except (ValueError, OSError) as problem:
        raise Refused(f"{path} cannot be read: {problem}.") from None
    return {name: str(meaning) for name, meaning in stops.items()}


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def _parsed(path: Path) -> Lesson:
    text = _text(path)
    title = _find(r"\A\s*# ([^\n]+)", text, "a title")
    code = _block("python", text)
    command = _find(r"^hocket prove ([^\n]*)", _block("sh", text), "a `hocket prove` command")
    target, *options = shlex.split(command)
    file, _, function = target.rpartition(":")
    if not (file.endswith(".py") and file[:-3].isidentifier() and function.isidentifier()):
        raise ValueError(f"its target should be like race.py:main, not {target}")
    parser = ArgumentParser(exit_on_error=False, add_help=False)
    parser.add_argument("--faults", action="append", default=[])
    parser.add_argument("--isolated", action="store_true")
    given, others = parser.parse_known_args(options)
    if others:
        raise ValueError(f"its command may have only --faults and --isolated, not {others[0]}")
    checks, helpers = path.parent / "checks" / f"{path.stem}.py", {}
    if checks.exists():
        source = _text(checks)
        beside = sorted(it for it in checks.parent.glob("*.py") if it.stem.isidentifier())
        helpers = {it.name: _text(it) for it in beside if it.name not in (checks.name, file)}
    else:
        source = _own_checks(code, function, ",".join(given.faults), given.isolated)
    Checks.read(source.encode(), f"checks/{checks.name}")
    return Lesson(
        path.stem,
        title,
        _find(r"\A\s*# [^\n]+\n(.*?)^```python", text, "its program").strip(),
        _part("Cause it", text),
        _part("Fix it", text),
        file,
        function,
        code,
        _patched(code, _block("diff", text)),
        _moves(_block("moves", text)),
        given.faults,
        given.isolated,
        source,
        helpers,
    )


def _own_checks(code: str, function: str, faults: str, isolated: bool) -> str:
    """For a lesson with no file of checks: its function as it was, with the student's others."""
    defined = (it for it in ast.parse(code).body if getattr(it, "name", None) == function)
    original = "\n".join(map(ast.unparse, defined))
    return f'''import student

FAULTS = {faults!r}
ISOLATED = {isolated}

exec({original!r}, vars(student))


async def check_{function}():
    """The lesson's own `{function}` passes."""
    await student.{function}()
'''


def _find(pattern: str, text: str, what: str) -> str:
    if found := re.search(pattern, text, re.DOTALL | re.MULTILINE):
        return found[1]
    raise ValueError(f"it lacks {what}")


def _block(language: str, text: str) -> str:
    return _find(f"^```{language}\n(.*?)^```", text, f"a `{language}` block")


def _part(heading: str, text: str) -> Part:
    section = _find(rf"^## {heading}\n(.*?)(?=^## |\Z)", text, f"the section `## {heading}`")
    solution = _find(_DETAILS.pattern, section, f"a solution inside <details> in `{heading}`")
    return Part(_DETAILS.sub("", section).strip(), solution.strip())


def _patched(code: str, diff: str) -> str:
    for hunk in re.split(r"^@@.*\n", diff, flags=re.MULTILINE):
        lines = [line or " " for line in hunk.splitlines()]
        before, after = ("".join(f"{x[1:]}\n" for x in lines if x[0] != sign) for sign in "+-")
        if lines and code.count(before) != 1:
            raise ValueError(f"its diff must fit one place in the program, at {lines[0].strip()!r}")
        code = code.replace(before, after)
    return code


def _moves(script: str) -> list[Hint]:
    """A comment is the reason for the move below it."""
    moves, reason = [], ""
    for line in filter(None, map(str.strip, script.splitlines())):
        if line.startswith("#"):
            reason = f"{reason} {line[1:].strip()}".strip()
        else:
            moves.append(Hint(reason or "You can still win.", line))
            reason = ""
    return moves
