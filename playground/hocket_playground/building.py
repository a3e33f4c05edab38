"""`make site`: writes the playground as a folder of static files."""

import json
import re
import shutil
import subprocess
import tempfile
from base64 import b64encode
from hashlib import sha256
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any
from zipfile import ZipFile

import attrs
import typer
from markdown_it import MarkdownIt

from hocket import Refused
from hocket._sweep.checks import Checks
from hocket.view.rendering import to_html
from hocket_playground.lessons import Lesson, lessons_in, stops_in

_SOURCES = Path(__file__).parents[1]
_LESSONS = _SOURCES.parent / "docs/lessons"
_OWN = ("hocket", "hocket_actors", "hocket_scenarios", "hocket_playground")
# Taken as pip installed them, so that the page runs the very versions that the command does.
_WHEELS = (
    *("attrs", "cattrs", "cloudpickle", "filelock", "idna", "jinja2", "markupsafe", "outcome"),
    *("sniffio", "sortedcontainers", "trio", "typing_extensions"),
)
_LEFT_OUT = re.compile(r"^\.\.|/_tests/|\.(pyc|so|pyd|c|pyi)$|/(RECORD|direct_url\.json)$")
_PICTURE = re.compile(r"!\[[^\]]*\]\([^)]*\)")  # The page draws the student's own run instead.


def build(out: Path, folder: Path = _LESSONS) -> None:
    if not (lessons := lessons_in(folder)):
        raise Refused(f"{folder} has no lessons.")
    if not shutil.which("node"):
        raise Refused("Building the site needs Node.js 20 or later.")
    out.mkdir(parents=True, exist_ok=True)
    course = {"lessons": list(map(_as_data, lessons)), "stops": stops_in(folder)}
    (out / "lessons.json").write_text(json.dumps(course))
    for name, page in _pages().items():
        (out / name).write_text(page, encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        _pack(packages := Path(scratch, "packages.zip"))
        subprocess.run(["node", _SOURCES / "bundle.js", packages, out], check=True)


def _pages() -> dict[str, str]:
    def source(name: str) -> str:
        return (_SOURCES / "web" / name).read_text(encoding="utf-8")

    retrying = source("retrying.js")
    digest = f"sha256-{b64encode(sha256(retrying.encode()).digest()).decode()}"
    return {
        "index.html": source("index.html").format(retrying=retrying, digest=digest),
        "sandbox.html": source("sandbox.html"),
        "viewer.html": f"{to_html(None)}<script>{source('embedded.js')}</script>\n",
    }


def _pack(path: Path) -> None:
    with ZipFile(path, "w", strict_timestamps=False) as archive:
        for wheel in map(distribution, _WHEELS):
            for file in wheel.files or ():
                if not _LEFT_OUT.search(file.as_posix()):
                    archive.write(file.locate(), file.as_posix())
        for spec in map(find_spec, _OWN):
            assert spec is not None and spec.origin is not None
            package = Path(spec.origin).parent
            for source in package.rglob("*"):
                if source.is_file() and source.suffix != ".pyc":
                    archive.write(source, source.relative_to(package.parent))


def _as_data(lesson: Lesson) -> dict[str, Any]:
    markdown = MarkdownIt("commonmark", {"html": False})

    def html(text: str) -> str:
        return str(markdown.render(_PICTURE.sub("", text)))

    data = attrs.asdict(lesson, filter=attrs.filters.exclude("repaired"))
    for part in ("cause", "fix"):
        data[part] = {key: html(text) for key, text in data[part].items()}
    promises = Checks.read(lesson.checks.encode(), lesson.name).promises
    return data | {
        "story": html(lesson.story),
        "promises": [promise or name for name, promise in promises.items()],
    }


def main(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("site"),
    lessons: Annotated[Path, typer.Option(help="A folder with one file per lesson.")] = _LESSONS,
) -> None:
    try:
        build(out, lessons)
    except Refused as refusal:
        raise SystemExit(f"refused  {refusal}") from None
    typer.echo(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
