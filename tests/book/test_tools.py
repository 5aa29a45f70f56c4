import subprocess
import sys

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook


def test_refresh_stores_outputs_and_leaves_a_failing_chapter_alone(root, tmp_path):
    for name, code in {"good": "print(6 * 7)", "bad": "assert 6 * 7 == 41"}.items():
        nbformat.write(new_notebook(cells=[new_code_cell(code)]), tmp_path / f"{name}.ipynb")
    before = (tmp_path / "bad.ipynb").read_bytes()
    refresh = [sys.executable, root / "tools/refresh.py", "good.ipynb", "bad.ipynb"]
    result = subprocess.run(refresh, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "bad.ipynb was not changed" in result.stderr
    assert (tmp_path / "bad.ipynb").read_bytes() == before
    assert nbformat.read(tmp_path / "good.ipynb", 4).cells[0].outputs[0].text == "42\n"


def test_a_wrong_solution_fails_under_nbval(root, tmp_path):
    fold = "<details><summary>Solution</summary>\n\n```python\nassert x == {}\n```\n\n</details>"
    cells = [new_code_cell("x = 1"), *(new_markdown_cell(fold.format(x)) for x in (1, 2))]
    nbformat.write(new_notebook(cells=cells), tmp_path / "chapter.ipynb")
    append = [sys.executable, root / "tools/append_solutions.py", "copies", "chapter.ipynb"]
    subprocess.run(append, cwd=tmp_path, check=True)
    nbval = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "copies"]
    result = subprocess.run(nbval, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 2 passed" in result.stdout


def test_a_visible_copy_has_the_solutions_and_no_folded_cell(root, tmp_path):
    fold = "<details><summary>Solution</summary>\n\n```python\nassert x\n```\n\n</details>"
    hidden = new_code_cell("x = 2", metadata={"tags": ["hide-input"]})
    cells = [new_code_cell("x = 1"), hidden, new_markdown_cell(fold)]
    nbformat.write(new_notebook(cells=cells), tmp_path / "a.ipynb")
    append = [sys.executable, root / "tools/append_solutions.py", "--visible", "copies", "a.ipynb"]
    subprocess.run(append, cwd=tmp_path, check=True)
    copy = nbformat.read(tmp_path / "copies/a.ipynb", 4)
    assert [cell.source for cell in copy.cells] == ["x = 1", fold, "assert x\n"]
