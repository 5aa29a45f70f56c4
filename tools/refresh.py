"""Run chapters in fresh kernels and store their outputs. One that fails is left as it was."""

import argparse
import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError


def refresh(chapter: Path) -> None:
    notebook = nbformat.read(chapter, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    os.environ["TQDM_DISABLE"] = "1"  # a progress bar is no output to keep
    # An empty folder, as on Colab.
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder)
    nbformat.write(notebook, chapter)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", type=Path, nargs="+")
    for chapter in parser.parse_args().chapters:
        try:
            refresh(chapter)
        except (CellExecutionError, OSError) as error:
            parser.exit(1, f"{error}\n{chapter} was not changed\n")
        print("refreshed", chapter)
