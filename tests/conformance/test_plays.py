"""The designs give the results that the real releases gave. No Codex is run."""

import re
from pathlib import Path

import attrs
import pytest

from conformance import records
from conformance.comparing import differences
from conformance.generating import generate, shrink
from conformance.on_hocket import play_on_hocket
from conformance.scripts import Script
from hocket_actors import DESIGN, DESIGNS

PLAYS = records.load_plays()
WRITTEN = [play for play in PLAYS if not play.name.startswith("generated-")]
GENERATED = PLAYS[len(WRITTEN) :]
RULES = (Path(__file__).parents[2] / "docs/rules.md").read_text()
OLD, NEW = RELEASES = "codex-0.146", "codex-0.177"

# The scripts that show each row of the table of differences in docs/rules.md.
SHOWN_BY = {
    "Unread mail": "v2-kill v1-redirect v1-close-unread",
    "Queue-only mail": "v2-idle-mail v2-cold-send",
    "A cold parent's result": "v2-cold-parent v2-restart-below",
    "The result of a follow-up": "v2-sibling",
    "A cold agent's status": "v2-interrupt-cold",
    "A reloaded or resumed agent's status": (
        "v2-reloaded-stays v2-reloaded-interrupted v1-limit v1-closed-edge-hides v1-no-room-below"
    ),
    "A resident that cannot be evicted": "v2-spared-goes-last",
    "A spawn that is refused for its name": "v2-dup-evicts",
    "A name of 65 characters": "v2-self",
    "V1 results": "v1-results v1-shutdown-notice",
    "V1 input or a result during a turn's last step": "v1-steer v1-late-result",
    "V1 input to the root": "v1-follow-root",
    "A second close": "v1-tree",
    "Resume by id": "v1-reparent v1-too-deep",
    "A V1 restart": "v1-kill",
}


def departures(play, runtime, design):
    script = Script.parse(play.script)
    return differences(script, play.results[runtime].split("; "), play_on_hocket(design, script))


@pytest.mark.parametrize("runtime", RELEASES)
@pytest.mark.parametrize(
    "plays",
    [
        pytest.param(WRITTEN, id="written"),
        pytest.param(GENERATED[:60], id="generated"),
        pytest.param(GENERATED[60:], id="more", marks=pytest.mark.soundness),
    ],
)
def test_a_design_does_what_its_release_did(plays, runtime):
    found = {play.name: departures(play, runtime, DESIGNS[runtime]) for play in plays}
    assert found and not {name: lines for name, lines in found.items() if lines}


def test_the_records_are_of_these_scripts():
    written = {name: str(script) for name, script in records.written_scripts().items()}
    assert {play.name: play.script for play in WRITTEN} == written
    assert len(GENERATED) >= 500
    assert [play.script for play in GENERATED[:10]] == [str(generate(seed)) for seed in range(10)]


@pytest.mark.parametrize(
    "part", ["residency", "session", "worker", "restored_status", "find_obstacle", "deliver"]
)
def test_a_part_of_the_other_release_is_noticed(part):
    mixed = attrs.evolve(DESIGNS[NEW], **{part: getattr(DESIGNS[OLD], part)})
    assert any(departures(play, NEW, mixed) for play in PLAYS)


def test_a_difference_shrinks():
    def differs(script):
        return play_on_hocket(DESIGNS[OLD], script) != play_on_hocket(DESIGNS[NEW], script)

    script = Script.parse(
        "capacity=1: root list; root spawn a m1; a step; a finish m2; . loaded; root mail;"
        "root send a m3; . edges; root spawn b m4; . running"
    )
    shortest = "capacity=1: root spawn a m1; a finish m2; root send a m3; root spawn b m4"
    assert str(shrink(script, differs)) == shortest


def test_the_table_of_differences_is_what_the_runs_show():
    table = RULES.split("## Differences from Codex")[1].split("\n## ")[0]
    assert re.findall(r"^\| (.*?) \|", table, re.MULTILINE) == ["Topic", *SHOWN_BY]
    cited = {name for names in SHOWN_BY.values() for name in names.split()}
    shown = {it.name for it in WRITTEN if any(departures(it, one, DESIGN) for one in RELEASES)}
    assert cited == shown


def test_the_written_scripts_name_real_rules():
    rows = (line.split(" | ") for line in (records.FOLDER / "written.txt").read_text().splitlines())
    named = {rule for row in rows if len(row) == 3 for rule in row[1].split()}
    assert named and named <= set(re.findall(r"^- \*\*([A-Z]\d)", RULES, re.MULTILINE))


def test_the_marked_rules_are_those_that_depart_from_their_sources():
    listed = set(re.findall(r"\b[A-Z]\d\b", RULES.split("## Sources")[1]))
    assert set(re.findall(r"(\w+)†", RULES)) == listed
