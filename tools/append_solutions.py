"""Copy chapters to a folder, with the code of their folded solutions appended as cells."""

import argparse
import re
from pathlib import Path

import nbformat


def solutions(notebook: nbformat.NotebookNode) -> list[str]:
    """The Python code of each folded solution, in order; empty for one that has none."""
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    folds = re.findall(r"<summary>Solution</summary>(.*?)</details>", prose, re.DOTALL)
    return ["".join(re.findall(r"(?ms)^```python\n(.*?)^```", fold)) for fold in folds]


def is_folded(cell: nbformat.NotebookNode) -> bool:
    """Whether the page hides a cell's code, or leaves it out."""
    return bool({"hide-input", "hide-cell", "remove-cell"} & set(cell.metadata.get("tags", [])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("chapters", type=Path, nargs="+")
    parser.add_argument("--visible", action="store_true", help="leave the folded cells out")
    arguments = parser.parse_args()
    # A new folder, so that no chapter can be overwritten by its copy.
    arguments.folder.mkdir(parents=True)
    for chapter in arguments.chapters:
        notebook = nbformat.read(chapter, as_version=4)
        if arguments.visible:
            notebook.cells = [cell for cell in notebook.cells if not is_folded(cell)]
        notebook.cells += [nbformat.v4.new_code_cell(code) for code in solutions(notebook)]
        nbformat.write(notebook, arguments.folder / chapter.name)
