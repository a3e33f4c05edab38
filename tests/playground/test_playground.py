"""Builds the site, serves it on loopback, and uses it in Chromium as a student would."""

import json
import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

import hocket
from hocket._data import trace as traces
from hocket_playground.building import build
from hocket_playground.lessons import lessons_in
from tests.pages import SMALLEST_TEXT, needed

pytestmark = pytest.mark.soundness

ROOT = Path(__file__).parents[2]
LESSONS = lessons_in(ROOT / "docs/lessons")
PATIENCE_MS = 180_000
MAIN = "import trio\n\nasync def main():\n"
RACING = f"""{MAIN}    count = 0

    async def add():
        nonlocal count
        seen = count
        await trio.sleep(0)
        count = seen + 1

    async with trio.open_nursery() as nursery:
        nursery.start_soon(add)
        nursery.start_soon(add)
    assert count == 2
"""


@contextmanager
def serving(folder):
    """Gives its address, and a list of the paths that were asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """In a subfolder, as on GitHub Pages, and with one more lesson that a teacher has added."""
    needed("node")
    if not (ROOT / "playground/node_modules").exists():
        pytest.skip("run `npm install` in playground/, as `make soundness` does")
    folder = tmp_path_factory.mktemp("site")
    lessons = shutil.copytree(ROOT / "docs/lessons", folder / "lessons")
    own = (lessons / "7-lock-order.md").read_text().replace("7. Two locks", "99. <b>My</b> locks")
    (lessons / "99-mine.md").write_text(own)
    build(folder / "course", lessons)
    with serving(folder) as (address, asked):
        yield f"{address}/course/", asked


class Student:
    def __init__(self, page):
        self.page, self.status = page, page.locator("#status")

    def waits(self):
        expect(self.page.locator("body")).to_have_attribute(
            "aria-busy", "false", timeout=PATIENCE_MS
        )

    def clicks(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.waits()

    def moves(self, line):
        if " until " in line:
            self.clicks(line.partition(" until ")[0] + " until")
        if self.page.locator("#question").text_content() != "Who goes next?" and line != "finish":
            self.clicks(line)
        elif line == "finish":
            self.clicks("Finish")
        elif line.startswith(("step ", "run ", "follow ")):
            self.clicks(line)
        else:
            self.clicks(re.compile(f"^step {line}"))

    def opens(self, lesson):
        self.page.locator("#lessons").select_option(lesson.name)
        expect(self.page).to_have_title(re.compile(re.escape(lesson.title)))
        self.waits()

    def writes(self, code):
        self.page.locator(".cm-content").focus()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(code)

    def reads(self, text):
        expect(self.status).to_contain_text(text, timeout=PATIENCE_MS)


@pytest.fixture
def arrive(browser, site):
    """Afterwards checks that the page raised nothing, and asked nothing of another host."""
    contexts, surprises = [], []

    def open_page(url=site[0], width=1280):
        contexts.append(browser.new_context(viewport={"width": width, "height": 720}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: surprises.append(error))
        page.on(
            "response",
            lambda got: got.url.startswith((site[0], "data:")) or surprises.append(got.url),
        )
        page.goto(url)
        student = Student(page)
        student.waits()
        return student

    yield open_page
    for context in contexts:
        context.close()
    assert surprises == []


@pytest.mark.parametrize("width", [1280, 390])
def test_both_parts_of_every_lesson_are_won_by_clicking(arrive, width, tmp_path):
    student = arrive(width=width)
    page = student.page
    for lesson in LESSONS:
        student.opens(lesson)
        expect(page.locator("#cause-solution")).to_be_hidden()
        for hint in lesson.moves:
            page.screenshot(path=tmp_path / f"{lesson.name}.png", full_page=True)
            student.moves(hint.move)
        student.reads("You win.")
        assert page.evaluate(SMALLEST_TEXT) >= 12
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        student.writes(lesson.repaired)
        student.clicks("Prove")
        student.reads("Proved: no schedule breaks it.")
    page.reload()
    titles = [f"{lesson.title} ✓" for lesson in LESSONS]
    expect(page.locator("#lessons option[value*='-']")).to_have_text(
        [*titles, "99. <b>My</b> locks, two orders"]
    )


def test_hints_and_the_keyboard_alone_win_lesson_6_after_a_loss(arrive):
    student = arrive()
    student.opens(LESSONS[5])
    student.moves("follow evictor until Peek")
    expect(student.page.locator("#ready .value")).to_have_count(0)  # None of the runtime's own.
    expect(student.page.locator("#state")).to_be_in_viewport()
    student.clicks("Restart")
    student.moves("follow sender")
    for _ in range(2 + len(LESSONS[5].moves)):
        if "You win" not in student.status.text_content():
            student.page.locator("#hint").press("Enter")
            student.waits()
            student.page.keyboard.press("Enter")
            student.waits()
    student.reads("You win. no-stranded-mail")
    student.clicks("See why")
    expect(student.page.frame_locator("#frame iframe").locator("h1")).to_contain_text(
        "Invariant broken"
    )


def test_a_report_and_the_diagram_tell_the_students_variables(arrive):
    student = arrive()
    student.writes(RACING)
    student.clicks("Find a race")
    student.reads("reads `count` at counter.py:8 before")
    student.clicks("Show on the board")
    expect(student.page.locator("#diagram")).to_contain_text("count: 1 → 1")


def test_asyncio_runs_too(arrive):
    student = arrive()
    student.writes(
        "import asyncio\nasync def main():\n    async with asyncio.timeout(0.05):\n"
        "        await asyncio.sleep(0.01)\n        await asyncio.sleep(0.01)\n"
    )
    student.clicks("Find a race")
    student.reads("TimeoutError")


def test_a_seed_gives_the_schedule_that_the_command_does(arrive, tmp_path):
    student = arrive()
    page = student.page
    for lesson, seed in [(LESSONS[0], 1), (LESSONS[3], 2), (LESSONS[5], 3), (LESSONS[8], 2**40)]:
        student.opens(lesson)
        page.locator("#seed").fill(str(seed))
        student.clicks("Find a race")
        student.clicks("See why")
        with page.expect_download() as download:
            page.get_by_role("link", name="Save the trace").click()
        student.clicks("Close")
        (file := tmp_path / lesson.file).write_text(lesson.code)
        here = hocket.explore(f"{file}:main", seed=seed, faults=lesson.faults, out=None)
        student.reads(f"({here.runs} run")
        assert (
            traces.read(download.value.path()).story.schedule == here.failure.details.story.schedule
        )
    student.clicks("Show on the board")
    student.reads("It fails.")


def test_broken_code_gets_a_message_and_is_never_lost(arrive):
    student = arrive()
    page = student.page
    for code, button, message in [
        (f"{MAIN}    await (", "Play", "Line 4: '(' was never closed"),
        (f"{MAIN}    1 / 0", "Play", "It fails. ZeroDivisionError"),
        ("import nothing", "Prove", "ModuleNotFoundError"),
        (f"{MAIN}    while True: pass", "Find a race", "is stuck at counter.py:4"),
        (f"{MAIN}    while True: await trio.sleep(0)", "Prove", re.compile("steps")),
        ("while True: pass", "Play", "still running after 5 s"),
        (f"{MAIN}    await trio.to_thread.run_sync(print)", "Play", "a browser has none"),
        (f"import time\n{MAIN}    time.sleep(1e6)", "Play", "Nothing broke"),
        (f"{MAIN}    pass", "Prove", "you changed main"),
    ]:
        student.writes(code)
        student.clicks(button)
        student.reads(message)
    student.writes(endless := f"{MAIN}    sum(iter(int, 1))  # Not even a signal gets in.")
    page.locator("#play").click()
    student.clicks("Stop")
    student.reads("Stopped.")
    student.clicks("Reset")
    student.clicks("Play")
    student.reads("You are the scheduler")
    page.locator(".cm-content").press("ControlOrMeta+z")
    page.reload()
    expect(page.locator(".cm-content")).to_contain_text(endless.splitlines()[-1].strip())


def test_a_game_survives_a_reload_and_travels_in_a_link(arrive):
    student = arrive()
    student.moves("run alice")
    expect(student.page.locator("#channels")).to_contain_text("('get',) from alice to counter")
    expect(student.page.locator("#ready")).to_contain_text("value = 0")
    expect(student.page.locator("[data-flag='alice']")).to_contain_text("answer.receive()")
    student.moves("run bob")
    student.page.reload()
    student.waits()
    student.clicks("Undo")
    expect(student.page.locator("#count")).to_contain_text("Move 1,")
    student.moves("run bob")
    student.clicks("Share")
    link = student.page.get_by_label("The link").input_value()
    reader = arrive(link)
    reader.reads("has not been run")
    expect(reader.page.locator("#count")).to_be_empty()
    reader.clicks("Play")
    reader.moves("finish")
    reader.reads("You win.")
    reader.page.goto(link[:-20])
    reader.reads("cut short")


REACHING = """
import js
from pyodide.code import run_js

def tried(code):
    try:
        return str(run_js(code))
    except Exception:
        return "denied"

def get(url):
    return tried(f"x = new XMLHttpRequest(); x.open('GET', '{url}', false); x.send(); x.status")

async def main():
    raise ValueError(found)

run_js("globalThis.x = null")
found = [js.origin, tried("document"), tried("localStorage"), tried("indexedDB.open('x')")]
for url in URLS:
    found.append(get(url))
    tried(f"fetch('{url}', {{mode: 'no-cors'}}).catch(() => 0); import('{url}').catch(() => 0); 0")
"""


def test_code_from_a_link_reaches_neither_the_page_nor_a_server(arrive, site, tmp_path):
    with serving(tmp_path) as (other, asked_of_other):
        author = arrive()
        author.writes(f"URLS = {[f'{other}/leak', f'{site[0]}leak']}{REACHING}")
        author.clicks("Share")
        reader = arrive(author.page.get_by_label("The link").input_value())
        reader.clicks("Play")
        reader.reads(str(["null", *["denied"] * 5]))
        reader.clicks("Prove")
    assert [path for path in (*asked_of_other, *site[1]) if "leak" in path] == []


def test_a_saved_trace_opens_and_a_damaged_one_is_named(arrive, tmp_path):
    student = arrive()
    saved = hocket.explore("concurrent-resume", flaw="double-load", seed=3, out=tmp_path).failure
    (damaged := tmp_path / "damaged.json").write_text(json.dumps({"format": "other"}))
    student.page.locator("#file").set_input_files(damaged)
    student.reads("damaged.json is not a Hocket trace")
    student.page.locator("#file").set_input_files(saved.trace)
    student.reads("Opened")
    expect(student.page.frame_locator("#frame iframe").locator("h1")).to_contain_text(saved.name)
