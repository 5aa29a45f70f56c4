"""What each code does to the data, and how far to trust it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from orthobook.arrays import Array
from orthobook.neighbours import nearest
from orthobook.unmixer.model import Model, Record, some
from orthobook.unmixer.reading import Table
from orthobook.unmixer.steps.rows import column_spreads, distinct, sketch

_COMPARED, _SWEPT = 3000, 24  # rows
_STOPS, _STOPS_ON_A_LOOP = np.linspace(0.05, 0.95, 7), np.linspace(-np.pi, np.pi, 37)
_NEIGHBOURS = 5
_MOST_COLUMNS, _WORTH_NAMING = 5, 0.25  # of the largest move


def describe(model: Model, record: Record, table: Table, names: Sequence[Any]) -> pd.DataFrame:
    """See ``OrthogonalUnmixer.describe``."""
    rows, one_unit = table.rows[some(model.usable(table), _COMPARED)], record.metric == "euclidean"
    rows = rows[distinct(rows)[0]]
    if len(rows) <= 2 * _NEIGHBOURS:
        raise ValueError(f"describe needs over {2 * _NEIGHBOURS} different rows, not {len(rows)}")
    codes, units = model.transform(rows), 1.0 if one_unit else column_spreads(rows)
    reliability = _steadiness(codes, model.loops, sketch(rows / units))
    if np.size(record.agreements):
        reliability[model.loops :] *= np.mean(record.agreements, axis=1)

    described = []
    for code, values in enumerate(codes.T):
        loop = code < model.loops
        paths = _sweep(
            model, codes, code, _STOPS_ON_A_LOOP if loop else np.quantile(values, _STOPS)
        )
        moves = np.diff(paths, axis=1) / units
        travel = abs(moves).sum(1).mean(0)
        most = np.argsort(-travel, kind="stable")[:_MOST_COLUMNS]
        most = most[travel[most] >= _WORTH_NAMING * travel.max()]
        changes = np.ptp(paths, axis=1) if loop else paths[:, -1] - paths[:, 0]
        described.append(
            {
                "kind": "loop" if loop else "interval",
                "effect": np.median(np.linalg.norm(moves, axis=2).sum(1)),
                "reliability": reliability[code],
                "columns": [names[column] for column in most],
                "changes": np.median(changes[:, most], axis=0).tolist(),
            }
        )
    return pd.DataFrame(described).rename_axis("code")


def _sweep(model: Model, codes: Array, code: int, stops: Array) -> Array:
    """``(row, stop, column)``: a few rows, decoded as this code alone runs through the stops."""
    swept = np.repeat(some(codes, _SWEPT)[:, None], len(stops), axis=1)
    swept[..., code] = stops
    return model.inverse_transform(np.vstack(list(swept))).reshape(*swept.shape[:2], -1)


def _steadiness(codes: Array, loops: int, points: Array) -> Array:
    """Each code's rank correlation with its mean over a row's nearest neighbours."""
    ranks = rankdata(codes, axis=0) - (len(codes) + 1) / 2
    # A loop's ranks lie round a circle.
    ranks = np.hstack([np.exp(2j * np.pi * ranks[:, :loops] / len(codes)), ranks[:, loops:]])
    beside = ranks[nearest(points, _NEIGHBOURS)].mean(1)
    sizes = np.linalg.norm(ranks, axis=0) * np.linalg.norm(beside - beside.mean(0), axis=0)
    return ((ranks.conj() * beside).real.sum(0) / np.maximum(sizes, 1)).clip(0, 1)
