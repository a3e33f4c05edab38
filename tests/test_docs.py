import subprocess
import sys
from pathlib import Path

import pytest

from manual import PAGES, ROOT
from manual.examples import ExampleFailed, refreshed

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_examples_print_what_the_page_shows(page):
    text = page.read_text(encoding="utf-8")
    assert refreshed(text) == text, f"Run `make examples PAGES={page.relative_to(ROOT)}`."


def session(text):
    return f"```console\n{text}```\n"


@pytest.mark.parametrize("shown", ["", "one\n", "one\n...\n", "one\ntwo\nthree\n"])
def test_stale_output_is_replaced(shown):
    command = "$ echo one; echo two\n"
    assert refreshed(session(command + shown)) == session(f"{command}one\ntwo\n")


def test_only_durations_may_differ():
    page = session("$ echo '3 runs in 0.25 s'\n3 runs in 0.10 s\n")
    assert refreshed(page) == page
    assert "\n3 runs in 0.25 s" in refreshed(page.replace("\n3 runs", "\n4 runs"))


@pytest.mark.parametrize(
    "page",
    [
        "```python\nraise SystemExit(1)\n```\n",
        session("$ true  # exits 1\n"),
        session("$ false | head -1\n"),
    ],
)
def test_a_wrong_exit_code_is_never_written_into_a_page(page):
    with pytest.raises(ExampleFailed):
        refreshed(page)


@pytest.mark.soundness
def test_make_run_shows_a_race_and_a_proof_within_half_a_screen(tmp_path):
    make = ["make", "-sf", ROOT / "Makefile", "--assume-old=.venv/installed"]
    command = [*make, "show-concurrent-resume", f"BIN={Path(sys.executable).parent}"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    lines = printed.splitlines()
    assert len(lines) <= 24
    for start in ("failed ", "invariant", "> The race", "Replay: ", "proved ", "  Every behaviour"):
        assert sum(line.startswith(start) for line in lines) == 1, printed
