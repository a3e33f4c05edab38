"""What was seen on the real releases is what their designs predict."""

import attrs
import pytest

import hocket
from conformance import page, records
from conformance.predicting import outcomes_of, prove
from conformance.races import RACES, race

TRIALS = records.load_trials()
each = pytest.mark.parametrize("trials", TRIALS, ids=lambda one: f"{one.race}-{one.runtime}")


def test_every_race_was_tried_on_both_releases_and_held_no_surprise():
    assert [one.race for one in TRIALS] == [name for name in RACES for _ in range(2)]
    for one in TRIALS:
        assert sum(one.seen.values()) >= 200
        assert (one.unpredicted, one.default_design) == ([], "proved")


def test_the_page_shows_the_records():
    text = page.PAGE.read_text()
    assert page.refreshed(text) == text


def test_an_outcome_that_was_not_predicted_stands_out(monkeypatch):
    surprise = attrs.evolve(TRIALS[0], seen={"strange": 3})
    monkeypatch.setattr(records, "load_trials", lambda: [surprise])
    assert "**strange: 3, not predicted** |" in page.refreshed(page.HEADING)


@each
def test_sampling_stays_within_the_prediction(trials):
    parameters = {"name": trials.race, "runtime": trials.runtime}
    result = hocket.explore(race, parameters=parameters, runs=15, seed=1, out=None)
    assert result.verdict == "passed", result.report()
    assert set(outcomes_of(result)) <= set(trials.predicted)


@pytest.mark.soundness
@pytest.mark.parametrize("name", ["result-to-victim", "v1-input-and-close"])
def test_a_proof_gives_the_recorded_prediction(name):
    for trials in (one for one in TRIALS if one.race == name):
        result = prove(name, trials.runtime)
        assert (result.verdict, outcomes_of(result)) == ("proved", trials.predicted)
