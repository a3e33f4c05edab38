"""Runs the examples of every page, top to bottom, each page in an empty folder of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def shell(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    kept = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=kept | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
    )


def run_python(code, folder):
    if saved := re.match(r"# (\S+\.py)\n", code):
        (folder / saved[1]).write_text(code)
        return
    (folder / "example.py").write_text(code)
    done = shell("python example.py", folder)
    assert done.returncode == 0, done.stdout


def run_console(session, folder):
    for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *expected = entry.splitlines()
        done = shell(command, folder)
        code = re.search(r"# exits (\d)$", command)
        assert done.returncode == (int(code[1]) if code else 0), f"{command}\n{done.stdout}"
        output = re.sub(r" +", " ", done.stdout)
        for line in expected:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            assert re.search(pattern, output), f"{command} did not print {line!r}:\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, tmp_path):
    for language, text in BLOCK.findall(page.read_text()):
        (run_python if language == "python" else run_console)(text, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_a_wrong_example_is_noticed(tmp_path):
    with pytest.raises(AssertionError, match="did not print"):
        run_console("$ echo one\ntwo\n", tmp_path)
    with pytest.raises(AssertionError):
        run_python("raise SystemExit(1)\n", tmp_path)
