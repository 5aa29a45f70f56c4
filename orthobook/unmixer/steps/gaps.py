"""A factor that moves in many small steps, as the hour of the day does, and the gaps between them.

Each step's rows are a piece of the neighbour graph by themselves. No angle or slow function can
cross from one piece to the next, so the rows are spread over the gaps.
"""

import numpy as np
from scipy.sparse import csgraph
from sklearn.metrics import pairwise_distances_argmin_min

from orthobook.arrays import Array
from orthobook.neighbours import Indices, links

_PIECES = range(8, 201)
_NEIGHBOURS = 12, 5  # the fewer split sheets whose rows are sparse, but would break up a line
_OPPOSITE, _MOST_ROWS = -0.5, 0.7  # a cosine, and a share


def spread_over_gaps(points: Array, near: Indices) -> Array:
    """Move each point up to half way to one of the two nearest steps, if there are steps.

    There are if most points lie between two other pieces. If not, these very ``points`` return.
    """
    for count in _NEIGHBOURS:
        pieces, piece = csgraph.connected_components(links(near[:, :count]), directed=False)
        if pieces in _PIECES and np.bincount(piece).max() < len(points) / 2:
            one, other = _to_nearest_pieces(points, piece)
            sizes = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
            if np.mean((one * other).sum(1) < _OPPOSITE * sizes) > _MOST_ROWS:
                share = np.random.default_rng(0).uniform(-0.5, 0.5, (len(points), 1))
                return points + abs(share) * np.where(share < 0, one, other)
    return points


def _to_nearest_pieces(points: Array, piece: Indices) -> Array:
    """``(2, N, n)``: the moves from each point to the nearest point of two other pieces."""
    ends, lengths = [], []
    for label in range(piece.max() + 1):
        own = np.flatnonzero(piece == label)
        closest, distances = pairwise_distances_argmin_min(points, points[own])
        ends.append(own[closest])
        lengths.append(np.where(piece == label, np.inf, distances))
    return points[np.take_along_axis(np.array(ends), np.argsort(lengths, axis=0)[:2], 0)] - points
