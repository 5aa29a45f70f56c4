"""The pages that `make book` wrote, in Chromium. Set CHROMIUM if it has another name."""

import functools
import http.server
import os
import re
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

from orthobook import plots

HTML = Path(__file__).parents[3] / "_build/html"
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True},
}
INSPECT = Path(__file__).with_name("inspect.js").read_text("utf-8")


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        sources = metafunc.config.rootpath.glob("book/*")
        names = [path.stem for path in sources if path.suffix in (".md", ".ipynb")]
        metafunc.parametrize("name", sorted(names))


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def origin():
    assert HTML.is_dir(), "run `make book` first"
    handler = functools.partial(QuietHandler, directory=HTML)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "install Chromium, or set CHROMIUM to its path"
    expect.set_options(timeout=30_000)  # a long page's maths takes a while on a busy machine
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]) as browser,
    ):
        yield browser


@pytest.fixture
def visit(browser, origin):
    """Open a page, and gather what goes wrong while it is open."""

    @contextmanager
    def visit(path, screen, scheme="light"):
        faults = []

        def refuse(route):
            faults.append(f"request to another host: {route.request.url}")
            route.abort()

        options = {"color_scheme": scheme, "reduced_motion": "reduce", **SCREENS[screen]}
        with browser.new_page(**options) as page:
            page.set_default_timeout(90_000)
            page.route(lambda url: not url.startswith(f"{origin}/"), refuse)
            page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
            page.on("console", lambda m: m.type == "error" and faults.append(f"console: {m.text}"))
            page.goto(f"{origin}/{path}")
            yield page, faults

    return visit


@functools.cache
def anchors(path):
    return {tag["id"] for tag in BeautifulSoup(path.read_bytes(), "html.parser").select("[id]")}


def dead_links(page, origin):
    for link in set(page.evaluate("[...document.links].map(link => link.href)")):
        if link.startswith(f"{origin}/"):
            url = urlsplit(link)
            path, anchor = HTML / unquote(url.path[1:]), unquote(url.fragment)
            if not path.is_file() or (anchor and anchor not in anchors(path)):
                yield f"dead link: {link}"


def inspect(page):
    page.evaluate("window.MathJax?.startup?.promise")
    # A box that has just appeared gets its cue two frames later.
    page.evaluate("async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame) }")
    return page.evaluate(INSPECT)


def unfold_everything(page):
    for fold in page.locator("article details:not([open])").element_handles():
        body = fold.query_selector(":scope > :not(summary)")
        assert not body.is_visible()
        fold.query_selector("summary").click()
        assert body.is_visible()


@contextmanager
def on_paper(page):
    """Lay the page out as for printing, on A4 with its margins."""
    screen = page.viewport_size
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1047})
    yield
    page.set_viewport_size(screen)
    page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('afterprint'))")


def open_with(page, origin, addition):
    """Open a page of the book, with some HTML added to its end."""
    html = (HTML / "book/notation.html").read_text("utf-8")
    html = html.replace("</article>", f"{addition}</article>")
    page.route("**/notation.html", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.goto(f"{origin}/book/notation.html")


def search(page, origin, query):
    """Where the results lead, best first."""
    page.goto(f"{origin}/search.html?q={query}")
    expect(page.locator(".search-summary")).to_contain_text("Search finished")
    return [link.get_attribute("href") for link in page.locator("#search-results li > a").all()]


def move_sliders(page):
    for slider in page.locator(".orthobook-slider").all():
        frames = slider.locator("img")
        for key, frame in (("Home", frames.first), ("End", frames.last)):
            slider.get_by_role("slider").press(key)
            expect(frame).to_be_visible()
            expect(slider.locator("img:visible")).to_have_count(1)
            expect(slider.locator("b")).to_have_text(frame.get_attribute("data-value"))


@pytest.mark.parametrize("screen", SCREENS)
def test_page_is_sound_in_light_and_dark(visit, origin, name, screen, pytestconfig):
    with visit(f"book/{name}.html", screen) as (page, faults):

        def in_each_scheme():
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                expect(page.locator("html")).to_have_attribute("data-theme", scheme)
                faults.extend(inspect(page))
                yield scheme

        for scheme in in_each_scheme():
            if folder := pytestconfig.getoption("screenshots"):
                page.screenshot(path=folder / f"{name}-{screen}-{scheme}.png", full_page=True)
        if screen == "desktop":
            with on_paper(page):
                faults.extend(f"on paper, {fault}" for fault in inspect(page))
        move_sliders(page)
        unfold_everything(page)
        list(in_each_scheme())
        faults.extend(dead_links(page, origin))
    assert sorted(set(faults)) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("screen", SCREENS)
def test_search_leads_from_the_front_page_to_the_passage(visit, screen, scheme):
    with visit("index.html", screen, scheme) as (page, faults):
        page.wait_for_url("**/book/intro.html")
        page.locator("button.search-button__button:visible").last.click()
        page.locator("input[type=search]:visible").fill("Darmois")
        page.keyboard.press("Enter")
        page.locator("#search-results li > a").first.click()
        page.locator("section:target p a").first.click()
        page.wait_for_url("**/02-likelihood.html#*")
        faults += inspect(page)
        expect(page.locator("section:target")).to_contain_text("Darmois construction")
        expect(page.locator("section:target > h2")).to_be_in_viewport()
    assert faults == []


def test_search_puts_the_glossary_first_and_the_api_last(visit, origin):
    entries = {
        "Darmois": "darmois-construction",
        "amari": "amari-distance",
        "Möbius": "mobius-map",
        "Mobius": "mobius-map",
        "box": "box",
        "box recipe": "box-recipe",
        "untied": "tied-and-untied",
        "rivals": "rival",
        "MCC": "mcc",
    }
    with visit("search.html", "desktop") as (page, faults):
        for query, entry in entries.items():
            found = search(page, origin, query)
            assert found[0] == f"book/glossary.html#{entry}"
            in_api = [link.startswith("book/api.html") for link in found]
            assert in_api == sorted(in_api), query
        for name in ("OrthogonalUnmixer", "fit_flows"):
            assert search(page, origin, name)[0].endswith(f".{name}")
    assert faults == []


@pytest.mark.parametrize(
    ("query", "entry", "passage"),
    [
        ("MCC", "mcc", "05-measuring.html#mcc-asks"),
        ("box", "box", "08-dependent.html#the-empty-corners"),
        ("twist", "twist", "11-proved.html#"),
        ("paper's recipe", "paper-s-recipe", "07-independent.html#"),
        ("normalizing flow", "flow", "06-build.html#a-gentle-push"),
        ("latent", "code", "01-tangled-square.html#"),
        ("latent variable", "factor", "01-tangled-square.html#"),
        ("save", "estimator", "17-your-data.html#"),
    ],
)
def test_search_follows_an_entry_with_its_passage_and_quotes_prose(
    visit, origin, query, entry, passage
):
    with visit("search.html", "desktop") as (page, faults):
        found = search(page, origin, query)
        assert found[0] == f"book/glossary.html#{entry}"
        assert found[1].startswith(f"book/{passage}")
        page.wait_for_load_state("networkidle")
        excerpts = page.locator("#search-results p.context").all_inner_texts()
        assert len(excerpts) >= 2
        assert [text for text in excerpts if re.search(r"\\|\bimport \w|Show code", text)] == []
    assert faults == []


def test_the_first_slider_is_on_a_phones_first_screen(visit):
    with visit("book/01-tangled-square.html", "phone") as (page, faults):
        page.set_viewport_size({"width": 390, "height": 720})
        expect(page.get_by_role("slider")).to_be_in_viewport(ratio=1)
    assert faults == []


def test_a_phone_says_that_a_figure_enlarges_and_where_the_rest_of_it_is(visit):
    arrows = "cue => ['::before', '::after'].map(end => getComputedStyle(cue, end).content)"
    with visit("book/02-likelihood.html", "phone") as (page, faults):
        figures = page.locator("article img")
        expect(page.locator(".enlarge-hint:visible")).to_have_count(figures.count())
        figures.first.tap()
        view, cue = page.locator("dialog[open] > div"), page.locator("dialog[open] > p")
        expect(cue).to_be_in_viewport()
        assert cue.evaluate(arrows) == ["none", '" →"']
        view.evaluate("view => view.scrollTo(view.scrollWidth, 0)")
        expect(view).to_have_class(re.compile(r"^(?!.*more-right).*more-left"))
        assert cue.evaluate(arrows) == ['"← "', "none"]
        page.set_viewport_size(SCREENS["desktop"]["viewport"])
        expect(cue).to_be_hidden()
        expect(page.locator(".enlarge-hint:visible")).to_have_count(0)
    assert faults == []


def test_the_phone_contents_close_on_the_chosen_heading(visit):
    with visit("book/02-likelihood.html", "phone") as (page, faults):
        page.locator("button.secondary-toggle:visible").tap()
        page.locator("dialog[open] a[href='#summary']").tap()
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator("#summary > h2")).to_be_in_viewport()
    assert faults == []


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("path", ["book/intro.html", "book/02-likelihood.html"])
def test_a_figure_opens_larger_and_closes_again(visit, origin, path, screen):
    with visit(path, screen, "dark") as (page, faults):
        figure, enlarged = page.locator("article img").first, page.locator("dialog[open] img")
        figure.click()
        expect(enlarged).to_have_attribute("src", figure.evaluate("image => image.src"))
        assert enlarged.bounding_box()["width"] > 1.5 * figure.bounding_box()["width"]
        expect(enlarged).to_have_css("filter", "none")
        page.mouse.click(100, 300)
        expect(enlarged).to_have_count(0)
        page.locator(".enlarges").first.press("Enter")
        expect(enlarged).to_be_visible()
        page.keyboard.press("Escape")
        expect(enlarged).to_have_count(0)
        assert page.url == f"{origin}/{path}"
    assert faults == []


def test_printing_opens_the_solutions_and_puts_the_page_back(visit):
    state = """() => [
        document.documentElement.dataset.theme,
        [...document.querySelectorAll("article details:not(.hide)")].map((fold) => fold.open),
    ]"""
    with visit("book/02-likelihood.html", "desktop", "dark") as (page, faults):
        page.locator("article details:not(.hide) > summary").first.click()
        before = page.evaluate(state)
        page.evaluate(f"addEventListener('beforeprint', () => (window.printed = ({state})()))")
        page.pdf(page_ranges="1")
        assert page.evaluate("printed") == ["light", [True] * len(before[1])]
        assert page.evaluate(state) == before
    assert faults == []


def test_a_phone_wraps_a_printed_sentence_and_says_that_the_rest_scrolls(visit, origin):
    printouts = {"sentence": "word " * 30, "columns": "word   " * 30}
    cell = "".join(f'<pre id="{name}">{text}</pre>' for name, text in printouts.items())
    formula = rf'<div class="math" id="formula">\[{"x + " * 30}y\]</div>'
    with visit("_static/file.png", "phone") as (page, faults):
        open_with(page, origin, f'<div class="cell_output">{cell}</div>{formula}')
        faults += inspect(page)
        assert page.locator("#sentence").evaluate("box => box.scrollWidth == box.clientWidth")
        for box in (page.locator("#columns"), page.locator("#formula")):
            assert "scroll" in box.evaluate("box => getComputedStyle(box, '::after').content")
            box.evaluate("box => box.scrollTo(box.scrollWidth, 0)")
            expect(box).to_have_class(re.compile(r"^(?!.*more-right).*more-left"))
    assert faults == []


def test_a_phone_shows_each_cell_of_a_wide_table_under_its_headings(visit, origin):
    columns = pd.MultiIndex.from_product([["before", "after"], ["MCC", "KL", "contrast", "Amari"]])
    html = plots.table(pd.DataFrame(0.5, ["a flow"], columns), digits=4).html
    with visit("_static/file.png", "phone") as (page, faults):
        open_with(page, origin, f'<div class="cell_output"><div class="output">{html}</div></div>')
        last = page.locator("table.stacked td").last
        heading = last.evaluate("cell => getComputedStyle(cell, '::before').content")
        assert heading == '"after, Amari"'
        faults += inspect(page)
        page.set_viewport_size(SCREENS["desktop"]["viewport"])
        expect(page.locator("table.stacked")).to_have_count(0)
    assert faults == []


def test_a_matched_word_is_dark_on_light_in_a_dark_search_result(visit):
    with visit("search.html?q=twist", "desktop", "dark") as (page, faults):
        word = page.locator("#search-results a .highlighted").first
        expect(word).to_have_css("color", "rgb(20, 24, 30)")
        expect(word).to_have_css("background-color", "rgb(243, 207, 149)")
    assert faults == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_phone_menu_leads_to_a_chapter(visit, scheme):
    with visit("book/intro.html", "phone", scheme) as (page, faults):
        link = page.locator(".bd-sidebar-primary a[href*='03-qr']")
        expect(link).not_to_be_in_viewport()
        page.locator("button.primary-toggle:visible").tap()
        link.tap()
        page.wait_for_url("**/03-qr.html")
    assert faults == []


@pytest.mark.parametrize(
    ("spoiler", "fault"),
    [
        ("<p>An unclosed $x_1 + y$ formula</p>", "raw TeX"),
        (r"<p>A stray \alpha</p>", "raw TeX"),
        (r'<span class="math">\(\nosuchmacro\)</span>', "TeX error"),
        (r'<span class="math">\(\frac{1\)</span>', "raw TeX"),
        ("<p>{ref}`somewhere`</p>", "raw Markdown"),
        ('<p style="width: 900px">Wide</p>', "too wide"),
        ('<img src="../_static/file.png">', "no alternative text"),
        ('<img src="missing.png" alt="Nothing">', "broken image"),
        ('<img src="../_static/file.png" style="width: 90px; max-height: 9px">', "squeezed"),
        (f'<p style="overflow: auto">{"x" * 200}</p>', "no cue"),
        (f'<p style="overflow: hidden">{"x" * 200}</p>', "cut off"),
        (f'<div class="cell"><pre>{"x " * 60}</pre></div>', "code scrolls"),
        (f'<div style="overflow: auto"><table><td>{"x" * 200}</table></div>', "table scrolls"),
        ('<p style="color: #ccc">Faint</p>', "pale text"),
        ("<table><tr><td>0.829</td><td>0.126</td></tr></table>", "crowded cell"),
        ('<details class="hide" style="height: 50px"></details>', "loud fold"),
        ('<a href="03-qr.html#missing">QR</a>', "dead link"),
        ("<script>missing()</script>", "script error"),
        ('<script src="http://localhost:PORT/searchindex.js"></script>', "another host"),
    ],
)
def test_the_checks_notice_a_spoiled_page(visit, origin, spoiler, fault):
    spoiler = spoiler.replace("PORT", str(urlsplit(origin).port))
    with visit("_static/file.png", "desktop" if fault == "code scrolls" else "phone") as (
        page,
        faults,
    ):
        open_with(page, origin, spoiler)
        faults += [*inspect(page), *dead_links(page, origin)]
    assert any(fault in found for found in faults), faults
