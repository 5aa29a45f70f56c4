"""The saved file: a NumPy ``.npz`` archive of plain arrays, so that loading runs no code.

The array ``header`` holds JSON: ``format``, ``version``, and the estimator's own entries. The
others are named ``flows/NAME``, ``chart/NAME`` and ``sieve/NAME``, for those that the fit has.
They hold the weights as they are used, and every number that the function depends on.

A pickle holds the same header and arrays, so one migration serves both.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from orthobook.plumbing import replacing

FORMAT, VERSION = "orthobook unmixer", 4

Parts = dict[str, dict[str, NDArray[Any]]]


def write(path: Path, header: Mapping[str, Any], parts: Parts) -> None:
    """Replace ``path`` in one step, so that an interruption leaves the earlier file as it was."""
    text = json.dumps({"format": FORMAT, **header}, default=np.generic.item)
    arrays = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
    with replacing(path) as file:
        np.savez_compressed(file, header=text, **arrays)  # type: ignore[arg-type]


def read(path: Path) -> tuple[dict[str, Any], Parts]:
    """The header and the arrays that :func:`write` was given, whichever release wrote them."""
    with path.open("rb") as file:
        with reporting_damage(path):
            archive: Any = NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].item())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            version = header["version"]
        check_version(version, str(path))
        parts: Parts = {}
        with reporting_damage(path):
            if name := archive.zip.testzip():
                raise ValueError(f"{name} fails its checksum")
            for key in set(archive) - {"header"}:
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = archive[key]
    return header, parts


def check_version(version: object, source: str) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{source} has format version {version!r}, and this orthobook reads versions 1 to "
            f"{VERSION}. Upgrade orthobook to load it."
        )


def migrated(header: dict[str, Any], metric: str) -> dict[str, Any]:
    """A header of any version, as the present one. Flows and charts migrate their own arrays.

    The record's defaults stand in for any entries that it lacks. Before version 4, a fit's metric
    was the estimator's parameter ``metric``, if it had one.
    """
    if header["version"] == 1:
        score = header["training_log_likelihood"]
        record = {"log_likelihood": score, "candidates": [], "set_aside": {}, "findings": {}}
        header = header | {"record": record}
    metric = "euclidean" if metric == "auto" else metric
    return {"loops": 0} | header | {"record": {"metric": metric} | header["record"]}


def take_unversioned_fit(attributes: dict[str, Any]) -> tuple[dict[str, Any], Parts]:
    """Take the fit out of an estimator's attributes in a pickle that has no version."""
    header = {
        "columns": attributes.pop("n_features_in_"),
        "names": list(attributes.pop("feature_names_in_", [])),
        "factors": attributes.pop("n_components_"),
    }
    if "_record" in attributes:
        header |= {"version": 2, "record": vars(attributes.pop("_record"))}
        del attributes["candidates_"], attributes["set_aside_"]
    else:
        header |= {"version": 1, "training_log_likelihood": attributes.pop("_training_score")}
    models = {name: attributes.pop(f"{name}_") for name in ("flows", "chart")}
    return header, {name: model.state() for name, model in models.items() if model is not None}


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """One kind of error, where zipfile, zlib, NumPy and torch would raise a dozen."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or was not written by OrthogonalUnmixer.save: {error!r}"
        ) from error
