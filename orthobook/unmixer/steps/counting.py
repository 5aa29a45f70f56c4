"""The number of factors: by the survey's residuals, checked against the shape of small patches.

A patch is a row's nearest neighbours. On a surface of d dimensions it is thick in d directions and
thin in the rest, so its spreads fall off an edge after the dth. That is local PCA. It sees through
many factors, where the residuals stop falling early. But a tight bend looks thick too, so it raises
a count only when the residuals are too coarse to trust.
"""

import math
from dataclasses import dataclass

import numpy as np

from orthobook.arrays import Array
from orthobook.neighbours import nearest
from orthobook.unmixer.reading import MOST_FACTORS
from orthobook.unmixer.steps import settings

_NEGLIGIBLE = 0.01  # of the spread
_ROWS_ALONG_A_CODE = 3
_PATCHES, _PATCH_ROWS, _SMALLEST_PATCH = 200, 60, 4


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


def patch_spreads(points: Array) -> Array:
    """A typical patch's spread along each of its axes, as a share of that along the first."""
    rows = np.clip(len(points) // 4, _SMALLEST_PATCH, _PATCH_ROWS)
    patches = points[nearest(points, rows, _PATCHES)]
    spreads = np.linalg.svd(patches - patches.mean(1, keepdims=True), compute_uv=False)
    return np.median(spreads / spreads[:, :1], axis=0)


def counted(points: Array, residuals: list[float], wide: bool) -> Count:
    """``wide`` says that the graph had to see across a nuisance."""
    # More codes than this would tell the rows apart whatever they meant.
    trusted = residuals[: max(int(math.log(len(points), _ROWS_ALONG_A_CODE)), 2)]
    count, spreads = last_fall(trusted), patch_spreads(points)
    left, drops = residuals[count - 1], np.r_[spreads[1:], 0] / spreads.clip(1e-300)
    # Where patches are flat, the last codes only mended the faults of the first.
    if (cliffs := np.flatnonzero(drops[: min(count, len(spreads)) - 1] < settings.CLIFF)).size:
        return Count(int(cliffs[0]) + 1, not wide)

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
    sharp = count < len(spreads) and drops[count - 1] < settings.CLIFF
    return Count(count, bool(agreed or sharp) and not (unexplained or wide))
