"""Sphinx's settings for the manual's site, which `make docs` builds.

The pages are plain GitHub Markdown. The source folder is the root of the repository, so a relative
link leads to the same place on the site as on GitHub: README.md and CHANGELOG.md become pages, and
any other file that a page links to, such as an example, is copied into the site.
"""

import re

from sphinx.application import Sphinx

project = "gillespie_dask"
extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build"]  # so that no virtual environment is searched

# Read the pages as GitHub does: every heading has an anchor, and `--seed` keeps both its hyphens.
myst_heading_anchors = 6
smartquotes = False
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]  # such a block is shown without colours

html_theme = "furo"
html_title = project
html_copy_source = False
html_show_copyright = False
html_use_index = False

SECTION = re.compile(r"^## (.+)\n((?:(?!## ).*\n)*)", re.MULTILINE)
LISTED_PAGE = re.compile(r"^ *- \[([^]]+)\]\(([^)#]+)\.md\)", re.MULTILINE)


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Make the sidebar from the lists in index.md, so that the manual has only one map.

    Each `##` heading is a group, and holds the pages whose links begin the items of its lists.
    Sphinx then warns of any page that is in no group.
    """
    if page != root_doc:
        return
    for heading, text in SECTION.findall(source[0]):
        entries = [f"{title} <{path}>" for title, path in LISTED_PAGE.findall(text)]
        lines = ["```{toctree}", ":hidden:", f":caption: {heading}", "", *entries, "```"]
        source[0] += "\n" + "\n".join(lines) + "\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
