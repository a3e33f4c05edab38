"""Drives the page in headless Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from hocket.view import render


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the page's tests need `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a trace's page, and afterwards checks that it raised and fetched nothing."""
    page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
    surprises = []
    file = tmp_path / "page.html"
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("request", lambda asked: asked.url == file.as_uri() or surprises.append(asked.url))

    def open_page(trace, fragment=""):
        file.write_text(render(trace), encoding="utf-8")
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    page.close()
    assert surprises == []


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
    page.locator("#slider").fill("1")
    expect(page.locator("#step")).to_contain_text("Step 2")
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator("#step")).to_contain_text("Step 3")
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
