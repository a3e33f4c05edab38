"""`make examples`: runs each page's examples, and writes what they print into the page.

A page runs top to bottom, in an empty folder of its own. docs/contributing.md has the notation.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from manual import PAGES

_BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_VARYING = re.compile(
    r"""\bin\ \d+\.\d+\ ?s\b (\ \(\d+:\d\d:\d\d\))?  # A duration.
    | \bseed\ \d{3,}  # A fresh seed.
    | -[0-9a-f]{8}\.json  # The digest in a trace's name.""",
    re.VERBOSE,
)
# A real `head` would close the pipe, and so change the exit code of the command before it.
_PRELUDE = 'set -o pipefail; head() { command head "$@"; cat >/dev/null; }\n'
_SECONDS_FOR_A_COMMAND = 600


class ExampleFailed(Exception):
    """An example did not exit as its page says."""


def refreshed(page: str) -> str:
    """The page with today's output. Output that differs only as any two runs do is left alone."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()

        def run_block(block: re.Match[str]) -> str:
            language, text = block.groups()
            if language == "console":
                return f"```console\n{_run_session(text, folder)}```"
            _run_python(text, folder)
            return block[0]

        return _BLOCK.sub(run_block, page)


def _run_python(code: str, folder: Path) -> None:
    named = re.match(r"# (\S+\.py)\n", code)
    (folder / (named[1] if named else "example.py")).write_text(code, encoding="utf-8")
    if not named:
        _run_command("python example.py", folder)


def _run_session(session: str, folder: Path) -> str:
    parts = []
    for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        printed = _run_command(command, folder)
        same = _VARYING.sub("", printed) == _VARYING.sub("", shown)
        parts.append(f"$ {command}\n{shown if same else printed}")
    return "".join(parts)


def _run_command(command: str, folder: Path) -> str:
    done = subprocess.run(
        ["bash", "-c", _PRELUDE + command],
        cwd=folder,
        env=_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=_SECONDS_FOR_A_COMMAND,
    )
    promised = re.search(r"# exits (\d)$", command)
    if done.returncode != (int(promised[1]) if promised else 0):
        raise ExampleFailed(f"`{command}` exited with {done.returncode}:\n{done.stdout}")
    lines = done.stdout.replace(f"{folder}{os.sep}", "").strip("\n").splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _environment() -> dict[str, str]:
    """Without what changes how pytest and Hocket print, such as `CI` and `FORCE_COLOR`."""
    kept = {
        name: os.environ[name] for name in ("HOME", "TMPDIR", "PYTHONPATH") if name in os.environ
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    plugins = "-p no:asyncio -p no:detangle"  # The benchmarks install the second.
    fixed = {"COLUMNS": "100", "LINES": "24", "PYTHONUTF8": "1", "PYTEST_ADDOPTS": plugins}
    return kept | fixed | {"PATH": path}


def main(pages: list[Path]) -> None:
    failed = False
    for page in pages:
        old = page.read_text(encoding="utf-8")
        try:
            new = refreshed(old)
        except ExampleFailed as failure:
            print(f"{page}: {failure}", file=sys.stderr)
            failed = True
            continue
        if new != old:
            page.write_text(new, encoding="utf-8")
            print(f"Rewrote {page}")
    sys.exit(failed)


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])] or PAGES)
