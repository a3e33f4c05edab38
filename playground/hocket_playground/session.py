"""Answers the page's requests, with the engine and the game that the command uses."""

import ast
import gc
import json
import linecache
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import attrs

import hocket
from hocket import Refused
from hocket._data import trace as traces
from hocket._data.clock import real_seconds
from hocket._data.schedule import Schedule
from hocket._engine import error_text
from hocket._execute.harness import open_harness
from hocket._execute.settings import DEFAULT_STEP_SECONDS, Settings
from hocket._execute.targets import Target, resolve
from hocket.play.game import Game
from hocket.play.hints import Hint, Hinter
from hocket.play.moves import Follow, IllegalMove
from hocket.play.parsing import obey, parse
from hocket.view.composing import compose
from hocket.view.rendering import page_data
from hocket_playground.board import board

Data = dict[str, Any]

_MAX_STEPS = 10_000  # A browser is slower than the command, and a student less patient.
_MOST_UNDONE_AFTER_A_RELOAD = 30


class Session:
    """Each public method answers the request of its name."""

    _game: Game

    def __init__(self, on_progress: Callable[[int, float], None]) -> None:
        self._on_progress = on_progress
        self._open = ExitStack()
        gc.freeze()  # Or a collection, which looks at every module, would hold up some moves.

    def answer(self, name: str, arguments: str) -> str:
        try:
            reply = getattr(self, name)(**json.loads(arguments))
        except IllegalMove as problem:
            reply = {"error": str(problem), "harmless": True}
        except SyntaxError as error:
            reply = {"error": f"Line {error.lineno}: {error.msg}.", "line": error.lineno}
        except BaseException as error:
            with suppress(BaseException):
                self._open.close()
            reply = {"error": str(error) if isinstance(error, Refused) else error_text(error)}
        return json.dumps(reply, default=partial(attrs.asdict, recurse=False))

    def play(
        self, program: Data, solution: list[Data], seed: int, schedule: Schedule, stops: list[int]
    ) -> Data:
        """`stops` has the length of the schedule after each move."""
        target = self._load(program)
        settings = Settings(seed=seed, faults=program["faults"], max_steps=_MAX_STEPS, out=None)
        self._game = Game(self._open.enter_context(open_harness(target, settings)))
        self._hinter = Hinter(self._game, [Hint(**hint) for hint in solution])
        self._file = program["file"]
        for stop in stops[-_MOST_UNDONE_AFTER_A_RELOAD:]:
            self._game.jump(schedule[:stop])
        return self._board()

    def move(self, line: str) -> Data:
        obey(line, self._game)
        return self._board()

    def hint(self) -> Hint:
        return self._hinter.hint()

    def milestones(self, name: str) -> list[str]:
        """What following the task would come to, in order."""
        follow = parse(f"follow {name}", self._game.position)
        assert isinstance(follow, Follow)
        self._game.after(self._game.position, follow)
        return list(follow.milestones)[:100]

    def explain(self) -> Data:
        return _shown(self._game.trace())

    def view(self, text: str, name: str) -> Data:
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            raise IllegalMove(f"{name} is cut short or is not JSON.") from None
        try:
            return _shown(traces.from_data(data, name))
        except Refused as refusal:  # The game can go on.
            raise IllegalMove(str(refusal)) from None

    def search(self, program: Data, prove: bool, seed: int, original: str) -> Data:
        target = self._load(program)
        search = partial(hocket.prove, isolated=program["isolated"]) if prove else hocket.explore
        result = search(
            target,
            seed=seed,
            faults=program["faults"],
            max_steps=_MAX_STEPS,
            out=None,
            on_progress=lambda now: self._on_progress(now.runs, now.fraction),
        )
        checks = (_definition(code, program["function"]) for code in (program["code"], original))
        reply = {
            "verdict": result.verdict,
            "message": result.message,
            "report": result.report(),
            "keptChecks": len({*checks}) == 1,
        }
        if result.failure is None:
            return reply
        trace = result.failure.details
        race = {"seed": trace.random_seed, "schedule": trace.story.schedule}
        return reply | _shown(trace) | {"ending": result.failure.message, "race": race}

    def _board(self) -> Data:
        stops = [len(position.schedule) for position in self._game.positions[1:]]
        return board(self._game, self._file) | {"stops": stops}

    def _load(self, program: Data) -> Target:
        self._open.close()
        file = Path(program["file"]).absolute()
        compile(program["code"], file.name, "exec", dont_inherit=True)
        for name, module in list(sys.modules.items()):
            if getattr(module, "__file__", None) == str(file):
                del sys.modules[name]
        file.write_text(program["code"], encoding="utf-8")
        linecache.clearcache()
        if "hocket_scenarios" in program["code"] and "hocket_scenarios" not in sys.modules:
            import_module("hocket_scenarios")  # Not on the program's time.
            gc.freeze()
        deadline = real_seconds() + DEFAULT_STEP_SECONDS

        def look(*_: object) -> None:
            if real_seconds() > deadline:
                raise TimeoutError(f"still running after {DEFAULT_STEP_SECONDS:g} s")

        before = signal.signal(signal.SIGURG, look)  # The worker sends it at intervals.
        try:
            return resolve(f"{file.name}:{program['function']}")
        finally:
            signal.signal(signal.SIGURG, before)


def _shown(trace: traces.Trace) -> Data:
    return {"page": page_data(compose(trace)), "trace": json.dumps(traces.to_data(trace))}


def _definition(code: str, function: str) -> tuple[str, ...]:
    """Without its layout and comments."""
    body = ast.parse(code).body
    return tuple(ast.dump(node) for node in body if getattr(node, "name", None) == function)
