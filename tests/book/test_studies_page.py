"""Each study's definition is on a page, and a chapter that reads its rows links there."""

import inspect
import pkgutil
import re
from pathlib import Path

import nbformat
import pytest

from orthobook.studies.running.catalogue import CATALOGUE

BOOK = Path(__file__).parents[2] / "book"
PAGE = (BOOK / "studies.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"(?ms)^## (\S+)$(.*?)(?=^## |\Z)", PAGE))


def test_the_page_lists_the_catalogue():
    assert sorted(SECTIONS) == sorted(CATALOGUE)
    assert re.findall(r"(?m)^\| \[`(.*?)`\]\(#\1\)", PAGE) == list(SECTIONS)


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_section_includes_the_definition_and_gives_the_command(name):
    file, options = re.search(r"\{literalinclude\} (.*)\n((?::.*\n)*)", SECTIONS[name]).groups()
    marks = dict(re.findall(r":(.*?): (.*)", options))
    source = (BOOK / file).read_text("utf-8")
    assert source == inspect.getsource(pkgutil.resolve_name(CATALOGUE[name].partition(":")[0]))
    shown = source[source.index(marks.get("start-at", "")) :]
    if "end-before" in marks:
        shown = shown[: shown.index(marks["end-before"])]
    assert re.findall(r'(?m)^    name="(.*)",', shown) == [name]
    assert f"\northobook run {name} --out " in SECTIONS[name]


@pytest.mark.parametrize("path", sorted(BOOK.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_chapter_links_to_each_study_that_it_loads(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
    loaded = set(re.findall(r'studies\.load(?:_arrays)?\(\s*"([\w-]+)"', text))
    linked = set(re.findall(r"studies\.(?:md|html)#([\w-]+)", text))
    assert loaded - linked == set(), "write: the study `name`; then run `make links`"
