"""Graphs of nearest neighbours, and Isomap, which lays one flat."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import csgraph, csr_matrix, eye, triu
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors

from orthobook.arrays import Array

Indices = NDArray[np.intp]

_THIN = 0.25
_LANDMARKS = 100
_STRETCHES, _FEWEST_IN_A_STRETCH = 40, 15
# A sparse graph takes a length of zero for a missing edge.
_TINY = 1e-12


def nearest(points: Array, count: int, first: int | None = None) -> Indices:
    """Up to ``count`` other points for each point, or for the ``first`` few; nearest first."""
    search = NearestNeighbors(n_neighbors=min(count + 1, len(points))).fit(points)
    return search.kneighbors(points[:first], return_distance=False)[:, 1:]


def links(near: Indices, weights: Array | float = 1.0) -> csr_matrix:
    """A square matrix with an entry from each point to each of those ``near`` it."""
    starts = np.arange(0, near.size + 1, near.shape[1])
    entries = np.broadcast_to(weights, near.shape).flatten()
    return csr_matrix((entries, near.flatten(), starts), 2 * near.shape[:1])


def differences(graph: csr_matrix) -> csr_matrix:
    """The matrix that takes a function of the points to its change along each link, once."""
    starts, ends = triu(graph, 1).nonzero()
    each = eye(graph.shape[0], format="csr")
    return each[ends] - each[starts]


def lengths(points: Array, near: Indices) -> Array:
    return np.column_stack([np.linalg.norm(points[column] - points, axis=1) for column in near.T])


def bridges(graph: csr_matrix, points: Array) -> csr_matrix:
    """The lengths of the shortest links that join the graph's pieces, by Prim's algorithm."""
    piece = csgraph.connected_components(graph, directed=False)[1]
    gap, partner = np.full(len(points), np.inf), np.zeros(len(points), int)
    waiting, newest = np.arange(len(points)), np.bincount(piece).argmax()
    ends = np.zeros(piece.max(), int)
    for bridge in range(len(ends)):
        joined, waiting = waiting[piece[waiting] == newest], waiting[piece[waiting] != newest]
        closest, distance = pairwise_distances_argmin_min(points[waiting], points[joined])
        closer = distance < gap[waiting]
        gap[waiting[closer]], partner[waiting[closer]] = distance[closer], joined[closest[closer]]
        ends[bridge] = waiting[gap[waiting].argmin()]
        newest = piece[ends[bridge]]
    return csr_matrix((gap[ends] + _TINY, (ends, partner[ends])), graph.shape)


def isomap(points: Array, near: Indices, dim: int, thin: float = _THIN) -> Array:
    """``dim`` coordinates whose distances imitate the paths from neighbour to neighbour.

    The first points serve as landmarks, so give them in random order. See Tenenbaum et al. (2000).
    If the second coordinate spreads less than ``thin`` times the first, :func:`across` takes over.
    """
    landmarks = np.arange(min(_LANDMARKS, len(points)), dtype=np.int32)
    graph = links(near, lengths(points, near) + _TINY)
    graph = graph + bridges(graph, points)
    paths = csgraph.dijkstra(graph.maximum(graph.T), indices=landmarks)
    # Classical scaling places the landmarks, and distances to them place every other point.
    squared = paths**2 - np.square(paths[:, landmarks]).mean(1, keepdims=True)
    products = (squared.mean(0) - squared) / 2
    values, vectors = np.linalg.eigh(products[:, landmarks])
    values, vectors = values[::-1][:dim], vectors[:, ::-1][:, :dim]
    vectors = vectors * np.copysign(1, vectors[0])
    placed = products.T @ vectors / np.sqrt(values.clip(min=1e-6 * values[0]))
    if dim > 1 and placed[:, 1].std() < thin * placed[:, 0].std():
        placed[:, 1:] = across(points, placed[:, 0], dim - 1)
    return placed - placed.mean(0)


def across(points: Array, along: Array, dim: int) -> Array:
    """Coordinates across a long, thin strip, which no view of the whole strip shows.

    In each short stretch they are the principal components of what ``along`` leaves unexplained,
    turned to agree with those of the stretch before, which it overlaps.
    """
    count = min(_STRETCHES, len(points) // _FEWEST_IN_A_STRETCH)
    halves = np.array_split(along.argsort(), max(count, 2))
    total, visits = np.zeros((len(points), dim)), np.zeros((len(points), 1))
    for stretch in map(np.concatenate, pairwise(halves)):
        trend = np.vander(along[stretch] - along[stretch].mean(), 3)
        rest = points[stretch] - trend @ np.linalg.lstsq(trend, points[stretch], rcond=None)[0]
        local = rest @ np.linalg.svd(rest, full_matrices=False)[2][:dim].T
        total[stretch] += local @ orthogonal_procrustes(local, total[stretch])[0]
        visits[stretch] += 1
    return total / visits
