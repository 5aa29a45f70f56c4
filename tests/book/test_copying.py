"""What a reader copies from chapter 17 must run without the cells that the page folds away."""

import os
import subprocess
import sys

import nbformat

UNSEEN = {"hide-input", "hide-cell", "remove-input", "remove-cell"}


def test_the_visible_cells_of_chapter_17_run_alone_in_an_empty_folder(root, tmp_path):
    notebook = nbformat.read(root / "book/17-your-data.ipynb", as_version=4)
    script = "\n\n".join(
        cell.source
        for cell in notebook.cells
        if cell.cell_type == "code" and not UNSEEN & set(cell.metadata.get("tags", []))
    )
    # Folding a step away would make this test easier to pass, and the page useless.
    path = [
        "read_csv(",
        "OrthogonalUnmixer().fit(",
        "print(report)",
        ".describe(",
        "plots.codes(",
        ".predict(",
    ]
    places = [script.index(step) for step in [*path, ".save(", ".load("]]
    assert places == sorted(places)

    environment = {name: value for name, value in os.environ.items() if name != "ORTHOBOOK_DATA"}
    run = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert "no sign of failure" in run.stdout
