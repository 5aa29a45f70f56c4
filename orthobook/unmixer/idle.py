"""The columns that a fit set aside: their record, and tables without them or with them put back."""

from typing import Any

import numpy as np
import pandas as pd

from orthobook.arrays import Array
from orthobook.unmixer.steps.columns import CONSTANT, NOISE, idle_columns

#: As ``Record.idle`` has them.
Idle = list[dict[str, Any]]

TO_KEEP = "To keep one that holds measurements, remove the others yourself and say drop=None."
_MOST_NAMED = 8


def find(frame: pd.DataFrame, factors: int) -> Idle:
    """Refuses a table that has too few columns without them."""
    labels = [own if isinstance(own, str | int | float) else str(own) for own in frame.columns]
    found: Idle = []
    for j, reason in idle_columns(frame, factors).items():
        fill = (
            float(frame.iloc[:, j].astype(float).median()) if reason in (CONSTANT, NOISE) else None
        )
        found.append({"position": j, "label": labels[j], "reason": reason, "fill": fill})
    if found and (left := len(labels) - len(found)) < max(factors, 2):
        raise ValueError(
            f"Only {left} of the {len(labels)} columns are measurements, and a fit needs "
            f"{max(factors, 2)}. {sentence(found)} If a file's columns ran together, give read_csv "
            f"its separator. {TO_KEEP}"
        )
    return found


def sentence(idle: Idle) -> str:
    named = [f"column {column['label']!r}, which {column['reason']}" for column in idle]
    more = f"; and {len(idle) - _MOST_NAMED} more" if len(idle) > _MOST_NAMED else ""
    return f"Set aside {'; '.join(named[:_MOST_NAMED])}{more}."


def kept(columns: int, idle: Idle) -> list[int]:
    return np.delete(np.arange(columns), [column["position"] for column in idle]).tolist()


def without(frame: pd.DataFrame, idle: Idle) -> pd.DataFrame:
    return frame.iloc[:, kept(frame.shape[1], idle)] if idle else frame


def put_back(rows: Array, idle: Idle) -> Array:
    if not idle:
        return rows
    fills = np.array([column["fill"] for column in idle], float)
    places = [column["position"] - before for before, column in enumerate(idle)]
    return np.insert(rows, places, np.where(np.isnan(rows[:, :1]), np.nan, fills), axis=1)
