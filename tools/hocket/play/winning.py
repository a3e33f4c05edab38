"""Tells a race, which wins the game, from a mistake that no scheduler is to blame for."""

import re

from hocket._execute.sampler import Sampler
from hocket.play.game import Game
from hocket.play.moves import Finish

NO_RACE = "This is an error in the code, and no win: your moves did not cause it."

_RUNS = 100
# These may lie on a path that only some schedules take, and are typos all the same.
_TYPO = re.compile(r"(Name|Import|ModuleNotFound)Error\b|AttributeError: module ")


def is_won(game: Game) -> bool:
    """Whether the run has failed, and some other schedule passes."""
    end = game.position.story.end
    if not end.failed or _TYPO.match(end.message):
        return False
    start = game.positions[0]
    if not (start.over or game.after(start, Finish()).story.end.failed):
        return True
    if end.kind == "livelock":  # Each run would take all the steps that are allowed.
        return False
    sampler = Sampler(game.harness)
    endings = (sampler.run(number).ending for number in range(_RUNS))
    return any(ending is not None and not ending.failed for ending in endings)
