"""The number of factors: by the survey's residuals, checked against the shape of small patches.

A patch is a row's nearest neighbours. On a surface of d dimensions it is thick in d directions and
thin in the rest, so its spreads fall off an edge after the dth. That is local PCA. It sees through
many factors, where the residuals stop falling early. But a tight bend looks thick too, so it raises
a count only when the residuals are too coarse to trust. It lowers one whenever a smooth surface of
fewer dimensions holds the patches.
"""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from orthobook.arrays import Array
from orthobook.neighbours import nearest
from orthobook.unmixer.reading import MOST_FACTORS
from orthobook.unmixer.steps import settings

_NEGLIGIBLE = 0.01  # of the spread
_ROWS_ALONG_A_CODE = 3
_PATCHES, _PATCH_ROWS, _SMALLEST_PATCH = 100, 60, 4
_ROWS_A_TERM = 2.5  # in a patch's polynomial


@dataclass(frozen=True)
class Count:
    """A number of factors, and how far to trust it."""

    factors: int
    clear: bool
    #: Whether there may be more than can be counted. ``factors`` then says nothing.
    endless: bool = False


def last_fall(residuals: list[float], fall: float = settings.FALL) -> int:
    """The last count at which the residual, plus 0.01, was cut to this share of its lowest yet."""
    padded = np.add(residuals, _NEGLIGIBLE)
    lowest = np.minimum.accumulate(padded)
    return int(np.flatnonzero(np.r_[True, padded[1:] < fall * lowest[:-1]])[-1]) + 1


class Patches:
    """The neighbourhoods of the first few points, each along its own principal axes."""

    def __init__(self, points: Array) -> None:
        patches = points[
            nearest(points, np.clip(len(points) // 4, _SMALLEST_PATCH, _PATCH_ROWS), _PATCHES)
        ]
        centred = patches - patches.mean(1, keepdims=True)
        self._places, self._sizes, _ = np.linalg.svd(centred, full_matrices=False)
        #: A typical patch's spread along each axis, as a share of that along the first.
        self.spreads = np.median(self._sizes / self._sizes[:, :1], axis=0)

    def flat(self, dim: int) -> bool:
        """Whether a polynomial in the first axes leaves little, beside the spread of the last."""
        count, rows, axes = self._places.shape
        if dim >= axes:
            return False
        degree = next((n for n in (3, 2) if _ROWS_A_TERM * math.comb(dim + n, n) <= rows), 1)
        terms = PolynomialFeatures(degree).fit_transform(self._places[..., :dim].reshape(-1, dim))
        basis = np.linalg.qr(terms.reshape(count, rows, -1))[0]
        rest = (self._places * self._sizes[:, None])[..., dim:]
        thickness = np.linalg.norm(rest - basis @ (basis.swapaxes(1, 2) @ rest), 2, axis=(1, 2))
        return bool(np.median(thickness / self._sizes[:, dim - 1].clip(1e-300)) < settings.CLIFF)


def counted(points: Array, residuals: list[float], wide: bool) -> Count:
    """``wide`` says that the graph had to see across a nuisance."""
    # More codes than this would tell the rows apart whatever they meant.
    trusted = residuals[: max(int(math.log(len(points), _ROWS_ALONG_A_CODE)), 2)]
    count, patches = last_fall(trusted), Patches(points)
    for factors in range(1, count):
        if patches.flat(factors):  # the later codes only mended the faults of the first
            return Count(factors, not wide)

    left, spreads = residuals[count - 1], patches.spreads
    drops = np.r_[spreads[1:], 0] / spreads.clip(1e-300)
    unexplained = left >= settings.UNEXPLAINED
    still_falling = unexplained and residuals[-1] < settings.FALL * left
    # With one column to spare, a bend has too little room to look thick.
    cramped = count >= settings.FEW and points.shape[1] == count + 1
    if still_falling or cramped or (count > settings.FEW and left > settings.COARSE):
        for factors in range(count, len(spreads) + 1):
            if spreads[factors - 1] < settings.THICK:
                break
            if factors > MOST_FACTORS:
                return Count(count, False, endless=True)
            if drops[factors - 1] < settings.EDGE:
                return Count(factors, bool(drops[factors - 1] < settings.CLIFF))
        return Count(count, False, endless=still_falling)
    agreed = all(last_fall(trusted, fall) == count for fall in settings.CLEAR_FALLS)
    return Count(count, (agreed or patches.flat(count)) and not (unexplained or wide))
