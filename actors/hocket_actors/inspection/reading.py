"""What `show` and `check` say of a folder, be it a runtime's or a Codex home."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import attrs

from hocket_actors.inspection import checks, listing
from hocket_actors.inspection.codex import checks as codex_checks
from hocket_actors.inspection.codex import listing as codex_listing
from hocket_actors.inspection.codex.home import read_home
from hocket_actors.inspection.codex.layout import is_codex_home
from hocket_actors.inspection.survey import holds_only_codex, take_survey


@attrs.frozen
class Reading:
    rows: Callable[[], Iterable[listing.Row]]
    check: Callable[[], list[checks.Finding]]
    rollouts: int
    unavailable: list[str]
    changed: bool
    left_out: str | None = None
    """What was not read, though nothing is wrong with it."""


def read(folder: Path) -> Reading:
    return _read_codex(folder) if holds_only_codex(folder) else _read_runtime(folder)


def _read_runtime(folder: Path) -> Reading:
    survey = take_survey(folder)
    mixed = "this is a Codex home too; move hocket.json and rollouts/ away to read Codex's part"
    return Reading(
        partial(listing.rows, survey),
        partial(checks.check, survey),
        len(survey.rollouts) + len(survey.unreadable),
        list(survey.unavailable.values()),
        survey.changed,
        mixed if is_codex_home(folder) else None,
    )


def _read_codex(folder: Path) -> Reading:
    home = read_home(folder)
    return Reading(
        partial(codex_listing.rows, home),
        partial(codex_checks.check, home),
        len(home.files),
        list(home.unavailable.values()),
        home.changed,
    )
