"""The three forms of a link from a notebook to a page of the book.

| For | Form |
|---|---|
| authors, and Sphinx | ``11-proved.ipynb#a-heading`` |
| Jupyter, in a clone | ``11-proved.ipynb#A-heading`` |
| Colab | ``SITE/book/11-proved.html#a-heading`` |

Jupyter's anchors keep a heading's capitals and punctuation. On Colab a notebook has no folder
around it, can't show a Markdown page, and ignores a link's heading, so it needs the site.
"""

import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from address import REPOSITORY, Address, site_of

# A page, a heading of it, or a heading of this page.
_LOCAL = re.compile(r"\]\((?:(?:\./)?([\w-]+\.(?:ipynb|md))|(?=#))(?:#([^)\s]+))?\)")


def own_sites(text: str, address: Address | None) -> set[str]:
    """The sites that a notebook may know the book by: today's, and the one it installs from."""
    installs = re.findall(rf"pip install .*?git\+{REPOSITORY}@", text)
    return {*map(site_of, installs), *([address.site] if address else [])}


@functools.cache
def jupyter_anchors(page: Path) -> dict[str, str]:
    """Jupyter's anchor for each heading of a page, by its Markdown anchor."""
    if not page.is_file():
        return {}
    text = page.read_text("utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    prose = re.sub(r"(?ms)^```.*?^```", "", text)
    # A heading with maths or a link is left out: its anchor depends on how it is drawn.
    headings = re.findall(r"(?m)^#+ +([^$\[\n]*?) *$", prose)
    anchors = [re.sub(r"[`*]", "", heading).replace(" ", "-") for heading in headings]
    return {re.sub(r"[^\w-]", "", anchor.lower()): anchor for anchor in anchors}


def _link(target: str | None, anchor: str | None) -> str:
    return f"]({target or ''}{f'#{anchor}' if anchor else ''})"


def to_source(text: str, page: Path, sites: Iterable[str]) -> str:
    """Rewrite the links of ``page``, in any of the three forms, as an author writes them."""

    def from_site(link: re.Match[str]) -> str:
        if link[1] == page.stem and link[2]:
            return _link(None, link[2])
        suffix = ".md" if page.with_name(f"{link[1]}.md").exists() else ".ipynb"
        return _link(link[1] + suffix, link[2])

    def from_jupyter(link: re.Match[str]) -> str:
        anchors = jupyter_anchors(page.with_name(link[1] or page.name))
        found = (ours for ours, theirs in anchors.items() if theirs == unquote(link[2] or ""))
        return _link(link[1], next(found, link[2]))

    for site in sites:
        on_site = rf"\]\({re.escape(site)}/book/([\w-]+)\.html(?:#([^)\s]+))?\)"
        text = re.sub(on_site, from_site, text)
    return _LOCAL.sub(from_jupyter, text)


def to_jupyter(text: str, page: Path) -> str:
    """Rewrite an author's links so that Jupyter scrolls to their headings."""

    def rewrite(link: re.Match[str]) -> str:
        anchor = jupyter_anchors(page.with_name(link[1] or page.name)).get(link[2])
        # These would end the link, or its cell in a table.
        quoted = anchor and re.sub(r'[()<>|%"\\]', lambda found: f"%{ord(found[0]):X}", anchor)
        return _link(link[1], quoted or link[2])

    return _LOCAL.sub(rewrite, text)


def to_site(text: str, page: Path, site: str) -> str:
    """Rewrite an author's links as whole addresses on the published site."""
    return _LOCAL.sub(
        lambda link: _link(f"{site}/book/{Path(link[1] or page).stem}.html", link[2]), text
    )


def link_studies(text: str, page: Path) -> str:
    """Link the name in "study `name`" and in "`name` study" to its definition.

    A name alone is left as it is, since ``box`` or ``penalty`` may as well be a variable.
    """
    studies = jupyter_anchors(page.with_name("studies.md"))

    def link(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return f"[`{name}`](studies.md#{name})" if name in studies else found[0]

    # Code, headings and links match first, and so stay as they are.
    kept = r"^```(?s:.*?)^```|^#.*|\[[^][]*\]\("
    return re.sub(rf"(?m){kept}|(?<=\b[Ss]tudy\s)`([\w-]+)`|`([\w-]+)`(?=\sstudy\b)", link, text)
