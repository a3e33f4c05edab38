"""Writes the recorded races into the manual, below a heading that ends its page."""

import itertools
from collections.abc import Iterator
from operator import attrgetter

from conformance import records
from conformance.races import RACES
from conformance.records import Trials
from conformance.scripts import show_step

PAGE = records.FOLDER.parents[1] / "docs/codex.md"
HEADING = "## Each race\n"


def write() -> None:
    PAGE.write_text(refreshed(PAGE.read_text()))


def refreshed(page: str) -> str:
    by_race = itertools.groupby(records.load_trials(), attrgetter("race"))
    lines = (line for name, trials in by_race for line in _section(name, list(trials)))
    return page.partition(HEADING)[0] + HEADING + "".join(f"{line}\n" for line in lines)


def _section(name: str, trials: list[Trials]) -> Iterator[str]:
    race = RACES[name]
    (raced,) = (step for step in race.script.steps if len(step) > 1)
    yield from ("", f"### {name}", "")
    yield f"{race.summary}: `{show_step(raced)}`. Hocket's design: {trials[0].default_design}."
    yield from ("", f"| Outcome | {' | '.join(one.runtime for one in trials)} |")
    yield "|---|" + "---:|" * len(trials)
    outcomes = sorted({it for one in trials for it in (*one.predicted, *one.seen)})
    for outcome in sorted(outcomes, key=lambda it: -sum(one.seen.get(it, 0) for one in trials)):
        cells = " | ".join(_cell(one, outcome) for one in trials)
        yield f"| {outcome.replace(' || ', ', ')} | {cells} |"


def _cell(trials: Trials, outcome: str) -> str:
    if outcome in trials.unpredicted:
        return f"**{trials.seen[outcome]}, not predicted**"
    return str(trials.seen.get(outcome, 0)) if outcome in trials.predicted else ""
