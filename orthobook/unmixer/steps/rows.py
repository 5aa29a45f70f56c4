"""What several steps need to know of a table's rows: their copies, spreads and distances."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from orthobook.arrays import Array, in_slabs
from orthobook.neighbours import Indices

_SKETCH = 32  # random directions that stand in for the columns of a wider table
_MOST_NEAR_COPIES, _SAMPLED = 200, 200  # rows
_JUMP = 8  # times as far off as a row's near copies, the next row lies


def distinct(rows: Iterable[Array]) -> tuple[Indices, Indices]:
    """The index of each different row's first copy, and which of those each row is a copy of."""
    # Unlike np.unique, this never copies the table. Adding 0.0 makes −0.0 the same as 0.0.
    copy_of = pd.factorize(np.array([hash((row + 0.0).tobytes()) for row in rows]))[0]
    return np.unique(copy_of, return_index=True)[1], copy_of


def originals(points: Array) -> Indices:
    """The first of each clump of near copies among these different ``points``.

    There are clumps if the distances to a typical point's neighbours jump at some neighbour.
    """
    if (count := min(_MOST_NEAR_COPIES, len(points) // 8)) > 2:
        search = NearestNeighbors(n_neighbors=count).fit(points)
        near = search.kneighbors(points[:_SAMPLED], return_distance=False)[:, 1:]
        apart = np.sort(np.linalg.norm(points[near] - points[:_SAMPLED, None], axis=2)) + 1e-300
        at = (np.log(apart[:, 1:]) - np.log(apart[:, :-1])).argmax(1)[:, None]
        within, beyond = (np.take_along_axis(apart, at + side, 1) for side in (0, 1))
        if np.mean(beyond > _JUMP * within) > 0.9:
            clumps = search.radius_neighbors(points, np.median(beyond) / _JUMP, False)
            return np.flatnonzero(
                [index <= own.min(initial=index) for index, own in enumerate(clumps)]
            )
    return np.arange(len(points))


def spread_ties(rows: Array, rng: np.random.Generator) -> Array:
    """The rows, with values that tie spread evenly over the gap to the next value.

    Rounded or repeated rows have no density, and a flow would put a spike on each. A table with no
    ties comes back as it is.
    """
    first, copy_of = distinct(rows)
    widths, repeated = np.zeros_like(rows), (np.bincount(copy_of) > 1)[copy_of]
    if repeated.any():
        unit = rows / rows.std(0)
        gaps = NearestNeighbors(n_neighbors=2).fit(unit[first]).kneighbors(unit[repeated])[0]
        widths[repeated] = gaps[:, 1:] * rows.std(0)
    for width, column in zip(widths.T, rows.T, strict=True):
        values, value_of, counts = np.unique(column, return_inverse=True, return_counts=True)
        steps = np.diff(values, prepend=-np.inf, append=np.inf)
        cells = np.where(counts > 1, np.minimum(steps[1:], steps[:-1]), 0)
        np.maximum(width, cells[value_of], out=width)
    return rows + widths * rng.uniform(-0.5, 0.5, rows.shape)


def column_spreads(rows: Array) -> Array:
    """Each column's standard deviation, without a copy of the table.

    A constant column gets the smallest of the others', so that it is safe to divide by.
    """
    centre = rows.mean(0)
    spreads = np.sqrt(sum(np.square(slab - centre).sum(0) for slab in in_slabs(rows)) / len(rows))
    varies = spreads > 1e-12 * np.abs(centre)
    return np.where(varies, spreads, spreads[varies].min() if varies.any() else 1)


def sketch(rows: Array, units: Array | float = 1.0) -> Array:
    """Points with nearly the same distances as the rows have in these units, about the origin."""
    points = projected(rows, units)
    return points - np.median(points, axis=0)


def projected(rows: Array, units: Array | float) -> Array:
    if rows.shape[1] <= _SKETCH:
        return rows / units
    directions = np.random.default_rng(0).standard_normal((rows.shape[1], _SKETCH))
    return rows @ (directions / np.reshape(units, (-1, 1)))
