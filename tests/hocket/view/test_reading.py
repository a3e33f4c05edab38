"""What a reader sees as the page opens, finds in it, and can do by keyboard alone."""

import re

import attrs
import pytest
import trio
from playwright.sync_api import expect

import hocket
from hocket._data import trace as traces
from hocket._explain.telling import Teller
from hocket.view.composing import compose
from tests.pages import SMALLEST_TEXT

# The text of each shape that the selector matches and its pane cuts off.
OUT_OF_VIEW = """(selector) => [...document.querySelectorAll(selector)].filter((shape) => {
  const [own, pane] = [shape, shape.closest(".scroller")].map((it) => it.getBoundingClientRect());
  const bottom = Math.min(pane.bottom, innerHeight), right = Math.min(pane.right, innerWidth);
  return own.left < pane.left - 1 || own.right > right + 1 || own.top < pane.top - 1 || own.bottom > bottom + 1;
}).map((shape) => shape.textContent)"""  # noqa: E501

# Each text of the picture that Find does not find.
UNFOUND = """() => {
  const texts = [...document.querySelectorAll("#this text:not(.number)")].map((t) => t.firstChild.data);
  const box = document.getElementById("find");
  return texts.filter((text) => {
    box.value = text;
    box.dispatchEvent(new Event("input"));
    return document.getElementById("next").disabled;
  });
}"""  # noqa: E501


def resize(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("dispatchEvent(new Event('resize'))")


def step_with(trace, phrase):
    teller = Teller(trace.story)
    steps = (step for step in trace.story.steps if step.explored)
    return next(step.number for step in steps if phrase in " ".join(teller.phrases(step)))


def go_to(page, fragment):
    page.evaluate(f"location.hash = '{fragment}'; dispatchEvent(new Event('hashchange'))")


def test_the_race_and_the_failure_are_in_view_at_any_size(eviction, visit):
    page = visit(eviction)
    for size in [(1920, 1080), (1280, 800), (820, 1100), (390, 844), (844, 390), (320, 568)]:
        resize(page, *size)
        assert page.evaluate(OUT_OF_VIEW, "#this text") == []
        expect(page.locator("#this g.race")).to_have_count(2)
        expect(page.locator("#this .banner.failure")).to_have_count(1)
        assert min(size) < 390 or size[1] < 800 or page.evaluate(SMALLEST_TEXT) >= 12
    resize(page, 1280, 600)
    drawn = page.locator("#this g[data-step]").count()
    page.keyboard.press("-")
    assert page.locator("#this g[data-step]").count() > drawn
    for _ in range(4):
        page.keyboard.press("+")
    assert page.evaluate(OUT_OF_VIEW, "#this text") != []


def test_an_election_opens_on_both_leaders_and_shows_what_the_host_forgot(election, visit):
    page = visit(election)
    for size in [(390, 844), (1280, 800)]:
        resize(page, *size)
        expect(page.locator("#this text.note", has_text="leads term 1")).to_have_count(2)
        assert page.evaluate(OUT_OF_VIEW, "#this text") == []
    crash = next(step for step in election.story.steps if step.mishaps)
    host = election.story.lanes[crash.lane].host
    expect(page.locator(f"#state dt:text-is('{host} stored') + dd")).to_have_text("'term': 1")
    expect(page.locator("#state")).to_contain_text(f"{host} for node")
    restart = step_with(election, f"starts {host} timer #2")
    go_to(page, f"step={restart}")
    expect(page.locator("#state")).to_contain_text(f"{host} for nobody")
    assert page.evaluate(UNFOUND) == []


def test_no_step_sends_to_a_task_that_does_not_exist_yet(election):
    teller, story = Teller(election.story), election.story
    crash = next(step for step in story.steps if step.mishaps)
    host = story.lanes[crash.lane].host
    early = [it for it in teller.messages.values() if it.sent.number < crash.number]
    (overtaken,) = (it for it in early if it.to in crash.woke)
    assert f"sends {overtaken.text} to {host}" in teller.phrases(overtaken.sent)


def test_the_panel_shows_mail_on_its_way_and_the_line_of_the_step_itself(eviction, visit):
    page = visit(eviction, f"#step={step_with(eviction, 'receives Peek(')}")
    expect(page.locator("#travelling")).to_contain_text(re.compile(r"Post\(task.* to Mailbox"))
    expect(page.locator("#source .where")).to_contain_text("in on_peek")
    go_to(page, f"step={step_with(eviction, 'receives Stop(')}")
    expect(page.locator("#travelling")).not_to_contain_text("Post(")
    storing = page.locator("#state dt:text-is('Being stored') + dd")
    expect(storing).to_have_text("/root/a: task('task 1')")
    page.keyboard.press("End")
    expect(storing).to_have_text("none")
    expect(page.locator("#state dt:text-is('Unread mail') + dd")).to_contain_text("/root/a: task")
    clipped = "cells => cells.filter((cell) => cell.scrollHeight > cell.clientHeight + 1).length"
    assert page.locator("#state, #state dd").evaluate_all(clipped) == 0


def test_find_finds_whatever_is_drawn(eviction, visit):
    page = visit(eviction)
    assert page.evaluate(UNFOUND) == []
    resize(page, 390, 844)  # Where text is clipped and wrapped.
    assert page.evaluate(UNFOUND) == []
    page.locator("#find").fill("Peek(/root/c)")
    expect(page.locator("#matches")).to_contain_text("No step")


def test_a_message_is_followed_into_the_passing_run_by_keyboard(eviction, visit):
    page = visit(eviction, f"#step={step_with(eviction, 'receives Peek(')}")
    resize(page, 1280, 800)
    page.keyboard.press("m")
    page.keyboard.press("o")
    expect(page).to_have_url(re.compile("compare=passing&follow=message.*&of=this"))
    page.reload()
    expect(page.locator("#matches")).to_have_text("Following Peek(/root/a): 2 of 2 steps")
    expect(page.locator("#phrases")).to_contain_text("receives Peek(agent=/root/a) from evict")
    expect(page.locator("#state")).to_be_in_viewport(ratio=1)
    assert page.evaluate(OUT_OF_VIEW, ".pane text") == []
    page.get_by_role("button", name=re.compile("sent at step")).first.press("Enter")
    expect(page.locator("#phrases")).to_contain_text("sends Peek(")
    expect(page.locator("aside")).to_be_focused()
    page.keyboard.press("t")
    expect(page.locator("#matches")).to_contain_text("Following evict /root/a")
    page.keyboard.press("/")
    page.keyboard.press("Escape")
    expect(page.locator("#matches")).to_have_text("")
    expect(page.locator("#passing .scroller")).to_be_focused()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Too long to be drawn again for each size of screen."""

    async def talk():
        for number in range(90):
            hocket.note(f"says {number}")
            await trio.lowlevel.checkpoint()

    async def crowd():
        async with trio.open_nursery() as nursery:
            for _ in range(12):
                nursery.start_soon(talk)

    out = tmp_path_factory.mktemp("wide")
    result = hocket.explore(crowd, seed=1, runs=1, strategy="random", save_passing=True, out=out)
    return traces.read(result.passing_trace)


@pytest.mark.parametrize("size", [(1280, 800), (390, 844)])
def test_a_wide_page_keeps_the_step_in_view_and_pans_and_fits(wide, visit, size):
    page = visit(wide, "#step=500&all")
    resize(page, *size)
    scroller, panned = page.locator("#this .scroller"), set()
    for number in range(501, 513):
        page.keyboard.press("ArrowRight")
        assert page.locator(f"[data-step='{number}'] text.note").count() == 1
        assert page.evaluate(OUT_OF_VIEW, f"[data-step='{number}'] :is(.number, .note)") == []
        panned.add(scroller.evaluate("it => it.scrollLeft"))
    assert len(panned) > 1
    for key, is_at_the_left in [("h", True), ("l", False)]:
        for _ in range(9):
            page.keyboard.press(key)
        assert scroller.evaluate("it => it.scrollLeft === 0") == is_at_the_left
    page.keyboard.press("-")
    assert scroller.evaluate("it => it.scrollWidth <= it.clientWidth")


def test_zoom_enlarges_the_panel_and_each_download_has_its_own_name(overtaken, visit):
    page = visit(overtaken)
    height = page.locator("#state dt").bounding_box()["height"]
    page.keyboard.press("+")
    assert page.locator("#state dt").bounding_box()["height"] > height
    names = set()
    for button in ("#svg", "#mermaid", "#svg"):
        with page.expect_download() as download:
            page.locator(button).press("Enter")
        names.add(download.value.suggested_filename)
        page.keyboard.press("o" if button == "#mermaid" else "Shift")
    stem = compose(overtaken).stem
    assert names == {f"{stem}.svg", f"{stem}.mmd", f"{stem}-passing.svg"}
    other = attrs.evolve(overtaken, story=overtaken.nearest.story, nearest=None)
    assert compose(other).stem != stem
