"""The command line's options and the project's, which pytest reads from its configuration file."""

import re
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any, Literal

import pytest

from hocket._data.text import unknown

_Type = Literal["string", "bool", "int", "float", "linelist"]

_FAIL_ON = ("order", "delay", "unexplored", "barely", "unreached", "unused")
# Each is `hocket_NAME` in the configuration file.
_SETTINGS: dict[str, tuple[_Type, str]] = {
    "all": ("bool", "Explore every async test, marked or not."),
    "budget": ("float", "Seconds for all the tests that set neither runs nor seconds."),
    "seed": ("int", "Seed every search (default: fresh seeds)."),
    "runs": ("int", "Sample at most this many schedules of each test."),
    "seconds": ("float", "Sample each test for at most this long."),
    "strategy": ("string", "Sample with this strategy."),
    "loop": ("string", "trio or asyncio, for a test that does not make it plain."),
    "out": ("string", "Keep traces here (default: .hocket in the rootdir)."),
    "faults": ("string", "Inject these faults, given with commas."),
    "slack": ("float", "Seconds that the steps of a run may take (default: 0.1)."),
    "max_steps": ("int", "Cut a run off after this many steps."),
    "step_seconds": ("float", "Count a step as stuck after this long."),
    "allow": ("linelist", "Real paths that runs may change, and commands that they may start."),
    "keep_going": ("bool", "Count each distinct failure of a test."),
    "plain": ("bool", "Check verdicts with a few runs on the real loop (default: true)."),
    "shrink": ("bool", "Shrink and explain each failure (default: true)."),
    "baseline": ("string", "A file of known failures, which do not fail their tests."),
    "fail_on": ("string", f"What else fails, with commas: {', '.join(_FAIL_ON)}, or all."),
    "json": ("string", "Write a summary of the session to this file."),
}
_TYPED = {
    "budget": "S",
    "seed": "N",
    "runs": "N",
    "seconds": "S",
    "strategy": "NAME",
    "loop": "NAME",
    "out": "DIR",
    "slack": "S",
    "baseline": "FILE",
    "fail_on": "KINDS",
    "json": "FILE",
}
_OF_A_SEARCH = ("runs", "seconds", "faults", "slack", "strategy", "max_steps", "step_seconds")
_PARSERS: dict[_Type, Callable[[str], object]] = {"int": int, "float": float, "string": str}
_HAS_NUMBERS = pytest.version_tuple >= (8, 4)


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("hocket", "exploring the schedules of async tests").addoption
    add("--hocket-replay", metavar="TRACE", help="Run only the trace's test, on its schedule.")
    add("--hocket-steps", action="store_true", help="Show every step of a failure or a replay.")
    add("--hocket-break", type=int, metavar="STEP", help="In a replay, open the debugger there.")
    add("--hocket-accept", action="store_true", help="Write the failures found into the baseline.")
    add("--hocket-all", action="store_true", help=_SETTINGS["all"][1])
    for name, (kind, text) in _SETTINGS.items():
        if name in _TYPED:
            add(
                f"--hocket-{name.replace('_', '-')}",
                type=_PARSERS[kind],
                metavar=_TYPED[name],
                help=text,
            )
        known = kind if _HAS_NUMBERS or kind in ("bool", "linelist") else "string"
        parser.addini(f"hocket_{name}", text, known, default=None)
    parser.addini(
        "hocket_exempt", "Tests to leave alone: node ids, or patterns with *.", "linelist"
    )


def configured(config: pytest.Config, name: str) -> Any:
    """The project's setting, or None."""
    try:
        value, kind = config.getini(f"hocket_{name}"), _SETTINGS[name][0]
        return _PARSERS[kind](value) if isinstance(value, str) else value
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"hocket_{name} in pytest's configuration: {error}") from None


def setting(config: pytest.Config, name: str) -> Any:
    """The command line's, or else the project's."""
    typed = config.getoption(f"hocket_{name}")
    return configured(config, name) if typed is None or typed is False else typed


def check(config: pytest.Config) -> None:
    for name in _SETTINGS:
        configured(config, name)
    if config.getoption("hocket_break") is not None and not config.getoption("hocket_replay"):
        raise pytest.UsageError("--hocket-break needs --hocket-replay.")
    if (budget := setting(config, "budget")) is not None and not 0 < budget < inf:
        raise pytest.UsageError(f"Hocket's budget must be seconds above zero, not {budget}.")
    given = {
        name: setting(config, name) if name in _TYPED else configured(config, name)
        for name in _OF_A_SEARCH
    }
    if given := {name: value for name, value in given.items() if value is not None}:
        from hocket._data.errors import Refused
        from hocket._execute.settings import Settings
        from hocket._execute.targets import portfolio

        try:
            strategy = Settings(**given, out=None).strategy
            if ":" not in str(strategy):  # A project's own may not be importable yet.
                portfolio(strategy)
        except Refused as refusal:
            raise pytest.UsageError(f"Hocket's options: {refusal}") from None


def path(config: pytest.Config, name: str) -> Path | None:
    """One that is typed is as from where pytest was started, and the project's from its root."""
    if typed := config.getoption(f"hocket_{name}"):
        return Path(config.invocation_params.dir, typed)
    return Path(config.rootpath, value) if (value := configured(config, name)) else None


def fail_on(config: pytest.Config) -> frozenset[str]:
    kinds = set((setting(config, "fail_on") or "").replace(",", " ").split())
    for kind in sorted(kinds - {*_FAIL_ON, "all", "none"}):
        raise pytest.UsageError(
            f"hocket_fail_on: {unknown('kind', kind, [*_FAIL_ON, 'all', 'none'])}"
        )
    return frozenset(_FAIL_ON if "all" in kinds else kinds)


def exemptions(config: pytest.Config) -> dict[str, Callable[[str], object]]:
    """Each matches node ids. A folder, file, class or test stands for all that is in it."""
    lines = [line for line in config.getini("hocket_exempt") if not line.startswith("#")]
    return {line: _matching(line.removeprefix("./").rstrip("/")) for line in lines}


def _matching(line: str) -> Callable[[str], object]:
    """Only `*` is special, as a parameter's brackets are part of the id."""
    return re.compile(".*".join(map(re.escape, line.split("*"))) + r"(?:$|/|::|\[)").match
