"""`make address` and `make links`, on a book of two small chapters."""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

URL, SITE = "https://github.com/some-lab/the.book", "https://some-lab.github.io/the.book"
OTHER = "https://github.com/other/book"
# One link in each row: as an author writes it, for Jupyter, and on the site.
LINKS = [
    ("02-b.ipynb", "02-b.ipynb", "02-b.html"),
    ("intro.md#möbius", "intro.md#Möbius", "intro.html#möbius"),
    ("#a", "#A", "01-a.html#a"),
    ("02-b.ipynb#its-qd-too", "02-b.ipynb#It's-QD-%28too%29", "02-b.html#its-qd-too"),
]
AUTHORS, JUPYTERS, PAGES = zip(*LINKS, strict=True)
FOREIGN = "https://another.github.io/orthobook/book/intro.html"
PASSAGES = "".join(
    f"<!-- address: {name} -->\n<!-- /address -->\n\n"
    for name in ("install", "causal", "colab", "site")
)


def prose(links):
    return "# A\n\n" + " ".join(f"[é]({link})" for link in [*links, FOREIGN]) + "\n`f[0](x)`"


def write_chapter(path, text, *code):
    first = new_code_cell(
        'importlib.util.find_spec("orthobook")', metadata={"tags": ["remove-cell"]}
    )
    cells = [new_markdown_cell(text), first, *code]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    nbformat.write(new_notebook(cells=cells, metadata=metadata), path)


def write_first_chapter(folder, links):
    outputs = [new_output("stream", text="[a](02-b.ipynb)\n")]
    shown = new_code_cell("f[0](x.md)", execution_count=2, outputs=outputs)
    folded = new_code_cell("setup = 1", metadata={"tags": ["hide-input"]})
    write_chapter(folder / "book/01-a.ipynb", prose(links), shown, folded)


@pytest.fixture
def book(bare, make):
    write_first_chapter(bare, AUTHORS)
    needing = new_code_cell("from causallearn import pc")
    write_chapter(bare / "book/02-b.ipynb", "# B\n\n## It's QD (too)", needing)
    (bare / "book/intro.md").write_text(f"# Front\n\n{PASSAGES}## Möbius\n", "utf-8")
    (bare / "book/references.bib").touch()
    contents = {"format": "jb-book", "root": "book/intro"}
    contents["chapters"] = [{"file": "book/01-a"}, {"file": "book/02-b"}]
    (bare / "_toc.yml").write_text(yaml.safe_dump(contents))
    assert make(bare, "links").returncode == 0
    return bare


def cells(folder, name="01-a"):
    return nbformat.read(folder / f"book/{name}.ipynb", as_version=4).cells


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("url", ["none", URL])
@pytest.mark.parametrize("earlier", [AUTHORS, JUPYTERS])
def test_links_reach_one_form_from_any_other(book, make, url, earlier):
    make(book, "address", f"URL={url}")
    write_first_chapter(book, earlier)
    before = cells(book)
    assert make(book, "links").stdout == "rewrote book/01-a.ipynb\n"
    text, _, shown, _ = cells(book)
    assert text.source == prose(JUPYTERS if url == "none" else [f"{SITE}/book/{p}" for p in PAGES])
    assert shown == before[2]
    assert make(book, "links").stdout == ""


@pytest.mark.parametrize(
    ("url", "page"), [("none", "studies.md"), (URL, f"{SITE}/book/studies.html")]
)
def test_a_name_beside_the_word_study_is_linked_once(book, make, url, page):
    (book / "book/studies.md").write_text("# The studies\n\n## vae-64\n\n## box\n")
    kept = "\n\n## The study `box`\n\n`box`, the study `mine`, [the study `box`](https://a.b)"
    kept += "\n\n```python\nx = 1  # the study `box`\n```"
    write_chapter(book / "book/03-c.ipynb", "The study `box`, and the `vae-64` study." + kept)
    make(book, "address", f"URL={url}")
    linked = f"The study [`box`]({page}#box), and the [`vae-64`]({page}#vae-64) study."
    assert cells(book, "03-c")[0].source == linked + kept
    assert make(book, "links").stdout == ""


@pytest.mark.parametrize("suffix", ["", "/", ".git"])
def test_an_address_can_be_given_changed_and_taken_away(book, make, version, suffix):
    without = contents(book)
    assert f"git tag v{version}" in make(book, "address", f"URL={URL}{suffix}").stdout
    given = contents(book)
    assert yaml.safe_load(given[book / "_config.yml"])["repository"]["url"] == URL
    citation = yaml.safe_load(given[book / "CITATION.cff"])
    assert (citation["repository-code"], citation["url"]) == (URL, f"{SITE}/")
    project = tomllib.loads(given[book / "pyproject.toml"].decode())["project"]
    assert project["urls"] == {"Documentation": f"{SITE}/", "Repository": URL}

    make(book, "address", f"URL={OTHER}")
    assert [path for path, text in contents(book).items() if b"some-lab" in text] == []
    make(book, "address", f"URL={URL}")
    assert contents(book) == given
    make(book, "address", "URL=none")
    assert contents(book) == without


def test_with_no_address_the_first_cell_says_how_to_install(book):
    assert "pip install .\n" in cells(book)[1].source
    assert 'pip install ".[causal]"' in cells(book, "02-b")[1].source
    exec(cells(book)[1].source, {})
    # With no site-packages, the package is missing.
    missing = [sys.executable, "-IS", "-c", cells(book)[1].source]
    assert "Install the package" in subprocess.run(missing, capture_output=True, text=True).stderr


def test_a_missing_extra_is_named_as_the_reason(book, monkeypatch):
    monkeypatch.setitem(sys.modules, "causallearn", None)
    with pytest.raises(ImportError, match="Install the causal extra"):
        exec(cells(book, "02-b")[1].source, {})


@pytest.mark.parametrize(
    ("url", "wanted"),
    [
        ("none", [".", ".[causal]"]),
        (URL, [f"git+{URL}@vVERSION", f"orthobook[causal] @ git+{URL}@vVERSION"]),
    ],
)
def test_an_install_line_gives_pip_one_argument_in_any_shell(book, make, version, url, wanted):
    make(book, "address", f"URL={url}")
    lines = (book / "book/intro.md").read_text("utf-8").splitlines()
    # Like an interactive zsh, shlex doesn't take # for a comment.
    commands = [shlex.split(line) for line in lines if line.startswith("pip ")]
    assert commands == [["pip", "install", each.replace("VERSION", version)] for each in wanted]


def test_the_install_is_pinned_to_the_version_and_follows_it(book, make, version):
    make(book, "address", f"URL={URL}")
    assert cells(book)[1].source.endswith(f'%pip install --quiet "git+{URL}@v{version}"')
    project = book / "pyproject.toml"
    project.write_text(project.read_text().replace(f'version = "{version}"', 'version = "9.8"'))
    make(book, "links")
    assert cells(book, "02-b")[1].source.endswith(f'"orthobook[causal] @ git+{URL}@v9.8"')
    assert f"pip install git+{URL}@v9.8\n" in (book / "book/intro.md").read_text("utf-8")


def test_a_cell_is_folded_on_colab_for_as_long_as_it_has_its_tag(book, make):
    notebook = nbformat.read(book / "book/01-a.ipynb", as_version=4)
    folded = notebook.cells[3]
    assert folded.metadata.cellView == "form" and folded.source.startswith("# @title ")
    del folded.metadata["tags"]
    nbformat.write(notebook, book / "book/01-a.ipynb")
    make(book, "links")
    assert (cells(book)[3].source, cells(book)[3].metadata) == ("setup = 1", {})


@pytest.mark.parametrize("url", ["none", URL])
def test_the_pages_have_buttons_and_promise_them_only_with_an_address(book, make, version, url):
    make(book, "address", f"URL={url}")
    command = [Path(sys.executable).with_name("jupyter-book"), "build", book, "-nW"]
    subprocess.run(command, check=True)
    front, chapter = (
        BeautifulSoup((book / f"_build/html/book/{name}.html").read_bytes(), "html.parser")
        for name in ("intro", "01-a")
    )
    colab = URL.replace("github.com", "colab.research.google.com/github")
    buttons = [link["href"] for link in chapter.select(".bd-header-article a[href^=http]")]
    assert buttons == ([f"{colab}/blob/v{version}/book/01-a.ipynb", URL] if url == URL else [])
    assert ("rocket button" in front.article.text) == (url == URL)
    assert "pip install" in front.article.text and "CPU build" in front.article.text
    # Sphinx has checked these, which it can't do for links to the site.
    assert len(chapter.select("article p a.internal")) == len(LINKS)
    assert "setup = 1" in chapter.article.text and "@title" not in chapter.article.text


def test_a_move_covers_an_authors_own_links_and_spares_other_repositories(book, make):
    def links(url):
        colab = url.replace("github.com", "colab.research.google.com/github")
        return f"{url}.git {colab}/blob/main {URL}-extras {URL}.js See {url}."

    make(book, "address", f"URL={URL}")
    (book / "README.md").write_text(links(URL))
    make(book, "address", f"URL={OTHER}")
    assert (book / "README.md").read_text() == links(OTHER)


def test_a_repository_named_for_its_site_is_served_at_the_top(book, make):
    make(book, "address", "URL=https://github.com/lab/lab.github.io")
    assert "(https://lab.github.io/book/02-b.html)" in cells(book)[0].source
    (book / "README.md").write_text("https://lab.github.io/book/a.html https://lab.github.io/b/")
    make(book, "address", f"URL={URL}")
    assert (book / "README.md").read_text() == f"{SITE}/book/a.html https://lab.github.io/b/"
    assert cells(book)[0].source == prose(f"{SITE}/book/{page}" for page in PAGES)


@pytest.mark.parametrize(
    "url", ["", "https://example.org/a/b", "https://github.com/a", f'{URL}" x', f"{URL}$(BIN)"]
)
def test_a_bad_address_is_quoted_back_and_changes_nothing(book, make, url):
    before = contents(book)
    result = make(book, "address", f"URL={url}")
    assert result.returncode != 0 and f"got {url!r}" in result.stderr
    assert contents(book) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("z.md", f"<!-- address: colab -->\nNo end, then prose.\n\n{PASSAGES}"),
        ("z.md", "<!-- address: unknown -->\n<!-- /address -->\n"),
        ("z.ipynb", nbformat.writes(new_notebook(cells=[new_code_cell("x = 1", id="a")]))),
    ],
    ids=["an open passage", "an unknown passage", "no install cell"],
)
def test_a_page_that_cannot_be_rewritten_is_named_and_nothing_changes(book, make, name, text):
    (book / "book" / name).write_text(text)
    before = contents(book)
    result = make(book, "address", f"URL={URL}")
    assert result.returncode != 0 and f"book/{name}: " in result.stderr
    assert contents(book) == before
