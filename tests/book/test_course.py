"""Each assignment's check, as the page prints it, passes a right answer and no other."""

import re
import runpy
from pathlib import Path

import pytest
import torch
import yaml

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "book/course.md").read_text("utf-8")
CELLS = {
    title.lower().replace(" ", "_"): re.findall(r"(?ms)^```python\n(.*?)^```", text)
    for title, text in re.findall(r"(?ms)^## Assignment \d+: (.*?)$(.*?)(?=^## |\Z)", PAGE)
}


@pytest.fixture(params=CELLS)
def name(request):
    return request.param


@pytest.fixture
def reference(name):
    return runpy.run_path(HERE / f"assignments/{name}.py")


def hand_in(name, choice=None):
    """In one notebook, run the starting cell, paste the reference solution, and run the check.

    ``choice`` names the solution's version to hand in. With none, nothing is pasted.
    """
    start, check = CELLS[name]
    notebook = {}
    with torch.random.fork_rng():
        exec(start, notebook)
        if choice:
            given = dict(notebook)
            exec((HERE / f"assignments/{name}.py").read_text("utf-8"), notebook)
            rewritten = {key for key, value in given.items() if notebook[key] is not value}
            assert rewritten - {"__doc__"} == notebook[choice].keys(), "rewrite only the stub"
        if choice == "MISTAKE":
            # In a copy, since a mistake may call the answer whose name it takes.
            notebook = notebook | notebook[choice]
        exec(check, notebook)


def test_the_reference_solution_passes(name, capsys):
    hand_in(name, "ANSWER")
    assert capsys.readouterr().out == "Passed\n"


def test_the_starting_cell_fails_with_a_reason(name):
    with pytest.raises(AssertionError, match=r"\w+ \w+"):
        hand_in(name)


def test_a_plausible_mistake_fails_with_its_reason(name, reference):
    with pytest.raises(AssertionError, match=reference["COMPLAINT"]):
        hand_in(name, "MISTAKE")


def test_each_part_of_the_book_has_an_assignment(root):
    parts = yaml.safe_load((root / "_toc.yml").read_text("utf-8"))["parts"]
    numbers = [re.findall(r"book/(\d\d)-", str(part)) for part in parts]
    spans = [(str(int(part[0])), str(int(part[-1]))) for part in numbers if part]
    assert re.findall(r"\*For chapters (\d+) (?:to|and) (\d+)\.\*", PAGE) == spans
    assert len(CELLS) == len(spans)


def test_the_plan_reads_every_chapter(root):
    plan = PAGE.partition("## The plan")[2].partition("\n## ")[0]
    assert [path.name for path in root.glob("book/*.ipynb") if path.name not in plan] == []


def test_each_assignment_is_set_once_its_chapters_are_read():
    spans = re.findall(r"\*For chapters (\d+) (?:to|and) (\d+)\.\*", PAGE)
    read, assigned = set(), []
    for day in re.findall(r"(?m)^\| \d+ \|.*", PAGE):
        read |= set(map(int, re.findall(r"\((\d\d)-", day)))
        for number in map(int, re.findall(r"#assignment-(\d+)", day)):
            first, last = map(int, spans[number - 1])
            assert set(range(first, last + 1)) <= read, number
            assigned.append(number)
    assert assigned == list(range(1, len(spans) + 1))
