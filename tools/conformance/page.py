"""Writes the recorded races into the manual, as the table that ends its page."""

import itertools
from operator import attrgetter

from conformance import records
from conformance.races import RACES
from conformance.records import Trials

PAGE = records.FOLDER.parents[1] / "docs/codex.md"
HEADING = "| Race |"


def write() -> None:
    PAGE.write_text(refreshed(PAGE.read_text()))


def refreshed(page: str) -> str:
    by_race = itertools.groupby(records.load_trials(), attrgetter("race"))
    races = {name: list(trials) for name, trials in by_race}
    runtimes = [one.runtime for one in next(iter(races.values()))]
    lines = [
        f"{HEADING} {' | '.join(runtimes)} |",
        "|---|" + "---:|" * len(runtimes),
        *(
            f"| `{name}`: {RACES[name].summary} | {' | '.join(map(_cell, trials))} |"
            for name, trials in races.items()
        ),
    ]
    return page.partition(HEADING)[0] + "".join(f"{line}\n" for line in lines)


def _cell(trials: Trials) -> str:
    """The predicted outcomes that were seen, of all that were predicted, and any surprise."""
    share = f"{len(trials.seen.keys() & trials.predicted)}/{len(trials.predicted)}"
    surprises = (
        f"**{outcome.replace(' || ', ', ')}: {trials.seen[outcome]}, not predicted**"
        for outcome in trials.unpredicted
    )
    return " ".join([share, *surprises])
