"""The manual's links, its API pages, its diagram, and the site that Sphinx makes of it."""

import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from manual import PAGES, ROOT, diagram, uses

MODULES = [
    *("hocket", "hocket.strategies", "hocket_actors"),
    *("hocket_scenarios", "hocket_scenarios.model"),
]


def public_names():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def bad_links(pages):
    """Those that lead nowhere, and those that a browser would fetch from another host."""
    parsed = {}

    def html(path):
        if path not in parsed:
            text = path.read_text(encoding="utf-8")
            text = uses.MARKDOWN.render(text) if path.suffix == ".md" else text
            soup = BeautifulSoup(text, "html.parser")
            parsed[path] = soup, {"", *(tag["id"] for tag in soup.select("[id]"))}
        return parsed[path]

    for page in pages:
        for tag in html(page)[0].select("[href], [src]"):
            link = urlsplit(address := unquote(tag.get("href") or tag.get("src") or ""))
            target = (page.parent / link.path).resolve() if link.path else page
            if link.scheme or link.netloc:
                good = tag.name == "a"
            else:
                good = target.exists() and (not link.fragment or link.fragment in html(target)[1])
            if not good:
                yield f"{page.name}: {address}"


def test_every_link_leads_to_a_file_and_a_heading():
    assert list(bad_links([*PAGES, ROOT / "CHANGELOG.md"])) == []


def test_a_bad_link_is_noticed(tmp_path):
    bad = ["gone.md", "page.md#gone", "#gone", "https://example.invalid/picture.png"]
    good = "[a](#a-title) [b](page.md#a-title) [c](https://example.invalid)"
    (page := tmp_path / "page.md").write_text(
        f"# A `title`\n\n{good} " + " ".join(f"![x]({link})" for link in bad)
    )
    assert list(bad_links([page])) == [f"page.md: {link}" for link in bad]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert {page.name for page in (ROOT / "docs").glob("*.md")} - listed == {"index.md"}


def test_every_public_class_and_function_has_a_docstring():
    documentable = [
        (name, it) for name, it in public_names() if inspect.isclass(it) or inspect.isfunction(it)
    ]
    assert [name for name, it in documentable if not it.__doc__] == []


def test_every_public_name_has_an_example_that_runs():
    assert dict(public_names()).keys() <= uses.entries().keys()
    assert uses.lacking() == []


SAMPLE_PAGE = """
# Top

Prose about `hocket.note` is no example.

```python
import hocket as h

h.explore(main).verdict  # Nor is a comment about hocket.show.
```

## Never run

```python
# idle.py
hocket.prove(main)
```

## Saved, and then run

```python
# busy.py
from hocket import always, choose, replay
from hocket_actors import NoSlot, events

choose([NoSlot, events.Pinned, replay(trace).report()])
```

```console
$ python busy.py
```
"""


@pytest.mark.parametrize(
    ("name", "anchor"),
    [
        ("hocket.explore", "top"),
        ("hocket.Result", "top"),
        ("hocket.Result.seed", "top"),
        ("hocket.Result.report", "saved-and-then-run"),
        ("hocket.choose", "saved-and-then-run"),
        ("hocket_actors.DepthLimit", "saved-and-then-run"),
        ("hocket_actors.events.MailStored.mail", "saved-and-then-run"),
        *((f"hocket.{name}", None) for name in ("note", "show", "prove", "always", "Calls")),
        *((f"hocket.{name}", None) for name in ("Failure", "Refused", "History.check")),
    ],
)
def test_an_example_counts_only_for_what_it_runs(tmp_path, name, anchor):
    (page := tmp_path / "page.md").write_text(SAMPLE_PAGE)
    example = uses.example_of(name, uses.examples_in([page]))
    assert (example and example.anchor) == anchor


def test_the_diagram_shows_the_messages_that_the_actors_send():
    drawn = {
        tuple(arrow.find("{*}title").text.split("->")): {
            label.text.strip() for label in arrow.findall("{*}text")
        }
        for arrow in ElementTree.parse(diagram.PICTURE).findall(".//{*}g[@class='edge']")
    }
    assert drawn == diagram.traffic(), "Run `python -m manual.diagram`."
    assert "Save" in drawn["Session", "Worker"] - drawn["Worker", "Session"]


@pytest.mark.soundness
def test_the_site_has_every_public_name_and_no_bad_link(tmp_path):
    sphinx = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning"]
    subprocess.run([*sphinx, "-c", ROOT / "docs", ROOT, tmp_path], check=True)
    pages = list(tmp_path.rglob("*.html"))
    Path(tmp_path, "index.html").touch()  # The playground's.
    assert list(bad_links(pages)) == []
    api = "".join(page.read_text(encoding="utf-8") for page in tmp_path.glob("docs/api*.html"))
    anchors = set(re.findall(r'id="(?:module-)?([\w.]+)"', api))
    assert not (missing := dict(public_names()).keys() - anchors), missing
    signatures = BeautifulSoup(api, "html.parser").select("dt.sig[id]")
    assert [it["id"] for it in signatures if not it.select("a .viewcode-link")] == []
    assert "hocket_actors.events.TurnEnded.status" in anchors
    styles = "".join(sheet.read_text(encoding="utf-8") for sheet in tmp_path.rglob("*.css"))
    assert not re.search(r"""(url\(|@import) *["']?(https?:)?//""", styles)
