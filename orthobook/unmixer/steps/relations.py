"""How far one column of a table follows from the others, by a quadratic in their principal axes."""

import numpy as np
from scipy import stats
from sklearn.preprocessing import PolynomialFeatures

from orthobook.arrays import Array
from orthobook.diagnostics import face_fill
from orthobook.unmixer.steps.rows import column_spreads, projected

_AXES = 6  # that get quadratic terms
_BY_CHANCE = 4.0  # standard errors
_SOFT, _FLAT_TOPPED = 0.45, -0.35  # a face's fill; an excess kurtosis


def unshared(column: Array, others: Array) -> Array:
    """What the others leave unexplained of the column, in units of its spread."""
    return _residual(column, _terms(_whitened(others)))


def unrelated(column: Array, others: Array) -> bool:
    """Whether neither the column nor its square follows the others by more than chance would.

    In a turned box no column is correlated with another. But its square is, with their size.
    """
    axes = _whitened(others)
    size, terms = np.square(axes).sum(1), _terms(axes)
    score = stats.norm.ppf(stats.rankdata(column) / (len(column) + 1))
    if abs(np.corrcoef(score**2, size)[0, 1]) * np.sqrt(len(column)) > _BY_CHANCE:
        return False
    limit = stats.chi2.isf(stats.norm.sf(_BY_CHANCE), terms.shape[1]) / len(column)
    return all(1 - _residual(target, terms).var() < limit for target in (score, score**2))


def looks_like_noise(values: Array) -> bool:
    """A factor has a flat top or a sharp edge. Noise has a peak, and thins out on both sides."""
    return bool(stats.kurtosis(values) > _FLAT_TOPPED and face_fill(values[:, None]) < _SOFT)


def _residual(target: Array, terms: Array) -> Array:
    return (target - terms @ np.linalg.lstsq(terms, target, rcond=None)[0]) / (target.std() or 1)


def _terms(axes: Array) -> Array:
    return np.hstack([PolynomialFeatures(2).fit_transform(axes[:, :_AXES]), axes[:, _AXES:]])


def _whitened(table: Array) -> Array:
    low, middle, high = np.quantile(table, [0.1, 0.5, 0.9], axis=0)
    fence = np.where(high > low, 2.5 * (high - low), np.inf)  # against placeholders
    table = (table - middle).clip(-fence, fence)
    points = np.nan_to_num(projected(table - table.mean(0), column_spreads(table)))
    axes, spreads, _ = np.linalg.svd(points, full_matrices=False)
    return axes[:, spreads >= 1e-6 * spreads[0]] * np.sqrt(len(table))
