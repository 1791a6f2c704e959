"""The manual as a site. Its first page is the README, whose table of pages gives the menu."""

import re

project = html_title = "trajecta"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md"]
exclude_patterns = [".*", "site"]
html_theme = "furo"
html_copy_source = html_show_copyright = False
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "undoc-members": True}
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_custom_sections = ["Returns"]  # written as prose
autodoc_typehints = "none"
autodoc_preserve_defaults = True


def add_menu(app, page, source):
    if page == root_doc:
        manual = source[0].partition("## The manual")[2]
        for caption, links in re.findall(r"^\| (.+?) \| (\[.+) \|$", manual, re.MULTILINE):
            pages = "\n".join(re.findall(r"\]\((.+?)\.md\)", links))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def skip_plumbing(app, what, name, member, skip, options):
    """Attributes are listed in their class's docstring."""
    hidden = name.endswith(("_state", "_request", "_routing")) or not callable(member)
    return hidden or None


def setup(app):
    app.connect("source-read", add_menu)
    app.connect("autodoc-skip-member", skip_plumbing)
