"""Rows that no continuous law explains: those with a placeholder, and isolated ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import rank_filter
from sklearn.neighbors import NearestNeighbors

from orthobook.arrays import Array, Mask, in_slabs
from orthobook.neighbours import Indices
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.rows import column_spreads, distinct, projected, sketch

_REFERENCE, _NEIGHBOURS = 5000, 20  # rows
_CENTRAL, _CENTRAL_IF_WIDE = 1000, 300  # rows that say what is far
_FEWEST_DISTINCT = 8
_BY_CHANCE = 4  # times the variance that the mean of a random draw has
_DEAD_BAND = 30  # times the usual gap between values
_LEADING = 0.2  # of a table's spikes
_MOST_HOLDERS, _MOST_HOLDERS_IF_WIDE = 0.5, 0.1  # of the rows


@dataclass(frozen=True)
class Sieve:
    """What a fit learned of a table's placeholders, so that new rows meet the same test."""

    #: Values ``(k,)`` that stand for "missing", and the columns ``(k, n)`` in which each does.
    values: Array
    columns: Mask
    #: Whole rows that do.
    rows: Array
    #: No reading lies further from ``centre`` than 1, in these ``units``.
    centre: Array
    units: Array

    def catches(self, rows: Array) -> Mask:
        """Which of these rows hold a placeholder."""
        return np.concatenate([self._catches(slab) for slab in in_slabs(rows)])

    @np.errstate(over="ignore")
    def _catches(self, rows: Array) -> Mask:
        caught = _radii(rows, self.centre, self.units) > 1
        for value, columns in zip(self.values, self.columns, strict=True):
            caught |= (rows == value).any(1, where=columns)
        for row in self.rows:
            caught |= (rows == row).all(1)
        return caught

    def culprit(self, row: Array) -> int:
        """The column for which this row was caught."""
        known = ((row == self.values[:, None]) & self.columns).any(0)
        return int(np.where(known, np.inf, abs(row - self.centre) / self.units).argmax())

    def state(self) -> dict[str, NDArray[Any]]:
        """Plain arrays, from which :meth:`from_state` rebuilds it."""
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, NDArray[Any]]) -> Self:
        """The sieve whose :meth:`state` this is."""
        return cls(**state)


def find_placeholders(rows: Array, one_unit: bool = True) -> Sieve:
    """Learn them from finite ``rows`` in random order.

    A whole row is a placeholder if it repeats far more often than the rows around it, or lies far
    beyond all the others.
    """
    units = 1.0 if one_unit else column_spreads(rows)
    first, copy_of = distinct(rows)
    repeated = _repeated(sketch(rows, units)[first], np.bincount(copy_of))
    found = _placeholder_values(rows[:_REFERENCE], ~repeated[copy_of[:_REFERENCE]], units)
    masks = np.array([columns for columns, _ in found], bool).reshape(-1, rows.shape[1])
    known = np.array([value for _, value in found]), masks, rows[first[repeated]]
    sieve = Sieve(*known, rows[0].copy(), np.array(np.inf))
    narrow, passed = rows.shape[1] <= settings.NARROW, ~sieve.catches(rows[:_REFERENCE])
    usual = rows[np.flatnonzero(passed)[: _CENTRAL if narrow else _CENTRAL_IF_WIDE]]
    if not len(usual):
        return sieve
    if narrow:  # so that a wide column can't hide a narrow one's −999
        units = np.ptp(np.quantile(usual, [0.01, 0.99], axis=0), axis=0)
        units = np.where(units > 1e-12 * abs(usual[0]), units, 3 * column_spreads(rows))
    centre = np.hstack([np.median(columns, axis=1) for columns in in_slabs(usual.T)])
    radii = np.hstack([_radii(slab, centre, units) for slab in in_slabs(usual)])
    return Sieve(
        *known, centre, np.array(settings.FAR * (np.quantile(radii, 0.9) or np.inf) * units)
    )


def find_isolated(points: Array) -> Mask:
    """Which of these different points have neighbours much closer to each other than to them."""
    reference = points[:_REFERENCE]
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(reference))).fit(reference)
    lengths, near = search.kneighbors(points)
    reach = lengths.mean(1)
    around = np.median(reach[near], axis=1)
    isolation = np.divide(reach, around, out=np.ones_like(reach), where=around > 0)
    return isolation > max(settings.ISOLATED, np.quantile(isolation, 1 - settings.MOST_ISOLATED))


def _radii(rows: Array, centre: Array, units: Array | float) -> Array:
    """With one temporary copy of the rows, where ``np.linalg.norm`` would need three."""
    offsets = rows - centre
    offsets /= units
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def _placeholder_values(rows: Array, usual: Mask, units: Array | float) -> list[tuple[Mask, float]]:
    """Columns, and a value that stands for "missing" in them, going by the ``usual`` rows.

    Such a value is a spike in its column. So is the grey of a background, but that is told apart:
    it fills most of the column, or it lies near the other values and its rows are alike elsewhere.
    """
    found = [(j, *spike) for j, column in enumerate(rows.T) for spike in _spikes(column[usual])]
    if not found:
        return []
    spikes = pd.DataFrame(found, columns=["column", "value", "far"])
    read = np.full(rows.shape, usual[:, None])
    for column, value, _ in found:
        read[:, column] &= rows[:, column] != value
    means, slabs = rows.mean(0, where=read), zip(in_slabs(read), in_slabs(rows), strict=True)
    points = np.vstack([projected(np.where(kept, slab, means), units) for kept, slab in slabs])
    points = points[usual] - points[usual].mean(0)
    holders = (points[rows[usual, column] == value] for column, value, _ in found)
    spikes[["alike", "share"]] = [
        (np.square(own.sum(0)).sum() / len(own), len(own) / len(points)) for own in holders
    ]
    pooled = spikes.groupby("value")[["far", "alike", "share"]].transform("mean")
    # Among hundreds of spikes, as coarse pixels have, a few would pass for random by chance.
    leading = spikes.value.map(spikes.value.value_counts(normalize=True)) >= _LEADING
    at_random = leading & (pooled.alike <= _BY_CHANCE * points.var(0).sum())
    # A photograph's ground may pass too, but it holds its pixels in many of the rows.
    rare = pooled.share < _MOST_HOLDERS_IF_WIDE if rows.shape[1] > settings.NARROW else True
    missing = (pooled.share < _MOST_HOLDERS) & ((pooled.far > 0.5) | (at_random & rare))
    # A value that lies far off means the same in the columns where it is too rare to stand out.
    return [
        (np.isin(np.arange(rows.shape[1]), own.column) | (own.far.mean() > 0.5), value)
        for value, own in spikes[missing].groupby("value")
    ]


def _spikes(column: Array) -> list[tuple[float, bool]]:
    """The values that are far more common than those around them, and whether each lies far off."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) < _FEWEST_DISTINCT or counts.max() <= settings.REPEATS:
        return []
    around = np.arange(-(_NEIGHBOURS // 2), _NEIGHBOURS // 2 + 1) != 0
    spike = _stands_out(counts, rank_filter(counts, -2, footprint=around, mode="constant"))
    low, high = values[~spike][[0, -1]]
    beyond = np.maximum(low - values, values - high) / (high - low)
    # A floor or a ceiling that many readings hit is no placeholder, if others come close to it.
    spike &= (beyond <= 0) | (beyond > 0.01)
    # Nor is the value that stands for a dead band, in which there are no others.
    gaps = np.diff(values, prepend=values[0], append=values[-1])
    spike &= (beyond > 0) | (np.minimum(gaps[1:], gaps[:-1]) < _DEAD_BAND * np.median(gaps))
    return list(zip(values[spike], beyond[spike] > settings.FAR, strict=True))


def _repeated(points: Array, counts: Indices) -> Mask:
    """Which of these different points occur several times as often as their neighbours do."""
    repeated = counts > settings.REPEATS
    if len(points) < _FEWEST_DISTINCT or not repeated.any():
        return np.zeros_like(repeated)
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(points))).fit(points)
    around = counts[search.kneighbors(points[repeated], return_distance=False)[:, 1:]]
    repeated[repeated] = _stands_out(counts[repeated], np.sort(around)[:, -2])
    return repeated


def _stands_out(counts: Indices, usual: Indices) -> Mask:
    """``usual`` is the second busiest neighbour's count: the busiest may be a placeholder too."""
    return counts > settings.REPEATS * (usual + 1)
