"""What the report needs to know of a fit, read from what its steps found."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import stats
from scipy.sparse import csgraph

from orthobook.arrays import Array
from orthobook.charts.chart import Chart, loop_geometry, stretches
from orthobook.neighbours import Indices, lengths, links, nearest
from orthobook.unmixer.reading import Table
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.choose import Candidate, leaders
from orthobook.unmixer.steps.clean import Components
from orthobook.unmixer.steps.rows import column_spreads
from orthobook.unmixer.steps.survey import Survey

_PATCHES, _DECODED = 300, 500  # rows
_THIN, _TORN, _PINCHED = 1.5, 3, 0.25
_MISSED, _FLAT_TOPPED = 0.7, -0.3  # a share of a column's variance; an excess kurtosis


def of_the_table(
    components: Components, found: Survey, dim: int, closed: Sequence[int]
) -> dict[str, float]:
    """The checks of :class:`~orthobook.diagnostics.Report` that the survey answers."""
    points, axes = components.points, components.axes
    spreads = np.sqrt(np.square(axes) @ points.var(0))
    widest = np.sort(spreads)[::-1]
    patches = points[found.near[:_PATCHES]]
    if widest[0] > settings.UNEVEN * widest[dim - 1]:
        # A narrow column may be a matter of units, and no sign of a spare code: even them out.
        even = points @ np.transpose(np.linalg.qr(axes / spreads.clip(1e-12)[:, None], mode="r"))
        patches = even[nearest(even, found.near.shape[1], _PATCHES)]
    sizes = np.linalg.svd(patches - patches.mean(1, keepdims=True), compute_uv=False)
    count = found.count.factors
    surplus = dim - count if found.count.clear else 0
    cut_open = [code for code in found.loops if code < min(count, dim) and code not in closed]
    values = {
        "spare codes": max(surplus, 0),
        "missing codes": max(-surplus, 0),
        "last direction": np.median(sizes[:, :dim].min(1) / sizes[:, 0]),
        "units": widest[0] / widest[dim - 1],
        # A lone loop runs through all the rows, however much they bunch along it.
        "clusters": 0
        if closed and count == 1
        else _outside_largest_cluster(points, found.near, count),
        "loop": len(cut_open) and max(settings.LOOP, *(found.circles[c].winding for c in cut_open)),
    }
    return {name: float(value) for name, value in values.items()}


def tears(points: Array, near: Indices, chart: Chart, coordinates: Array) -> float:
    """The share of links that the chart stretches far, or of rows near a loop's pole."""
    close = near[:, : settings.NEIGHBOURS]
    torn = stretches(chart, *map(torch.from_numpy, (points, coordinates, close))) > _TORN
    # A link across a fold is rightly stretched, but its ends have few neighbours in common.
    shared = (close[close][..., None] == close[:, None, None]).sum((2, 3)) >= close.shape[1] / 2
    speeds = loop_geometry(chart, torch.from_numpy(coordinates))[0]
    pinched = (speeds < _PINCHED * speeds.median(0).values).any(1)
    return float(max(np.mean(shared & torn.numpy()), pinched.double().mean().item()))


def unexplained_columns(table: Table, chosen: Indices, chart: Chart, y: Array) -> list[str]:
    """The columns that the chart's surface misses, by label. ``y`` places the ``chosen`` rows.

    Among pixels, many hold only noise or a rare flash. So in a wide table only a column with a flat
    top counts, as a factor's has.
    """
    rows = table.rows[chosen[: min(_DECODED, len(y))]]
    errors = rows - chart.inverse_transform(y[: len(rows)]).numpy()
    missed = (errors.var(0) > _MISSED * column_spreads(rows) ** 2) & (np.ptp(rows, axis=0) > 0)
    if rows.shape[1] > settings.NARROW and missed.any():
        missed[missed] = stats.kurtosis(rows[:, missed]) < _FLAT_TOPPED - 10 / np.sqrt(len(rows))
    return [table.labels[j] for j in np.flatnonzero(missed)]


def of_the_choice(candidates: Sequence[Candidate]) -> dict[str, float]:
    if not candidates:
        return {}
    agreement = min(each.agreement for each in leaders(candidates))
    return {"agreement": agreement, "non-Gaussianity": candidates[0].non_gaussianity}


def _outside_largest_cluster(points: Array, near: Indices, dim: int) -> float:
    # Without the points in thin places, clusters that touch at their fringes come apart.
    reach = lengths(points, near[:, -1:])[:, 0]
    thick = reach <= _THIN * np.median(reach)
    # In one dimension a few neighbours don't reach across the gaps of a sample.
    graph = links(near[:, : max(near.shape[1] // dim, settings.NEIGHBOURS)])
    piece = csgraph.connected_components(graph[thick][:, thick])[1]
    return 1 - np.bincount(piece).max() / len(piece)
