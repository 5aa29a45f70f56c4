"""The folder that a study is stored in: ``manifest.json`` and ``rows.csv``.

Each file is replaced whole, by a rename, and the manifest always goes first. So a reader, or a
runner that starts after a crash, never sees half a row or a row that the manifest doesn't explain.
"""

import csv
import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from orthobook.plumbing import replacing
from orthobook.studies.running.rows import KINDS, OWN, Line, as_csv, columns, is_missing, read_rows
from orthobook.studies.study import Row, Settings, Study, StudyError, Value

#: Version 2 puts a mark before text that a spreadsheet would take for something else.
FORMAT, VERSION = "orthobook study", 2
STORED = Path(__file__).parents[1] / "results"
_MANIFEST, _ROWS, _CHECKPOINTS = "manifest.json", "rows.csv", "checkpoints"
_ARRAYS, _LOCK = "arrays", ".lock"

Rows = dict[tuple[str, int], Line]


def load(name_or_folder: str | os.PathLike[str], **which: Value) -> pd.DataFrame:
    """A study's results, one row a trained model.

    A row has its cell's settings, ``seed``, the study's scores, ``failed`` and ``seconds``. A
    folder that can't be read raises a ``ValueError`` with the file, the line and the cause.

    Parameters
    ----------
    name_or_folder
        The name of a study that ships with the package, or a folder that ``orthobook run`` wrote
        or is still writing. ``"paper"`` is a name wherever you are, and ``"./paper"`` is a folder.
    which
        Keep only the rows whose columns have these values.

    Examples
    --------
    >>> from orthobook.studies import load
    >>> scores = load("paper", latents="independent").groupby("penalty")["mcc"].median()
    >>> print(scores[1] > scores[0])
    True
    """
    return _table(_locate(name_or_folder), which).drop(columns="cell")


def load_arrays(name_or_folder: str | os.PathLike[str], **which: Value) -> dict[str, np.ndarray]:
    """The arrays that a study stored with one of its rows, such as curves and pictures.

    Parameters
    ----------
    name_or_folder
        As for :func:`load`.
    which
        Values of enough columns to pick out one row.

    Examples
    --------
    >>> from orthobook.studies import load_arrays
    >>> load_arrays("published", model="btcvae_dsprites", seed=0)["triangles"].ndim
    3
    """
    rows = _table(path := _locate(name_or_folder), which)
    if len(rows) != 1:
        raise StudyError(f"{which} must pick out one row of {name_or_folder}, not {len(rows)}")
    file = _arrays_file(path, rows["cell"].item(), rows["seed"].item())
    if not file.is_file():
        raise StudyError(f"that row of {name_or_folder} has no arrays: there is no {file}")
    with np.load(file) as arrays:
        return dict(arrays)


def _arrays_file(path: Path, cell: str, seed: int) -> Path:
    return path / _ARRAYS / f"{cell}-{seed}.npz"


def _locate(name_or_folder: str | os.PathLike[str]) -> Path:
    names = sorted(manifest.parent.name for manifest in STORED.glob(f"*/{_MANIFEST}"))
    path = STORED / name_or_folder if name_or_folder in names else Path(name_or_folder)
    if not (path / _MANIFEST).is_file():
        raise StudyError(
            f"{str(name_or_folder)!r} is neither a study's folder nor a stored study"
            f" ({', '.join(names)})"
        )
    return path


def _table(path: Path, which: Mapping[str, Value]) -> pd.DataFrame:
    manifest, rows = _read(path)
    ordered = _in_order(rows, manifest["cells"])
    table = pd.DataFrame(ordered, columns=columns(ordered, manifest["cells"].values()))
    for name in {name for row in ordered for name in row if isinstance(row[name], str)}:
        table[name] = table[name].map(str, na_action="ignore")
    for name, value in which.items():
        if name not in table:
            raise StudyError(f"{path.name} has no column {name!r}")
        table = table[table[name] == value]
    return table.astype({"seed": int, "failed": bool, "seconds": float})


def cell_id(cell: Settings) -> str:
    """A short name for a cell, which depends on all its settings and on nothing else."""
    plain = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in cell.items()}
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:10]


class Folder:
    """A folder that is new or holds rows of ``study``; anything else raises, untouched."""

    def __init__(self, path: Path, study: Study) -> None:
        self.path, self._study = path, study
        for cell in study.cells:
            for name, value in cell.items():
                _check_storable("setting", name, value)
                if name in OWN:
                    raise StudyError(f"the setting {name!r} has the name of a column: rename it")
        self._cells = {cell_id(cell): dict(cell) for cell in study.cells}
        self._refresh()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Become the only writer. The system frees the lock if this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(timeout=0)
        except filelock.Timeout:
            raise StudyError(f"another runner is writing to {self.path}") from None
        with lock:
            self._refresh()
            self._write_manifest()
            yield

    def has(self, cell: Settings, seed: int) -> bool:
        return (cell_id(cell), seed) in self._rows

    def checkpoints(self, cell: Settings, seeds: Sequence[int]) -> Path:
        """Where the job for these seeds may keep its work."""
        name = hashlib.sha256(repr(list(seeds)).encode()).hexdigest()[:6]
        return self.path.resolve() / _CHECKPOINTS / f"{cell_id(cell)}-{seeds[0]}-{name}"

    def add(self, cell: Settings, rows: Mapping[int, Row], environment: Mapping[str, Any]) -> None:
        """Store one job's rows, given by seed, and drop its checkpoints."""
        name = cell_id(cell)
        for seed, row in rows.items():
            self._rows[name, seed] = _stored(cell, seed, row)
            arrays: dict[str, Any] = {k: v for k, v in row.items() if isinstance(v, np.ndarray)}
            if arrays:
                (self.path / _ARRAYS).mkdir(exist_ok=True)
                with replacing(_arrays_file(self.path, name, seed)) as file:
                    np.savez_compressed(file, **arrays)
        ordered = _in_order(self._rows, self._cells)

        self._manifest["cells"][name] = dict(cell)
        self._manifest |= {"version": VERSION, "scores": _kinds(ordered, self._cells)}
        if environment not in self._manifest["environments"]:
            self._manifest["environments"].append(environment)
        self._write_manifest()
        self._replace(_ROWS, as_csv(ordered, self._manifest["cells"].values()))

        own = self.checkpoints(cell, list(rows))
        shutil.rmtree(own, ignore_errors=True)
        own.with_suffix(".lock").unlink(missing_ok=True)
        with suppress(OSError):  # other jobs may still have theirs
            (self.path / _CHECKPOINTS).rmdir()

    def _refresh(self) -> None:
        manifest: dict[str, Any] = {"format": FORMAT, "version": VERSION, "study": self._study.name}
        manifest |= {"environments": [], "cells": {}}
        rows: Rows = {}
        if (self.path / _MANIFEST).exists():
            manifest, rows = _read(self.path)
        elif self.path.exists() and (
            not self.path.is_dir()
            or any(not name.startswith((_LOCK, ".draft")) for name in os.listdir(self.path))
        ):
            raise StudyError(f"{self.path} is neither an empty folder nor a study's")

        if manifest["study"] != self._study.name:
            raise StudyError(
                f"{self.path} holds the study {manifest['study']!r}, not {self._study.name!r}"
            )
        for name, cell in manifest["cells"].items():
            if name not in self._cells:
                nearest = min((_differences(cell, c) for c in self._cells.values()), key=len)
                raise StudyError(f"{self.path} holds other settings: {'; '.join(nearest)}")
        self._manifest, self._rows = manifest, rows

    def _write_manifest(self) -> None:
        known = self._manifest["cells"]
        self._manifest["cells"] = {name: known[name] for name in self._cells if name in known}
        self._replace(_MANIFEST, json.dumps(self._manifest, indent=1) + "\n")

    def _replace(self, name: str, text: str) -> None:
        with replacing(self.path / name) as file:
            file.write(text.encode())


def _check_storable(role: str, name: Any, value: Any) -> None:
    if not isinstance(name, str) or not name or name != name.strip():
        raise StudyError(f"a {role}'s name must be text with no space at its ends, not {name!r}")
    try:
        size = len(json.dumps([name, value], ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise StudyError(f"the {role} {name!r} must be a plain number or text: {error}") from None
    if size > csv.field_size_limit():
        raise StudyError(f"the {role} {name!r} is too long for a table: it has {size:,} bytes")


def _stored(cell: Settings, seed: int, scores: Row) -> Line:
    """A job's scores as a whole row. A job may repeat a setting, but not contradict it."""
    given = {**cell, "seed": int(seed), "cell": cell_id(cell)}
    row: dict[str, Value] = {}
    for name, value in scores.items():
        if isinstance(value, np.ndarray):
            continue
        _check_storable("score", name, value)
        if name in given and value != given[name]:
            raise StudyError(f"the score {name!r} has the name of another column: rename it")
        if name == "seconds" and type(value) not in (int, float):
            raise StudyError(f"the score 'seconds' must be a number, not {value!r}")
        row[name] = float(f"{value:.6g}") if isinstance(value, float) else value
    row = {name: math.nan if value == "" else value for name, value in row.items()}
    row |= {name: v if isinstance(v, Value) else str(v) for name, v in given.items()}
    return row | {"failed": bool(scores.get("failed"))}


def _in_order(rows: Rows, cells: Mapping[str, Settings]) -> list[Line]:
    rank = {name: i for i, name in enumerate(cells)}
    return [rows[key] for key in sorted(rows, key=lambda key: (rank[key[0]], key[1]))]


def _kinds(rows: Sequence[Line], cells: Mapping[str, Settings]) -> dict[str, str]:
    """Which of ``KINDS`` each score is. One cell's score may be another's setting."""
    types: dict[str, set[type]] = {}
    for row in rows:
        for name, value in row.items():
            if name not in OWN and name not in cells[str(row["cell"])] and not is_missing(value):
                types.setdefault(name, set()).add(type(value))
    within: dict[str, set[type]] = {"bool": {bool}, "int": {int}, "float": {int, float}}
    return {name: next((k for k in within if types[name] <= within[k]), "text") for name in types}


def _read(path: Path) -> tuple[dict[str, Any], Rows]:
    # Rows first: a manifest that is read later explains them, even while a runner writes.
    table = (path / _ROWS).read_bytes() if (path / _ROWS).exists() else None
    manifest = _read_manifest(path / _MANIFEST)
    if table is None:
        return manifest, {}
    kinds, marked = manifest.get("scores", {}), manifest["version"] > 1
    try:
        return manifest, read_rows(table, manifest["cells"], kinds, marked)
    except ValueError as error:
        raise StudyError(f"{path / _ROWS} can't be read: {error}") from None


def _read_manifest(file: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(file.read_bytes())
    except ValueError as error:
        raise StudyError(f"{file} is not a study's manifest, or is damaged: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise StudyError(f"{file} is not a study's manifest: its format isn't {FORMAT!r}")
    if (version := manifest.get("version")) not in range(1, VERSION + 1):
        raise StudyError(f"{file} has format version {version!r}: upgrade orthobook to read it")
    for key, kind in {"study": str, "environments": list, "cells": dict}.items():
        if not isinstance(manifest.get(key), kind):
            raise StudyError(f"{file} is damaged: it has no {key!r}")
    for name, cell in manifest["cells"].items():
        if not isinstance(cell, dict) or cell_id(cell) != name:
            raise StudyError(f"{file} is damaged: the settings of the cell {name} were changed")
    scores = manifest.get("scores", {})
    if not isinstance(scores, dict) or any(str(kind) not in KINDS for kind in scores.values()):
        raise StudyError(f"{file} is damaged: each of its 'scores' must be one of {list(KINDS)}")
    return manifest


def _differences(stored: Settings, asked: Settings) -> list[str]:
    return [
        f"{key} is {stored.get(key)!r} there and {asked.get(key)!r} here"
        for key in {**stored, **asked}
        if stored.get(key) != asked.get(key)
    ]
