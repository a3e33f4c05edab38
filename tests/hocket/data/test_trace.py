import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hocket
from hocket import Refused
from hocket._data import trace as traces

FIXTURES = Path(__file__).parents[2] / "fixtures" / "trace-v1"
SAMPLES = sorted(FIXTURES.glob("*.json"))
SAMPLE = FIXTURES / "exception.json"


def written(tmp_path, content):
    path = tmp_path / "trace.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("kind", ["exception", "deadlock", "invariant"])
def test_a_stored_trace_opens_whole_and_replays(kind):
    path = FIXTURES / f"{kind}.json"
    migrated = {"version": 4, "model": {"version": 1}}
    assert traces.to_data(traces.read(path)) == json.loads(path.read_text()) | migrated
    assert hocket.replay(path).failure.kind == kind


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_trace_replays_in_the_model_of_its_version(version):
    path = FIXTURES.parent / "trace-world" / f"{version}.json"
    assert hocket.replay(path).outcomes == {traces.read(path).story.end.message: 1}


def test_a_trace_saved_again_by_an_editor_reads_as_before(tmp_path):
    text = json.dumps(json.loads(SAMPLE.read_text()), indent=2).replace("\n", "\r\n\r\n")
    assert traces.read(written(tmp_path, f"\ufeff\r\n{text}\r\n")) == traces.read(SAMPLE)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "cut short or is not JSON"),
        (SAMPLE.read_text()[:500], "cut short"),
        (b"\x80\x81", "not JSON"),
        ('{"name": "a package"}', "not a Hocket trace"),
        ("[]", "not a Hocket trace"),
        ("[" * 200_000, "nested too deeply"),
        ('{"format": "hocket-trace", "version": 5}', "version 5.*Upgrade"),
        ('{"format": "hocket-trace", "version": 1}', "damaged"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, said):
    with pytest.raises(Refused, match=said):
        traces.read(written(tmp_path, content))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = written(tmp_path, "")
    with path.open("wb") as file:
        file.truncate(traces.MOST_BYTES + 1)
    with pytest.raises(Refused, match="256 MiB"):
        traces.read(path)


def test_a_targets_name_cannot_steer_the_file(tmp_path):
    async def fails(change):
        raise ValueError

    scenario = hocket.Scenario("../../\x1b$(up) " + "x" * 300, "", fails)
    path = hocket.explore(scenario, out=tmp_path).failure.trace
    assert path.parent == tmp_path
    assert path.stem.replace("-", "").isalnum()


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from slots(value[key])


JUNK = st.sampled_from(
    [None, True, -1, 0, 7, 10**30, 1.5, "", "0", "0.9", "clock", "hurry", "\x1b\x00", [], [[]], {}]
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=True), st.lists(JUNK, max_size=2))
def test_a_damaged_trace_gets_a_verdict_and_never_a_crash(sample, rng, junk):
    data = json.loads(sample.read_text())
    for value in junk or ["deleted"]:
        owner, key = rng.choice(list(slots(data)))
        if junk:
            owner[key] = value
        else:
            del owner[key]
    try:
        trace = traces.from_data(data, "trace.json")
    except Refused as refusal:
        assert str(refusal).startswith("trace.json ")
        return
    result = hocket.replay(trace, f"{FIXTURES / 'programs.py'}:{sample.stem}")
    assert result.report().replace("\n", "").isprintable()


WITH_VARIABLES = FIXTURES.with_name("trace-variables") / "v2.json"


def test_a_stored_trace_keeps_its_variables():
    stored = json.loads(WITH_VARIABLES.read_text())
    migrated = {"version": 4, "model": stored.get("model", {}) | {"version": 2}}
    assert traces.to_data(traces.read(WITH_VARIABLES)) == stored | migrated
    assert "account['balance']: 1 → 1" in hocket.replay(WITH_VARIABLES).report()


def test_an_access_at_a_line_that_is_not_listed_is_damage():
    stored = json.loads(WITH_VARIABLES.read_text())
    stored["story"]["steps"][0]["accesses"][0]["place"] = 999
    with pytest.raises(hocket.Refused, match="a source line that it does not list"):
        traces.from_data(stored, "it")


def test_a_stored_livelock_gains_the_start_of_its_loop():
    path = FIXTURES.parent / "trace-livelock" / "v2.json"
    end = traces.read(path).story.end
    assert f"after step {end.loop_from}," in end.message
    assert hocket.replay(path).failure.kind == "livelock"


@pytest.mark.parametrize(
    ("version", "said"), [("v2", "the network takes 2 ms"), ("v3", "delay of 2 ms")]
)
def test_a_stored_trace_is_late_in_the_way_of_its_version(version, said):
    result = hocket.replay(FIXTURES.parent / "trace-late" / f"{version}.json")
    assert result.verdict == "failed" and said in result.report()


def test_a_stored_trace_switches_threads_where_its_version_did():
    assert hocket.replay(FIXTURES.parent / "trace-threads" / "v3.json").verdict == "failed"
