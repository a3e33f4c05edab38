"""How Sphinx builds the manual, for `make site`.

Its source is the whole checkout, so that links are the same as in the repository, and so that
docs/search.md does not meet Sphinx's own search.html.
"""

from importlib.metadata import version as version_of

from docutils import nodes
from pygments.lexers import BashLexer
from sphinx import addnodes
from sphinx.util.nodes import make_refnode

from manual import ROOT, uses

project = "Hocket"
release = version_of("hocket")
extensions = ["myst_parser", "sphinx.ext.autodoc"]

root_doc = "docs/index"
include_patterns = ["CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "playground", "site"]

myst_heading_anchors = 3
highlight_language = "none"
smartquotes = False  # They would turn the dashes of an option into one.

default_role = "py:obj"  # So that backticks in a docstring mean code, as in Markdown.
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
python_maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Hocket {release}"
html_copy_source = html_use_index = html_domain_indices = html_show_copyright = False
templates_path = ["_templates"]
html_sidebars = {
    "**": [
        *("sidebar/brand.html", "sidebar/search.html", "sidebar/scroll-start.html"),
        *("playground.html", "sidebar/navigation.html", "sidebar/scroll-end.html"),
    ]
}


def _skip_docstrings_of_modules(app, what, name, obj, options, lines):
    """They are for whoever reads the source."""
    if what == "module":
        lines.clear()


def _link_entries_to_examples(app, doctree, page):
    for signature in doctree.findall(addnodes.desc_signature):
        name = f"{signature['module']}.{signature['fullname']}"
        if example := uses.example_of(name, uses.examples()):
            target = example.page.relative_to(ROOT).with_suffix("").as_posix()
            _, anchor, title = app.env.metadata[target]["myst_slugs"][example.anchor]
            # The theme sets this class at the right of a signature.
            label = nodes.inline(text="[example]", classes=["viewcode-link"])
            signature += make_refnode(app.builder, page, target, anchor, label, title)


def setup(app):
    app.add_lexer("moves", BashLexer)
    app.connect("autodoc-process-docstring", _skip_docstrings_of_modules)
    app.connect("doctree-resolved", _link_entries_to_examples)
