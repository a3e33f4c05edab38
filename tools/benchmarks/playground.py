"""Times the playground in Chromium, while `make serve` runs.

PYTHONPATH=tools:playground python -m benchmarks.playground
"""

import shutil
from pathlib import Path
from statistics import median
from time import perf_counter

import psutil
import typer
from playwright.sync_api import Locator, Page, sync_playwright

from hocket_playground.lessons import Lesson, lessons_in

_STEPS = 8
# Measured in the page, from the click until the answer has been drawn.
_TIMED_CLICK = """(button) => new Promise((resolve) => {
  const began = performance.now();
  button.click();
  const look = () => document.body.ariaBusy === "false"
    && requestAnimationFrame(() => resolve((performance.now() - began) / 1000));
  new MutationObserver(look).observe(document.body, { attributes: true });
  look();
})"""


def _cpu_seconds() -> float:
    """Of the whole browser. Unlike the clock, it says something on a busy machine too."""
    return float(sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children(recursive=True)))


def _seconds_to_answer(button: Locator) -> float:
    return float(button.evaluate(_TIMED_CLICK))


def _row(page: Page, lesson: Lesson) -> str:
    page.locator("#lessons").select_option(lesson.name)
    page.wait_for_function("(title) => document.title.startsWith(title)", arg=lesson.title)
    page.locator("body[aria-busy=false]").wait_for()
    steps: list[float] = []
    first = page.locator("#ready button").first
    while len(steps) < _STEPS:
        if first.count():
            steps.append(_seconds_to_answer(first))
        else:
            _seconds_to_answer(page.locator("#restart"))
    page.locator(".cm-content").press("ControlOrMeta+a")
    page.keyboard.insert_text(lesson.repaired)
    cpu = _cpu_seconds()
    proof, cpu = _seconds_to_answer(page.locator("#prove")), _cpu_seconds() - cpu
    verdict = page.locator("#status > span").inner_text()
    step = f"step {1000 * median(steps):4.0f} ms, at most {1000 * max(steps):4.0f}"
    return f"{lesson.name:<22} {step}  proof {proof:5.1f} s ({cpu:4.1f} CPU)  {verdict}"


def main(port: int = 8000) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, began = browser.new_page(), perf_counter()
        cpu = _cpu_seconds()
        page.goto(f"http://127.0.0.1:{port}/")
        page.locator("#ready button").first.wait_for()
        seconds, cpu = perf_counter() - began, _cpu_seconds() - cpu
        print(f"The first lesson is playable after {seconds:.1f} s ({cpu:.1f} CPU)", flush=True)
        for lesson in lessons_in(Path(__file__).parents[2] / "docs/lessons"):
            print(_row(page, lesson), flush=True)


if __name__ == "__main__":
    typer.run(main)
