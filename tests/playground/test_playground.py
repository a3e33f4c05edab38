"""Builds the site, and uses it in Chromium and in Firefox.

Starting Python is most of the cost, so each test goes through several things in one visit.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from playwright.sync_api import expect

import hocket
from hocket._data import trace as traces
from hocket_playground.building import build
from hocket_playground.lessons import lessons_in
from tests.pages import SMALLEST_TEXT, needed
from tests.playground.student import Student, serving

pytestmark = pytest.mark.soundness

ROOT = Path(__file__).parents[2]
LESSONS = lessons_in(ROOT / "docs/lessons")
MAIN = "import trio\n\nasync def main():\n"
RACING = """import trio

print("ready")
count = 0

async def add():
    global count
    seen = count
    await trio.sleep(0)
    count = seen + 1
    print("<b>", count)

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(add)
        nursery.start_soon(add)

trio.run(main)
assert count == 2
"""
STAGGERED = """import asyncio

async def main():
    order = []

    async def work(pauses):
        for _ in range(pauses):
            await asyncio.sleep(0)
        order.append(pauses)

    await asyncio.gather(work(1), work(3))
    assert order == [1, 3]

asyncio.run(main())
"""
SPINNING = f"""{MAIN}    async def spin():
        while True:
            await trio.sleep(0)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(spin)
        nursery.start_soon(spin)
"""


@pytest.fixture(scope="session")
def built(tmp_path_factory, worker_id):
    """Once for all workers, and with one more lesson that a teacher has added."""
    needed("node")
    if not (ROOT / "playground/node_modules").exists():
        pytest.skip("run `npm install` in playground/, as `make soundness` does")
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "site"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            lessons = shutil.copytree(ROOT / "docs/lessons", folder / "lessons")
            own = (lessons / "7-lock-order.md").read_text()
            (lessons / "99-mine.md").write_text(own.replace("7. Two locks", "99. <b>My</b> locks"))
            build(folder / "course", lessons)
    return folder


@pytest.fixture
def server(built):
    with serving(built) as running:
        yield running


@pytest.fixture
def arrive(browser, server):
    """Afterwards checks that the page raised nothing, and asked nothing of another host."""
    contexts, surprises = [], []
    site = f"{server.address}/course/"  # In a subfolder, as on GitHub Pages.

    def open_page(url=site, beside=None, waits=True):
        if beside is None:
            contexts.append(browser.new_context(viewport={"width": 1280, "height": 720}))
        page = (beside.page.context if beside else contexts[-1]).new_page()
        page.on("pageerror", lambda error: surprises.append(f"{error.name}: {error.message}"))
        page.on(
            "response",
            lambda got: got.url.startswith((site, "data:")) or surprises.append(got.url),
        )
        page.goto(url, wait_until="commit")
        student = Student(page)
        if waits:
            student.waits()
        return student

    yield open_page
    for context in contexts:
        context.close()
    # Firefox also reports a request that the sandbox blocks, and a link or script that was cut.
    expected = re.compile("settings blocked|ReadableStream" + "|SyntaxError" * bool(server.was_cut))
    assert [it for it in surprises if not expected.search(it)] == []


def test_every_lesson_is_won_by_clicking_and_repaired(arrive, browser, tmp_path):
    """The engine is the same in both browsers, so Firefox takes one lesson for each loop."""
    student = arrive()
    page = student.page
    played = [LESSONS[0], LESSONS[10]] if browser.browser_type.name == "firefox" else LESSONS
    for lesson in played:
        student.opens(lesson)
        expect(page.locator("#cause-solution")).to_be_hidden()
        for hint in lesson.moves:
            if lesson is LESSONS[0]:
                page.screenshot(path=tmp_path / f"{lesson.name}.png")
            student.moves(hint.move)
        student.reads("You win.")
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 720})
            assert page.evaluate(SMALLEST_TEXT) >= 12
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        student.writes(lesson.repaired)
        student.clicks("Prove")
        student.reads("Proved: no schedule breaks it.")
    page.reload()
    titles = [lesson.title + " ✓" * (lesson in played) for lesson in LESSONS]
    expect(page.locator("#lessons option[value*='-']")).to_have_text(
        [*titles, "99. <b>My</b> locks, two orders"]
    )


def test_on_a_phone_a_tick_is_earned_or_its_absence_explained(arrive):
    student, lesson = arrive(), LESSONS[6]
    student.page.set_viewport_size({"width": 390, "height": 720})
    student.opens(lesson)
    for code, message, ticks in [
        (lesson.code.replace("= 10", "= 20"), "no tick, as you changed the code", 0),
        (f"\n{lesson.code}# A note.", "You win. A deadlock:", 1),
    ]:
        student.writes(code)
        student.clicks("Play")
        for hint in lesson.moves:
            student.moves(hint.move)
        student.reads(message)
        expect(student.page.locator("#caused:visible")).to_have_count(ticks)
    student.writes(lesson.code.replace("    first, second =", "    return\n    first, second ="))
    student.clicks("Prove")
    student.reads("the lesson needs more: A transfer moves 10")
    expect(student.page.locator("#proved")).to_be_hidden()
    student.clicks("See why")
    expect(student.page.frame_locator("#frame iframe").locator("h1")).to_contain_text("balances")


def test_the_keyboard_alone_reaches_the_moves_and_wins_lesson_6_after_a_loss(arrive):
    student = arrive()
    page = student.page
    student.opens(LESSONS[5])
    student.clicks("follow evictor until")
    expect(page.locator(".stops button:visible")).to_have_count(4)
    student.sees_in(".stops >> visible=true", "the Mailbox is asked for unread mail")
    student.clicks("follow evictor until Peek")
    expect(page.locator("#ready .value")).to_have_count(0)  # None of the runtime's own.
    student.clicks("Restart")
    student.moves("follow sender")
    page.locator("#seed").focus()
    for _ in range(6):
        if not page.locator("#hint:focus").count():
            page.keyboard.press("Tab")
    expect(page.locator("#hint")).to_be_focused()
    student.sees_in("#count", "Move 1,")  # Passing through the editor changed nothing.
    for _ in range(2 + len(LESSONS[5].moves)):
        if "You win" not in student.status.text_content():
            page.locator("#hint").press("Enter")
            student.waits()
            page.keyboard.press("Enter")
            student.waits()
    student.reads("You win. no-stranded-mail")
    page.get_by_role("button", name="See why").press("Enter")
    title = page.frame_locator("#frame iframe").locator("h1")
    expect(title).to_contain_text("Invariant broken", timeout=60_000)
    student.waits()
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator("footer")).to_have_text(re.compile("^You win"))
    student.writes("x")
    for key in ("Home", "Tab", "Escape", "Tab"):
        page.keyboard.press(key)
    assert page.locator(".cm-content").text_content() == "    x"
    expect(page.locator(".cm-content")).not_to_be_focused()


def test_ones_own_program_runs_as_it_is_pasted(arrive):
    student = arrive()
    page, printed = student.page, student.page.locator("#printed")
    student.opens(None)
    student.clicks("Find a race")
    student.reads("the last one was sold twice")
    student.writes(RACING)
    student.clicks("Play")
    student.moves("finish")
    expect(printed).to_have_text("ready\n<b> 1\n<b> 2\n")
    student.clicks("Undo")
    expect(printed).to_have_text("ready\n")
    student.clicks("Find a race")
    student.reads("reads `count` at program.py:8 before")
    expect(printed).to_have_text("ready\n<b> 1\n<b> 1\n")
    student.clicks("Show on the board")
    student.sees_in("#diagram", "count: 1 → 1")
    student.writes(RACING.replace("seen + 1", "count + 1"))
    student.clicks("Prove")
    student.reads("Proved")
    expect(printed).to_have_text("ready\n<b> 1\n<b> 2\n")
    student.writes(STAGGERED)
    student.clicks("Prove")
    student.reads("turn on the fault “lag”")
    assert "--" not in student.status.text_content()
    page.get_by_label("lag").check()
    student.clicks("Prove")
    student.reads("Found a failure")


def test_broken_code_gets_a_message_and_is_never_lost(arrive, browser):
    student = arrive()
    page = student.page
    student.opens(None)
    slow = [
        (f"{MAIN}    while True: pass", "Find a race", "is stuck at program.py:4"),
        ("while True: pass", "Play", "still running after 5 s"),
    ]
    for code, button, message in [
        (f"{MAIN}    await (", "Play", "Line 4: '(' was never closed"),
        (f"{MAIN}    await trio.slep(0)", "Play", "'slep'\nThis is an error in the code"),
        ("import nothing", "Prove", "Line 1: ModuleNotFoundError"),
        ("print(1)", "Play", "nothing to run"),
        (SPINNING, "Find a race", "A livelock"),
        (f"{MAIN}    await trio.to_thread.run_sync(print)", "Play", "a browser has none"),
        (f"\ufeffimport time\r\n{MAIN}    time.sleep(1e6)", "Play", "Nothing broke"),
        slow[browser.browser_type.name == "firefox"],
    ]:
        student.writes(code)
        student.clicks(button)
        student.reads(message)
        assert "--" not in student.status.text_content()
    stuck = "count == 2 and sum(iter(int, 1))  # No signal gets in."
    student.writes(RACING.replace("assert count == 2", stuck))
    student.clicks("Play")
    student.moves("step add")
    page.locator("#prove").click()
    student.clicks("Stop")
    student.reads("Stopped.")
    student.moves("step add #2")
    student.sees_in("#count", "Move 2,")
    student.clicks("Reset")
    student.sees_in(".cm-content", "Paste your own")
    student.switches_to("at move 2")
    student.sees_in(".cm-content", stuck)


def test_a_seed_gives_the_schedule_that_the_command_does(arrive, browser, tmp_path):
    student = arrive()
    page = student.page
    searches = [(LESSONS[0], 1), (LESSONS[3], 2), (LESSONS[8], 2**40), (LESSONS[5], 3)]
    for lesson, seed in searches[: 1 if browser.browser_type.name == "firefox" else None]:
        student.opens(lesson)
        page.locator("#seed").press("ControlOrMeta+a")
        page.keyboard.type(str(seed))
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


def test_nothing_is_lost_while_python_starts_over_a_poor_connection(
    arrive, server, built, tmp_path
):
    saved = hocket.explore("concurrent-resume", flaw="double-load", seed=3, out=tmp_path).failure
    server.to_cut = {file.name for file in (built / "course").iterdir()} - {"index.html"}
    server.has_python.clear()
    student = arrive(waits=False)
    page = student.page
    student.sees_in("#doing", "Starting Python")
    student.writes(LESSONS[0].repaired)
    student.reads("The program has changed")
    page.locator("#prove").click()
    page.locator("#file").set_input_files(saved.trace)
    server.has_python.set()
    student.reads("Opened")
    expect(page.frame_locator("#frame iframe").locator("h1")).to_contain_text(saved.name)
    student.clicks("Close")
    expect(page.locator("#proved")).to_be_visible()
    expect(page.locator("#doing")).to_be_empty()
    assert server.was_cut == server.to_cut
    (damaged := tmp_path / "damaged.json").write_text(json.dumps({"format": "other"}))
    page.locator("#file").set_input_files(damaged)
    student.reads("damaged.json is not a Hocket trace")


def test_two_tabs_keep_both_texts(arrive, server):
    server.has_python.clear()  # None of this needs it.
    first = arrive(waits=False)
    first.sees_in("#doing", "Starting Python")
    first.writes("first = 1")
    second = arrive(beside=first, waits=False)
    second.sees_in(".cm-content", "first = 1")
    second.writes("second = 2")
    first.sees_in("#drafts", "second = 2")
    first.page.reload()
    first.sees_in(".cm-content", "first = 1")
    first.writes("first = 3")
    second.sees_in("#drafts", "first = 3")
    for student in first, second:
        student.page.close()
    third = arrive(beside=first, waits=False)
    third.sees_in(".cm-content", "first = 3")
    expect(third.page.locator("#drafts li")).to_have_text([re.compile("second = 2")])


def test_a_game_survives_a_reload_and_a_link_keeps_its_moves(arrive):
    student = arrive()
    page = student.page
    student.moves("run alice")
    student.sees_in("#channels", "('get',) from alice to counter")
    student.sees_in("#ready", "value = 0")
    student.sees_in("[data-flag='alice']", "answer.receive()")
    student.moves("run bob")
    link = student.shares()
    page.reload()
    student.waits()
    student.clicks("Undo")
    student.sees_in("#count", "Move 1,")
    for _ in range(2):
        page.goto(link)
        student.reads("has not been run")
        expect(page.locator("#count")).to_be_empty()
        student.clicks("Play")
        student.moves("finish")
        student.reads("You win.")
        student.clicks("Restart")
    page.goto(link[:-20])
    student.reads("cut short")


def test_work_and_links_of_version_1_open_whole(arrive, server):
    old = json.loads((ROOT / "tests/fixtures/playground-v1.json").read_text())
    stored = {key.replace(" / ", " /course/ "): value for key, value in old["storage"].items()}
    student = arrive(f"{server.address}/course/sandbox.html", waits=False)
    page = student.page
    page.evaluate("stored => Object.assign(localStorage, stored) && null", stored)
    page.goto(f"{server.address}/course/")
    student.waits()
    expect(page).to_have_title(re.compile("^6"))
    student.sees_in("#count", "Move 2,")
    for lesson, moves in (LESSONS[0], 2), (LESSONS[1], 1), (LESSONS[6], 1):
        student.opens(lesson)
        student.sees_in("#count", f"Move {moves},")
    student.sees_in(".cm-content", "# Mine.")
    student.sees_in("#lessons", f"{LESSONS[6].title} ✓")
    record = json.loads(page.evaluate("localStorage['hocket /course/ 7-lock-order']"))
    assert (record["version"], record["others"], record["proved"]) == (2, [], True)
    page.evaluate("link => location.hash = link", old["link"])
    student.reads("has not been run")
    student.clicks("Play")
    student.sees_in("#count", "Move 2,")
    student.switches_to("# My notes on the link.")
    student.sees_in(".cm-content", "# My notes on the link.")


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


def test_code_from_a_link_reaches_neither_the_page_nor_a_server(arrive, server, tmp_path):
    with serving(tmp_path) as other:
        student = arrive()
        student.writes(f"URLS = {[f'{it.address}/leak' for it in (other, server)]}{REACHING}")
        student.page.goto(student.shares())
        student.reads("has not been run")
        student.clicks("Play")
        student.reads(str(["null", *["denied"] * 5]))
        student.clicks("Prove")
    assert [path for path in (*other.asked, *server.asked) if "leak" in path] == []
