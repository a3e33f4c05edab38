"""Drives the page in headless Chromium."""

import re

import pytest
import trio
from playwright.sync_api import expect

import hocket
from hocket.view import render
from tests.pages import SMALLEST_TEXT


def messages(page, pane="this"):
    return page.locator(f"#{pane} text.message").all_text_contents()


def test_opens_on_the_race_and_steps_through_it(overtaken, visit):
    page = visit(overtaken)
    expect(page.locator("h1")).to_contain_text("Invariant broken: delivered")
    expect(page.locator("#this .title.fold")).to_contain_text("steps of set-up")
    expect(page.locator("#this .banner.failure")).to_be_in_viewport()
    expect(page.locator("#this .deciding .callout").first).to_contain_text("Deciding choice")
    expect(page.locator("#step")).to_contain_text("box")
    expect(page.locator("#source .current")).to_contain_text("reply.send_nowait(len(letters))")
    expect(page.locator("#runnable")).to_contain_text("reader")
    expect(page.locator("#waiting")).to_contain_text("main waits for its child tasks")
    expect(page.locator("#state")).to_have_text("Lettersnone")
    assert messages(page)[:2] == ["'count'", "0"]

    race = page.locator("#position").text_content()
    page.keyboard.press("ArrowLeft")
    expect(page).to_have_url(re.compile(f"#step={overtaken.deciding_step}$"))
    page.keyboard.press("ArrowRight")
    expect(page.locator("#position")).to_have_text(race)
    page.keyboard.press("End")
    expect(page.locator("#failure")).to_contain_text("the box was empty")
    expect(page.locator("#runnable")).not_to_contain_text("main")
    page.locator("#slider").fill("1")
    first_drawn = page.locator("#this g[data-step]").nth(1).get_attribute("data-step")
    expect(page.locator("#step")).to_contain_text(f"Step {first_drawn}:")
    page.locator("#slider").fill("0")
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator("#step")).to_have_text("Step 2: box (set-up or clean-up, in a fixed order)")
    page.locator("#this .banner.fold").click()
    expect(page).to_have_url(re.compile("#step=1&all$"))


def test_a_url_restores_the_moment_and_the_passing_run(overtaken, visit):
    page = visit(overtaken, "#step=999&compare=passing")
    expect(page.locator("#this")).to_be_visible()
    expect(page.locator("#passing .title.success")).to_contain_text("The run passes")
    expect(page.locator("#state")).to_contain_text("hello")
    assert messages(page, "passing")[:2] == ["'post'", "1"]
    page.keyboard.press("p")
    expect(page.locator("#passing")).to_be_hidden()
    expect(page.locator("#state")).not_to_contain_text("hello")
    page.evaluate("location.hash = 'step=2'")
    expect(page.locator("#step")).to_contain_text("Step 2")


CONTRASTS = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((n) => (n / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return [...document.querySelectorAll("#this text:not(.number)")].map((text) => {
    let under = text.previousElementSibling;
    while (under.tagName === "text") under = under.previousElementSibling;
    const pair = [text, under].map((shape) => light(getComputedStyle(shape).fill));
    return Math.max(...pair) / Math.min(...pair);
  });
}"""


def test_a_deadlock_is_legible_in_light_and_dark(deadlock, visit):
    page = visit(deadlock)
    assert sorted(messages(page)) == ["waits for lock `left`", "waits for lock `right`"]
    assert min(page.evaluate(CONTRASTS)) > 4.5
    page.keyboard.press("d")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 22, 29)")
    assert min(page.evaluate(CONTRASTS)) > 4.5
    page.keyboard.press("s")
    expect(page.locator("aside")).to_be_hidden()
    page.keyboard.press("s")
    page.keyboard.press("End")
    expect(page.locator("#runnable")).to_have_text("none")
    expect(page.locator("#waiting")).to_contain_text("lock `right`, held by backwards")
    expect(page.locator("#source .where")).to_have_count(2)
    expect(page.locator("#source")).to_contain_text("backwards waits at races.py")
    for button, form in [("SVG", "svg"), ("Mermaid", "mermaid")]:
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        assert download.value.path().read_text(encoding="utf-8") == render(deadlock, form)


def test_values_are_only_text(hostile_trace, visit):
    page = visit(hostile_trace, "#step=999&all")
    for part in ("h1", "#state", "#failure", "#source", "#this .heads", "#this .strips"):
        expect(page.locator(part)).to_contain_text("</script>")
    expect(page.locator("#state")).to_contain_text("{{ 7*7 }}\\x1b[2J")
    expect(page.locator("img")).to_have_count(0)


def test_a_long_run_puts_only_what_is_on_screen_in_the_document(long_trace, visit):
    assert long_trace.story.length > 10_000
    page = visit(long_trace, "#step=7000&all")
    expect(page.locator("#compare")).to_be_hidden()
    expect(page.locator("[data-step='7000']")).to_be_in_viewport()
    page.keyboard.press("End")
    expect(page.locator(".title.success")).to_be_in_viewport()
    page.locator("#this .scroller").evaluate("scroller => scroller.scrollTop = 0")
    expect(page.locator("[data-step='1']")).to_be_in_viewport()
    assert page.locator("*").count() < 1_000


def test_a_reader_finds_a_message_and_follows_it_to_its_receipt(eviction, visit):
    page = visit(eviction, "#step=1")
    page.keyboard.press("/")
    page.keyboard.type("sends post(")
    page.keyboard.press("Shift+Enter")
    expect(page.locator("#matches")).to_have_text(re.compile(r"(\d) of \1 steps"))
    sent = page.locator("#position").text_content()
    page.get_by_role("button", name=re.compile("received at step")).last.click()
    expect(page.locator("#step")).to_contain_text("Mailbox")
    expect(page.locator("#phrases")).to_contain_text("receives Post(")
    page.locator("#previous").click()
    expect(page.locator("#position")).to_have_text(sent)
    page.locator("#this .heads .name", has_text="Mailbox").click()
    page.keyboard.press("n")
    expect(page.locator("#matches")).to_contain_text("Following Mailbox")
    expect(page.locator("#step")).to_contain_text("Mailbox")
    expect(page.locator("#this .strips")).not_to_contain_text("reads world")


@pytest.mark.parametrize("width", [390, 1280])
def test_both_runs_can_be_read_and_the_url_keeps_the_view(eviction, visit, width):
    page = visit(eviction)
    page.set_viewport_size({"width": width, "height": 720})
    page.keyboard.press("p")
    assert page.evaluate(SMALLEST_TEXT) >= 12
    for pane in ("this", "passing"):
        assert page.locator(f"#{pane} .scroller").bounding_box()["height"] > 200
    page.locator("#passing .scroller").press("Enter")
    for key in "sd+":
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("&compare=passing&bare&dark&zoom=1$"))
    page.reload()
    expect(page.locator("aside")).to_be_hidden()
    expect(page.locator("#dark")).to_have_attribute("aria-pressed", "true")


def test_the_state_stays_put_and_marks_what_changed_since_the_last_view(eviction, visit):
    page = visit(eviction)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.keyboard.press("Home")
    box, before = page.locator("#state").bounding_box(), page.locator("#state dd").all_inner_texts()
    page.keyboard.press("End")
    assert page.locator("#state").bounding_box() == box
    expect(page.locator("#state")).to_be_in_viewport(ratio=1)
    after = page.locator("#state dd").all_inner_texts()
    changed = sum(one != other for one, other in zip(before, after, strict=True))
    assert page.locator("#state dt.changed").count() == changed > 0
    last = page.locator("#position").text_content()
    page.locator("aside").press("Home")
    expect(page.locator("#position")).to_have_text(last)


def test_wide_characters_fit_their_boxes_and_clipped_text_is_whole_on_hover(visit):
    note = "在庫を確認してから注文を確定します。" * 4

    async def order():
        hocket.note(note)
        raise ValueError

    async def shop():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(order, name="注文を受け付ける担当者その一")

    page = visit(hocket.explore(shop, seed=1, out=None).failure.details, "#all")
    assert page.locator("text.label.note title").text_content() == note
    plate, label = page.locator(".plate.note"), page.locator("text.label.note")
    shown = label.evaluate("text => text.firstChild.data")
    assert len(shown) * 14 < plate.evaluate("plate => plate.getBBox().width")
    assert max(map(len, page.locator(".heads .name").all_text_contents())) <= 9
