"""Serves the site on loopback, and uses it as a student would."""

import re
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import expect

PATIENCE_MS = 180_000
_PASTE = """(editor, text) => editor.dispatchEvent(Object.assign(
  new Event("paste", { bubbles: true }), { clipboardData: { getData: () => text } }))"""


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.asked = []
        self.to_cut, self.was_cut = set(), set()  # The first download of these stops half way.
        self.has_python = threading.Event()  # Until it is set, Python's files are held back.
        self.has_python.set()


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, Path(self.path.partition("?")[0]).name
        server.asked.append(self.path)
        if name == "packages.zip":
            server.has_python.wait()
        if is_cut := name in server.to_cut - server.was_cut:
            server.was_cut.add(name)
        self._is_cut = is_cut
        super().do_GET()

    def copyfile(self, source, out):
        content = source.read()
        with suppress(ConnectionError):  # The page may have been closed.
            out.write(content[: len(content) // 2] if self._is_cut else content)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.has_python.set()
            server.shutdown()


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
        """With None, their own program."""
        self.page.locator("#lessons").select_option(lesson.name if lesson else "my program")
        title = lesson.title if lesson else "My program"
        expect(self.page).to_have_title(re.compile(re.escape(title)))
        self.waits()

    def writes(self, code):
        self.page.locator(".cm-content").focus()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.locator(".cm-content").evaluate(_PASTE, code)

    def reads(self, text):
        expect(self.status).to_contain_text(text, timeout=PATIENCE_MS / 6)

    def sees_in(self, part, text):
        expect(self.page.locator(part)).to_contain_text(text, timeout=PATIENCE_MS / 6)

    def shares(self):
        self.clicks("Share")
        return self.page.get_by_label("The link").input_value()

    def switches_to(self, text):
        """Among the other versions of their work."""
        self.page.locator("#drafts").evaluate("details => details.open = true")
        self.page.locator("#drafts li", has_text=text).get_by_role("button").click()
        self.waits()
