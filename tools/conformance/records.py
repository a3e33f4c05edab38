"""What the real Codex did, as it is kept for `make test` and the manual."""

import json
from collections.abc import Iterable
from pathlib import Path

import attrs
import cattrs

from conformance.scripts import Script

FOLDER = Path(__file__).parent
PLAYS, RACES = FOLDER / "recorded/plays.jsonl", FOLDER / "recorded/races.json"


@attrs.frozen
class Play:
    name: str
    script: str
    results: dict[str, str]
    """By runtime, each step's, with `; ` between them."""


@attrs.frozen
class Trials:
    """One race on one release."""

    race: str
    runtime: str
    predicted: list[str]
    seen: dict[str, int]
    default_design: str
    """The verdict of `prove` on Hocket's own design, with every invariant."""

    @property
    def unpredicted(self) -> list[str]:
        return [outcome for outcome in self.seen if outcome not in self.predicted]


def written_scripts() -> dict[str, Script]:
    lines = (FOLDER / "written.txt").read_text().splitlines()
    rows = (line.split(" | ") for line in lines if line and not line.startswith("#"))
    return {name: Script.parse(script) for name, _, script in rows}


def load_plays() -> list[Play]:
    return [Play(**json.loads(line)) for line in PLAYS.read_text().splitlines()]


def save_plays(plays: Iterable[Play]) -> None:
    PLAYS.parent.mkdir(exist_ok=True)
    PLAYS.write_text("".join(json.dumps(attrs.asdict(play)) + "\n" for play in plays))


def load_trials() -> list[Trials]:
    return cattrs.structure(json.loads(RACES.read_text()), list[Trials])


def save_trials(trials: list[Trials]) -> None:
    RACES.parent.mkdir(exist_ok=True)
    RACES.write_text(json.dumps(cattrs.unstructure(trials), indent=1) + "\n")
