"""Redraws each lesson's picture from its own winning moves, and the README's screenshot.

Run `python docs/images/draw.py`. The screenshot needs Chromium, Playwright and Pillow.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from hocket._data import trace as traces
from hocket.view import render

IMAGES = Path(__file__).parent


def win(lesson: Path) -> traces.Trace:
    text = lesson.read_text()
    command = re.findall(r"^\$ (.*\| hocket play .*)$", text, re.MULTILINE)[0]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:
        for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", text, re.DOTALL):
            Path(folder, name).write_text(code)
        subprocess.run(command, shell=True, cwd=folder, env=os.environ | {"PATH": path})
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
    for lesson in sorted((IMAGES.parent / "lessons").glob("[0-9]*.md")):
        trace = win(lesson)
        (IMAGES / f"{lesson.stem}.svg").write_text(render(trace, "svg"), encoding="utf-8")
        if trace.target == "evict-pending-mail":
            screenshot(trace, IMAGES / "evict-pending-mail.png")
