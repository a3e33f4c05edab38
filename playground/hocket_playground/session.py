"""Answers the page's requests, with the engine and the game that the command uses.

Each request carries the program and the game so far. So Python can be started afresh at any time,
and the page goes on where it was.
"""

import ast
import gc
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

import attrs

import hocket
from hocket import Refused, Result
from hocket._data import trace as traces
from hocket._engine import error_text
from hocket._execute.determinism import NotDeterministic
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket.play.game import Game
from hocket.play.hints import Hint, Hinter
from hocket.play.moves import Finish, IllegalMove, Move
from hocket.play.parsing import obey
from hocket.view.composing import compose
from hocket.view.rendering import page_data
from hocket_playground.board import board, stops
from hocket_playground.grading import first_objection
from hocket_playground.loading import forget_programs, load
from hocket_playground.printing import Printed
from hocket_playground.wording import ending, without_options

Data = dict[str, Any]

_MAX_STEPS = 10_000  # A browser is slower than the command, and a student less patient.
_MOST_UNDONE_AFTER_A_RELOAD = 30


class Session:
    """Each public method answers the request of its name."""

    _game: Game

    def __init__(self, on_progress: Callable[[int, float], None]) -> None:
        self._on_progress = on_progress
        self._open = ExitStack()
        self._printed = Printed()
        self._playing: object = None  # What `_game` was made from, while it can go on.
        self._file = ""
        gc.freeze()  # Or a collection, which looks at every module, would hold up some moves.

    def answer(self, name: str, arguments: str) -> str:
        try:
            with redirect_stdout(self._printed), redirect_stderr(self._printed):
                reply = getattr(self, name)(**json.loads(arguments))
        except IllegalMove as problem:
            reply = {"error": str(problem), "harmless": True}
        except BaseException as error:
            with suppress(BaseException):
                self._end_game()
            reply = self._told(error) | {"printed": self._printed.text}
        return json.dumps(reply, default=partial(attrs.asdict, recurse=False))

    def play(self, program: Data, lesson: Data | None, game: Data, move: str = "") -> Data:
        self._resume(program, lesson, game)
        if move:
            obey(move, self._game)
        return board(self._game, self._file) | {
            "stops": self._stops(),
            "printed": self._printed_after(Move()),
            "isTheLessons": lesson is not None and _same(program["code"], lesson["code"]),
        }

    def hint(self, program: Data, lesson: Data | None, game: Data) -> Hint:
        self._resume(program, lesson, game)
        return self._hinter.hint()

    def until(self, program: Data, lesson: Data | None, game: Data, name: str) -> Data:
        self._resume(program, lesson, game)
        return {"stops": stops(self._game, name)}

    def explain(self, program: Data, lesson: Data | None, game: Data) -> Data:
        self._resume(program, lesson, game)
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

    def search(self, program: Data, lesson: Data | None, prove: bool, seed: int) -> Data:
        module, target = self._load(program)
        search = partial(self._search, prove, seed)
        result = search(target, program["faults"], program["isolated"])
        reply, race = _reported(result), None
        if result.failure is not None:
            trace = result.failure.details
            schedule = trace.story.schedule
            race = {"seed": trace.random_seed, "schedule": schedule, "stops": [len(schedule)]}
        if lesson is not None and result.verdict == "proved":
            objection = first_objection(module, lesson["checks"], lesson["helpers"], search)
            if objection is not None:
                told = f"{objection.promise or objection.check}\n{objection.reason}"
                return _reported(objection.result) | {"verdict": "objection", "message": told}
        return reply | {"race": race, "printed": self._printed_by(program, race, result)}

    def _search(
        self, prove: bool, seed: int, target: Target | str, faults: Any, isolated: bool
    ) -> Result:
        search = partial(hocket.prove, isolated=isolated) if prove else hocket.explore
        return search(
            target,
            seed=seed,
            faults=faults,
            max_steps=_MAX_STEPS,
            out=None,
            on_progress=lambda now: self._on_progress(now.runs, now.fraction),
        )

    def _printed_by(self, program: Data, race: Data | None, result: Result) -> str:
        """The failing run, or else the one that Finish makes."""
        if self._printed.runs_print and result.verdict != "refused":
            with suppress(IllegalMove):
                self._resume(program, None, race or {"seed": 0, "schedule": [], "stops": []})
                return self._printed_after(Move() if race else Finish())
        return self._printed.text

    def _printed_after(self, move: Move) -> str:
        if self._printed.runs_print:
            self._printed.forget_run()
            self._game.after(self._game.position, move)
        return self._printed.text

    def _resume(self, program: Data, lesson: Data | None, game: Data) -> None:
        """`game["stops"]` has the length of its schedule after each move."""
        wanted = program, lesson, game["seed"]
        if self._playing != wanted:
            _, target = self._load(program)
            settings = Settings(
                seed=game["seed"], faults=program["faults"], max_steps=_MAX_STEPS, out=None
            )
            self._game = Game(self._open.enter_context(open_harness(target, settings)))
            solution = lesson["moves"] if lesson else []
            self._hinter = Hinter(self._game, [Hint(**hint) for hint in solution])
            self._playing = wanted
        if (self._game.position.schedule, self._stops()) != (game["schedule"], game["stops"]):
            del self._game.positions[1:]
            try:
                for stop in game["stops"][-_MOST_UNDONE_AFTER_A_RELOAD:]:
                    self._game.jump(game["schedule"][:stop])
            except NotDeterministic:
                self._end_game()
                raise IllegalMove("The moves do not fit this code. Press Play again.") from None

    def _stops(self) -> list[int]:
        return [len(position.schedule) for position in self._game.positions[1:]]

    def _end_game(self) -> None:
        self._playing = None
        self._open.close()

    def _load(self, program: Data) -> tuple[ModuleType, Target]:
        self._end_game()
        self._printed.clear()
        self._file = program["file"]
        forget_programs()
        if "hocket_scenarios" in program["code"] and "hocket_scenarios" not in sys.modules:
            import_module("hocket_scenarios")  # Not on the program's time.
            gc.freeze()
        return load(self._file, program["code"], program["function"])

    def _told(self, error: BaseException) -> Data:
        if isinstance(error, SyntaxError):
            return {"error": f"Line {error.lineno}: {error.msg}.", "line": error.lineno}
        text = without_options(str(error)) if isinstance(error, Refused) else error_text(error)
        for frame, line in reversed(list(walk_tb(error.__traceback__))):
            if frame.f_code.co_filename == str(Path(self._file).absolute()):
                return {"error": f"Line {line}: {text}", "line": line}
        return {"error": text}


def _reported(result: Result) -> Data:
    reply = {
        "verdict": result.verdict,
        "message": without_options(result.message),
        "report": without_options(result.report()),
        "hasOneSchedule": "--faults lag" in result.message,
    }
    if (failure := result.failure) is None:
        return reply
    return reply | _shown(failure.details) | {"message": ending(failure.kind, failure.message)}


def _shown(trace: traces.Trace) -> Data:
    return {"page": page_data(compose(trace)), "trace": json.dumps(traces.to_data(trace))}


def _same(code: str, other: str) -> bool:
    """Apart from layout and comments."""
    return ast.dump(ast.parse(code)) == ast.dump(ast.parse(other))
