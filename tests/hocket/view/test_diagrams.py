import io
import json
import re
from xml.etree import ElementTree

import attrs
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import hocket
from hocket import Refused
from hocket._data import trace as traces
from hocket.cli.commands import app
from hocket.view import render
from hocket.view.composing import compose
from hocket.view.diagram import Arrow, Row
from hocket.view.sheets import lay_out


def arrows(trace):
    rows = [row for row in compose(trace).run.key.rows if isinstance(row, Row)]
    name = trace.story.name
    return [
        (name(item.source), item.style, name(item.target), item.text)
        for row in rows
        for item in row.items
        if isinstance(item, Arrow)
    ]


def view(*arguments):
    return CliRunner().invoke(app, ["view", *map(str, arguments)])


def test_a_lost_update_is_two_reads_of_zero_and_two_writes_of_one(lost_update):
    drawn = arrows(lost_update)
    assert [text for *_, text in drawn] == ["('get',)", "0"] * 2 + ["('set', 1)", "1"] * 2
    assert {(style, target) for _, style, target, _ in drawn} == {
        ("request", "counter"),
        ("reply", "alice"),
        ("reply", "bob"),
    }
    assert re.fullmatch(
        r"The race: counter gets \('get',\) from \w+ before \('set', 1\) from \w+, "
        r"so it answers 0 instead of 1\.",
        compose(lost_update).cause,
    )


def test_a_deadlock_ends_in_its_cycle(deadlock):
    assert sorted(arrows(deadlock)) == [
        ("backwards", "waits", "forwards", "waits for lock `left`"),
        ("forwards", "waits", "backwards", "waits for lock `right`"),
    ]


def test_declared_keys_can_be_the_race():
    async def stale():
        flag = io.StringIO()  # What happens inside it can only be declared.

        async def writer():
            hocket.writes("flag")
            flag.write("set")

        async def reader():
            hocket.reads("flag")
            assert flag.getvalue()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(writer)
            nursery.start_soon(reader)

    trace = hocket.explore(stale, seed=1, out=None).failure.details
    assert compose(trace).cause == "The race: reader reads flag before writer writes flag."


def test_a_send_to_a_reader_that_has_left_is_drawn():
    async def too_late():
        send, receive = trio.open_memory_channel(0)

        async def reader():
            with receive:
                await receive.receive()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(reader, name="reader")
            await send.send("first")
        await send.send("second")

    trace = hocket.explore(too_late, seed=1, out=None).failure.details
    assert arrows(trace) == [
        ("main", "request", "reader", "'first'"),
        ("main", "bounce", "reader", "'second'"),
    ]


def test_an_address_sent_to_a_third_task_is_not_a_reply():
    async def introduction():
        to_b, at_b = trio.open_memory_channel(1)
        to_c, at_c = trio.open_memory_channel(1)

        async def b():
            (await at_b.receive()).send_nowait("hello")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(b, name="b")
            nursery.start_soon(at_c.receive, name="c")
            to_b.send_nowait(to_c)
        raise ValueError

    trace = hocket.explore(introduction, seed=1, out=None).failure.details
    assert ("b", "request", "c", "'hello'") in arrows(trace)


def test_values_stay_text_in_exports(hostile_trace):
    svg = ElementTree.fromstring(render(hostile_trace, "svg", every_step=True).encode())
    tags = {element.tag.rpartition("}")[2] for element in svg.iter()}
    assert tags == {"svg", "title", "style", "rect", "g", "path", "text"}
    assert "</script></text><img" in "".join(svg.itertext())
    header, *lines = render(hostile_trace, "mermaid", every_step=True).splitlines()
    assert header == "sequenceDiagram"
    assert any("#60;/script#62;" in line for line in lines)
    for line in lines:
        start, text = re.split(": | as ", line.strip(), maxsplit=1)
        assert re.fullmatch(r"participant L\d|Note over L\d(,L\d)?|L\d->>L\d", start)
        assert not set(re.sub(r"#\d+;|<br/>", "", text)) & set("<>#;%{}\x1b")


def test_the_name_picks_the_format_and_the_program_is_not_imported(lost_update, tmp_path):
    program = tmp_path / "program.py"
    program.write_text("raise SystemExit('imported')")
    reference = f"{program}:main"
    trace = traces.save(attrs.evolve(lost_update, target=reference, reference=reference), tmp_path)
    assert view(trace).exit_code == 0
    assert trace.with_suffix(".html").read_text(encoding="utf-8").startswith("<!doctype html>")
    for name, start in [("a.svg", "<svg"), ("a.mmd", "sequenceDiagram")]:
        assert view(trace, "-o", tmp_path / name).exit_code == 0
        key = (tmp_path / name).read_text(encoding="utf-8")
        view(trace, "-o", tmp_path / name, "--steps")
        assert key.startswith(start)
        assert len((tmp_path / name).read_text(encoding="utf-8")) > len(key)


@pytest.mark.parametrize(
    ("source", "output", "complaint"),
    [
        ("missing.json", "a.html", "cannot be read"),
        ("cut.json", "a.html", "cut short"),
        ("trace.html", "a.pdf", "should end in"),
        ("trace.html", "trace.html/a.html", "cannot be written"),
        ("trace.html", "trace.html", "is the trace itself"),
    ],
)
def test_bad_input_is_refused(lost_update, tmp_path, source, output, complaint):
    text = json.dumps(traces.to_data(lost_update))
    (tmp_path / "trace.html").write_text(text)
    (tmp_path / "cut.json").write_text(text[:200])
    done = view(tmp_path / source, "-o", tmp_path / output)
    assert (done.exit_code, complaint in done.output) == (2, True), done.output
    assert (tmp_path / "trace.html").read_text() == text
    assert not (tmp_path / "a.html").exists()


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 10**6), st.sampled_from([0, -1, 3, 10**9, "", "0", "0.9", []])),
        min_size=1,
        max_size=2,
    )
)
def test_an_edited_trace_is_drawn_or_refused(overtaken, edits):
    data = traces.to_data(overtaken)
    for where, value in edits:
        fitting = [(part, key) for part, key in slots(data) if type(part[key]) is type(value)]
        part, key = fitting[where % len(fitting)]
        part[key] = value
    try:
        trace = traces.from_data(data, "edited")
    except Refused:
        return
    assert render(trace).encode().endswith(b"</html>\n")


def test_a_lane_keeps_its_column_however_many_there_are(long_trace):
    sheets = lay_out(compose(long_trace).run.full).sheets
    places = {(lane, x) for sheet in sheets for lane, x in sheet.xs.items()}
    assert len(places) == len(dict(places)) > 500
    assert len({x for _, x in places}) <= 10
