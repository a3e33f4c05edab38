"""`make pictures`: draws each lesson's winning moves, and takes the README's screenshot."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import hocket
from hocket._data import trace as traces
from hocket.view import render
from hocket_playground.lessons import Lesson, lessons_in
from manual import ROOT

IMAGES = ROOT / "docs/images"


def win(lesson: Lesson) -> traces.Trace:
    command = [sys.executable, "-m", "hocket", "play", f"{lesson.file}:{lesson.function}"]
    command += [f"--faults={kind}" for kind in lesson.faults]
    moves = "".join(f"{hint.move}\n" for hint in lesson.moves)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, lesson.file).write_text(lesson.code)
        subprocess.run(command, input=moves, text=True, cwd=folder)
        (saved,) = Path(folder, ".hocket").glob("*.json")
        return traces.read(saved)


def screenshot(trace: traces.Trace, file: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_content(render(trace))
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(file, optimize=True)


if __name__ == "__main__":
    for lesson in lessons_in(IMAGES.parent / "lessons"):
        trace = win(lesson)
        (IMAGES / f"{lesson.name}.svg").write_text(render(trace, "svg"), encoding="utf-8")
    found = hocket.explore("evict-pending-mail", flaw="unpinned-eviction", seed=3, out=None)
    screenshot(found.failures[0].details, IMAGES / "evict-pending-mail.png")
