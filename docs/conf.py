"""Sphinx's settings. The site is the repository's own Markdown and notebooks, from its root."""

import re
from pathlib import Path
from posixpath import normpath

from docutils.nodes import SkipNode, math_block
from docutils.utils.math.latex2mathml import tex2mathml

from nebc_bayes import __version__

project, release = "nebc-bayes", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]
root_doc = "README"
include_patterns = [
    "*.md",
    "docs/*.md",
    "examples/README.md",
    "models/README.md",
    "notebooks/*.ipynb",
]
exclude_patterns = ["docs/README.md"]

html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = html_show_sourcelink = False
smartquotes = False  # It would join the two hyphens of a flag.

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make notebooks` stores the outputs.

default_role = "code"
_ROUTING = "get_metadata_routing, set_fit_request, set_predict_proba_request, set_score_request"
autodoc_default_options = {"exclude-members": _ROUTING}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]  # which keeps the _ that ends a name

INDEX = Path(__file__).with_name("README.md")


def add_contents(app, name, source):
    """The manual's index is the site's sidebar, so that the pages are listed in one place."""
    if name != root_doc:
        return
    source[0] = source[0].replace("[The index](docs/README.md)", "The sidebar")
    for part in INDEX.read_text("utf-8").split("\n## ")[1:]:
        pages = "\n".join(normpath(f"docs/{page}") for page in re.findall(r"\]\((.*?)\)", part))
        caption = part.splitlines()[0]
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def keep_formulas(app, what, name, obj, options, lines):
    """Docstrings are written for `help()`, where * and | are mathematics and not markup."""
    text = re.sub(r":\n\n(?= {4}\S)", "::\n\n", "\n".join(lines))
    as_it_is = r"::\n\n(?: {4}.*\n?)+|^>>> (?s:.*)|`[^`]*`"
    text = re.sub(rf"(?m)({as_it_is})|([*|])", lambda found: found[1] or f"\\{found[2]}", text)
    lines[:] = text.split("\n")


def write_mathml(writer, node):
    """Browsers typeset MathML themselves, so the site needs no script from elsewhere."""
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, math_block)))
    raise SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", keep_formulas, priority=100)  # before napoleon
