"""Bring the notebooks and pages into the form that the book's address calls for.

Outputs and execution counts are left as they are, and a second run changes nothing.
"""

import json
import re
import sys
from pathlib import Path

from address import Address, configured_address
from passages import EXTRAS, fill_citation, fill_passages, fill_project, first_cell
from site_links import link_studies, own_sites, to_jupyter, to_site, to_source

TITLE = "# @title Supporting code\n"


def fold_on_colab(source: str, metadata: dict) -> str:
    """Colab ignores tags. It folds a cell that has a title and is shown as a form."""
    source = source.removeprefix(TITLE)
    if not {"hide-input", "hide-cell"} & set(metadata.get("tags", [])):
        metadata.pop("cellView", None)
        return source
    metadata["cellView"] = "form"
    # A cell magic has to come first.
    return source if re.match(r"%%|# ?@title", source) else TITLE + source


def follow_in_notebook(text: str, path: Path, address: Address | None) -> str:
    notebook = json.loads(text)
    cells = [(cell, "".join(cell["source"])) for cell in notebook["cells"]]
    code = [(cell, source) for cell, source in cells if cell["cell_type"] == "code"]
    if not code or 'find_spec("orthobook")' not in code[0][1]:
        raise ValueError("its first code cell must be the one that installs: copy a chapter's")
    sites = own_sites(code[0][1], address)
    everything = "\n".join(source for _, source in cells)
    modules = [name for name in EXTRAS if re.search(rf"(?m)^ *(from|import) {name}\b", everything)]
    for cell, source in cells:
        if cell is code[0][0]:
            source = first_cell(address, modules)
        elif cell["cell_type"] == "code":
            source = fold_on_colab(source, cell["metadata"])
        else:
            source = link_studies(to_source(fill_passages(source, address), path, sites), path)
            source = to_site(source, path, address.site) if address else to_jupyter(source, path)
        cell["source"] = source.splitlines(True)
    # As nbformat writes it.
    return json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


def followed(root: Path, address: Address | None) -> dict[Path, str]:
    """The new text of each file that the address would change."""
    fills = {"pyproject.toml": fill_project, "CITATION.cff": fill_citation}
    patterns = [*fills, "README.md", "book/*.md", "book/*.ipynb"]
    changes = {}
    for path in (path for pattern in patterns for path in sorted(root.glob(pattern))):
        before = path.read_text("utf-8")
        try:
            if path.suffix == ".ipynb":
                after = follow_in_notebook(before, path, address)
            else:
                after = fills.get(path.name, fill_passages)(before, address)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        if after != before:
            changes[path] = after
    return changes


def write(changes: dict[Path, str]) -> None:
    for path, text in changes.items():
        path.write_text(text, "utf-8")
        print("rewrote", path)


if __name__ == "__main__":
    try:
        write(followed(Path(), configured_address(Path())))
    except ValueError as error:
        sys.exit(str(error))
