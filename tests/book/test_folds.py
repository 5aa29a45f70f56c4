"""A reader who never unfolds a cell sees all the training, and can run all that is on show.

These checks only read the code. `make test-visible` runs it.
"""

import ast
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(ROOT.glob("book/*.ipynb"))
TOOL = runpy.run_path(ROOT / "tools/append_solutions.py")
is_folded, solutions = TOOL["is_folded"], TOOL["solutions"]
TRAINS = re.compile(r"(fit|train)(_\w+)?|backward|benchmark")


def code_cells(notebook):
    """All but the first, which installs the package."""
    return [cell for cell in notebook.cells if cell.cell_type == "code"][1:]


def missing_names(notebook):
    """The names that the visible cells and the solutions use before any of them has made it."""
    shown = [cell.source for cell in code_cells(notebook) if not is_folded(cell)]
    ruff = [Path(sys.executable).with_name("ruff"), "check", "--isolated", "--exit-zero"]
    report = subprocess.check_output(
        [*ruff, "--select=F821", "--output-format=json", "-"],
        input="\n".join(shown + solutions(notebook)),
        encoding="utf-8",
    )
    return sorted({fault["message"].rpartition(" ")[2].strip("`") for fault in json.loads(report)})


def calls(tree):
    found = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {ast.unparse(function).rpartition(".")[2] for function in found}


def folded_training(notebook):
    """The calls in folded cells that train, be it through one of the chapter's own functions."""
    trainers, found = set(), set()

    def training(tree):
        return {name for name in calls(tree) if name in trainers or TRAINS.fullmatch(name)}

    for position, cell in enumerate(code_cells(notebook)):
        tree = ast.parse(cell.source)
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and training(node):
                trainers.add(node.name)
        is_preview = position == 0 and "preview" in cell.metadata.get("tags", [])
        if is_folded(cell) and not is_preview:
            found |= training(tree)
    return sorted(found)


@pytest.fixture(scope="module", params=CHAPTERS, ids=lambda path: path.stem)
def notebook(request):
    return nbformat.read(request.param, as_version=4)


def test_visible_cells_and_solutions_need_nothing_from_a_folded_cell(notebook):
    assert missing_names(notebook) == []


def test_folded_cells_train_nothing(notebook):
    assert folded_training(notebook) == []


def folded(source, *tags):
    return new_code_cell(source, metadata={"tags": ["hide-input", *tags]})


def solution(source):
    return new_markdown_cell(f"<summary>Solution</summary>\n\n```python\n{source}\n```\n</details>")


@pytest.mark.parametrize(
    ("cells", "missing", "training"),
    [
        ([new_code_cell("x = 1"), folded("print(x)"), solution("assert x")], [], []),
        ([folded("import math"), new_code_cell("math.pi")], ["math"], []),
        ([folded("x = 1"), solution("assert x")], ["x"], []),
        ([folded("x = 1"), new_code_cell("print(x)"), new_code_cell("x = 2")], ["x"], []),
        ([folded("x = 1"), new_code_cell("def f():\n    return x")], ["x"], []),
        ([folded("Model().fit(x)")], [], ["fit"]),
        (
            [new_code_cell("def learn(loss):\n    loss.backward()"), folded("learn(1)")],
            [],
            ["learn"],
        ),
        ([folded("fit_flows(x)", "preview")], [], []),
        ([folded("x = 1"), folded("fit_flows(x)", "preview")], [], ["fit_flows"]),
    ],
)
def test_the_checks_find_each_fault_in_a_scratch_chapter(cells, missing, training):
    scratch = new_notebook(cells=[new_code_cell("%pip install orthobook"), *cells])
    assert (missing_names(scratch), folded_training(scratch)) == (missing, training)
