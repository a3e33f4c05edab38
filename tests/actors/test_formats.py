"""The stored formats: a sample that every later release must open whole, and hostile rollouts."""

import codecs
import contextlib
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hocket_actors import (
    Agent,
    Config,
    CorruptRollout,
    Mail,
    MailKind,
    NewerFormat,
    Role,
    Settings,
    State,
    Status,
    Version,
    open_runtime,
)
from hocket_actors.inspection.checks import check
from hocket_actors.inspection.survey import take_survey
from hocket_actors.stores.rollout import (
    Meta,
    Reply,
    Summary,
    TurnEnd,
    TurnStart,
    converter,
    decode,
    encode,
)

SAMPLE = Path(__file__).parent.parent / "fixtures" / "runtime-v1"
WRITER = Agent("t1-1", "/root/writer", "t0-0", 1, "default", Version.V2, "first")
ROLLOUT = (SAMPLE / "rollouts" / "t1-1.jsonl").read_bytes()
DRAFT = "Gr\u00fc\u00dfe \U0001f3b5\nline two"

fuzzed = settings(derandomize=True, database=None, deadline=None, max_examples=150)


async def echo(turn):
    return turn.text


async def test_the_sample_folder_opens_whole(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "sample")
    survey = take_survey(folder)
    assert [finding for finding in check(survey) if finding.problem] == []
    assert {t: converter.loads(row[1], Summary) for t, row in survey.index.items()} == {
        thread: digest.summary for thread, digest in survey.rollouts.items()
    }
    config = Config(settings=Settings({"critic": Role()}))
    async with open_runtime(folder, echo, config) as root:
        listed = await root.list_agents(cold=True)
        assert [(one.agent.path, one.agent.role, one.status) for one in listed] == [
            ("/root", "default", Status(State.PENDING_INIT)),
            ("/root/sleeper", "default", Status(State.INTERRUPTED)),
            ("/root/writer", "default", Status(State.COMPLETED, DRAFT)),
            ("/root/writer/critic", "critic", Status(State.ERRORED, "ValueError: no")),
        ]
        assert (await root.history("writer")).records == (
            Meta(WRITER),
            TurnStart(1),
            Mail("t1-1#0", "/root", "t1-1", MailKind.TASK, DRAFT),
            Reply(1, 1, "thinking"),
            TurnEnd(1, Status(State.COMPLETED, DRAFT)),
        )
        await root.send("writer", "a retry", request_id="note")
        assert [(mail.kind, mail.text) for mail in await root.unread("writer")] == [
            (MailKind.ERROR, "ValueError: no"),
            (MailKind.MESSAGE, "a note"),
        ]
        assert await root.unread("/root") == ()
        assert [agent.path for agent in root.resumed.waiting] == ["/root/sleeper"]
        await root.load("sleeper")
        assert (await root.wait("sleeper"))["sleeper"].text == "wake up"
        assert (await root.resume("t1-3")).status.text == "bye"
        assert (await root.spawn("new", "hello")).thread == "t2-1"


def test_the_writer_still_writes_the_sample():
    assert encode(decode("t1-1", ROLLOUT).records, 0) == ROLLOUT


texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
records = st.one_of(
    st.builds(TurnStart, st.integers(1)),
    st.builds(Mail, texts, texts, st.just("t1-1"), st.sampled_from(MailKind), texts),
    st.builds(Reply, st.integers(1), st.integers(1), texts),
    st.builds(TurnEnd, st.integers(1), st.builds(Status, st.just(State.ERRORED), texts)),
)


@fuzzed
@given(st.lists(records, max_size=4), st.booleans(), st.sampled_from([b"\n", b"\r\n", b"\n \n"]))
def test_a_rollout_reads_back_however_it_was_saved(written, bom, newline):
    data = encode([Meta(WRITER), *written], 0).replace(b"\n", newline)
    history = decode("t1-1", codecs.BOM_UTF8 * bom + data)
    assert (history.records, history.torn) == ((Meta(WRITER), *written), False)


def test_a_rollout_cut_at_any_byte_keeps_its_whole_lines_and_can_go_on():
    whole = decode("t1-1", ROLLOUT).records
    for size in range(ROLLOUT.index(b"\n"), len(ROLLOUT)):
        history = decode("t1-1", ROLLOUT[:size])
        assert history.records == whole[: ROLLOUT[: size + 1].count(b"\n")]
        more = b"\n" * history.unterminated + encode([TurnStart(9)], 9)
        mended = decode("t1-1", ROLLOUT[: history.size] + more)
        assert mended.records == (*history.records, TurnStart(9))


def test_a_torn_line_is_still_torn_after_an_editor_has_ended_it():
    assert decode("t1-1", ROLLOUT + b'{"ordinal": 5, "ty\r\n').torn


def read_or_refuse(data):
    """Whatever is accepted must be something that the writer could have written."""
    with contextlib.suppress(CorruptRollout, NewerFormat):
        history = decode("t1-1", data)
        assert decode("t1-1", encode(history.records, 0)).records == history.records
        assert history.status.state not in (State.RUNNING, State.NOT_FOUND, State.SHUTDOWN)


@fuzzed
@given(st.lists(st.tuples(st.integers(0, len(ROLLOUT)), st.integers(0, 9), st.binary(max_size=4))))
def test_spliced_bytes_are_read_or_refused(splices):
    data = ROLLOUT
    for start, length, insert in splices:
        data = data[:start] + insert + data[start + length :]
    read_or_refuse(data)


def fields_of(value):
    for key, inner in value.items():
        yield value, key
        if isinstance(inner, dict):
            yield from fields_of(inner)


def with_field(number, value):
    lines = [json.loads(line) for line in ROLLOUT.splitlines()]
    fields = [field for line in lines for field in fields_of(line)]
    owner, key = fields[number % len(fields)]
    owner[key] = value
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


@fuzzed
@given(
    st.integers(0, 99),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | texts | st.sampled_from(State),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
        max_leaves=3,
    ),
)
def test_any_value_in_any_field_is_read_or_refused(number, value):
    read_or_refuse(with_field(number, value))


@pytest.mark.parametrize(
    "old, new",
    [
        (b'"ordinal": 1', b'"ordinal": Infinity'),
        (b'"ordinal": 1', b'"ordinal": ' + b"[" * 100_000),
        (b'"text": "thinking"', b'"text": null'),
        (b'"turn": 1}', b'"turn": 1.5}'),
        (b'"completed"', b'"running"'),
        (b'"/root/writer"', b'"/root/\\u001b"'),
        (b'"parent": "t0-0"', b'"parent": null'),
        (b'"parent": "t0-0"', b'"parent": "../x"'),
        (b'"thread": "t1-1"', b'"thread": "t1-2"'),
        (b"thinking", b"\xff"),
        (b'two"}}}', b'two"}},}'),
        (b'two"}}}', b'two"}}},'),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_wrong_value_is_refused_and_not_coerced(old, new):
    assert old in ROLLOUT
    with pytest.raises(CorruptRollout):
        decode("t1-1", ROLLOUT.replace(old, new))


def appended(*appends):
    """A rollout as the writer makes it, and the size of the synced part before each append."""
    data, count, synced, sizes = encode([Meta(WRITER)], 0), 1, 0, []
    size = len(data)
    for batch in appends:
        sizes.append(size)
        data += encode(batch, count, synced)
        count += len(batch)
        if not isinstance(batch[0], Reply):
            synced, size = count, len(data)
    return data, sizes


TASK = Mail("m1-1", "/root", "t1-1", MailKind.TASK, "go")
END = TurnEnd(1, Status(State.COMPLETED, "done"))


@pytest.mark.parametrize("last", [[Reply(1, 1, "z")], [END], [TASK, TASK]])
def test_zeros_anywhere_in_the_unsynced_part_cost_only_that_part(last):
    data, sizes = appended([TurnStart(1), TASK], [Reply(1, 1, "x")], [Reply(1, 1, "y")], last)
    whole = decode("t1-1", data).records
    for start in range(sizes[-1], len(data), 3):
        for end in range(start + 1, len(data) + 1, 37):
            history = decode("t1-1", data[:start] + bytes(end - start) + data[end:])
            assert history.records == whole[: data[: start + 1].count(b"\n")]
            assert history.torn and sizes[-1] <= history.size <= start


def test_zeros_in_a_part_that_was_synced_are_damage():
    data, sizes = appended([TurnStart(1), TASK], [TASK], [TASK], [Reply(1, 1, "x")])
    for start in range(sizes[-1] - 1):
        with pytest.raises(CorruptRollout):
            decode("t1-1", data[:start] + b"\0" + data[start + 1 :])


def test_among_lines_that_do_not_say_what_was_synced_only_replies_may_follow_zeros():
    lines = ROLLOUT.splitlines(keepends=True)
    assert len(decode("t1-1", b"".join([*lines[:3], bytes(9), lines[3]])).records) == 3
    with pytest.raises(CorruptRollout, match=r"line 3 .* zeroed"):
        decode("t1-1", b"".join([*lines[:2], bytes(9), *lines[3:]]))
