"""Holes in the rows, by persistent cohomology, and the angle that winds round each.

The rows are gathered into cells, and neighbouring cells are linked. Join every two cells whose
effective resistance on that graph is below r, and let r grow. A hole opens at one r, and is filled
at a later one. Its *life* is the ratio of the two, and its *cocycle* says which links cross a cut
through it. Spreading the cocycle's turn over all the links gives an angle.

References
----------
de Silva, Morozov and Vejdemo-Johansson (2011), *Persistent cohomology and circular coordinates*.
Damrich, Berens and Kobak (2024), *Persistent homology for high-dimensional data based on spectral
methods*.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin

from orthobook.arrays import Array
from orthobook.neighbours import Indices, bridges, differences, links, nearest
from orthobook.unmixer.steps import settings

_PRIME = 47
_CELL_NEIGHBOURS, _LLOYD_ROUNDS = 10, 4
_FEWEST_LINKS, _ROWS_A_LINK = 4, 10
_FEWEST_AXES_OF_NOISE, _ABOVE_NOISE = 32, 2.0


@dataclass(frozen=True)
class Hole:
    """The longest-lived hole."""

    life: float
    #: The life of the next, or 1. Chance leaves many holes, and a loop only one.
    next_life: float
    angle: Array
    #: The angle's change along each link between rows.
    steps: Array


def longest_hole(points: Array, near: Indices) -> Hole | None:
    """Of different ``points`` along their principal axes, if they have a hole at all."""
    from ripser import ripser  # Colab doesn't ship it

    if (signal := _above_noise(points)) is not points:
        points, near = signal, nearest(signal, settings.NEIGHBOURS)
    count = np.clip(len(points) // _ROWS_A_LINK, _FEWEST_LINKS, settings.NEIGHBOURS)
    rows = _joined(links(near[:, :count]), points)
    cell, graph = _cells(points, rows)
    apart = _resistances(graph.toarray())
    found = ripser(apart, distance_matrix=True, coeff=_PRIME, do_cocycles=True)
    bars = found["dgms"][1]
    if not len(bars):
        return None
    lives = bars[:, 1] / np.maximum(bars[:, 0], np.median(apart[graph.nonzero()]))
    longest = lives.argmax()

    first, second, turns = found["cocycles"][1][longest].T
    cocycle = np.zeros_like(apart)
    cocycle[first, second] = (turns + _PRIME // 2) % _PRIME - _PRIME // 2
    starts, ends = sparse.triu(rows, 1).nonzero()
    # The cocycle holds only while the hole is open, so longer links are left out.
    short = apart[cell[starts], cell[ends]] <= bars[longest].mean()
    slope, jumps = differences(rows), (cocycle - cocycle.T)[cell[starts], cell[ends]][short]
    turn = cg(slope[short].T @ slope[short], slope[short].T @ jumps, rtol=1e-4, maxiter=3000)[0]
    steps = 2 * np.pi * ((slope @ turn + 0.5) % 1 - 0.5)
    next_life = float(np.delete(lives, longest).max(initial=1))
    return Hole(float(lives[longest]), next_life, 2 * np.pi * turn, steps)


def _above_noise(points: Array) -> Array:
    """Noise in many columns swamps the distances. It shows as a long, level run of axes."""
    spreads = points.std(0)
    signal = spreads > _ABOVE_NOISE * spreads[-1]
    level = (~signal).sum() >= _FEWEST_AXES_OF_NOISE
    return points[:, signal] if level and signal.sum() > 1 else points


def _joined(graph: sparse.csr_matrix, points: Array) -> sparse.csr_matrix:
    graph = graph + bridges(graph, points)
    return (graph + graph.T).sign()


def _cells(points: Array, rows: sparse.csr_matrix) -> tuple[Indices, sparse.csr_matrix]:
    """Each row's cell, by k-means; and links between cells that are near, and whose rows touch."""
    if len(points) <= settings.CELLS:
        return np.arange(len(points)), rows
    centres = kmeans_plusplus(points, settings.CELLS, n_local_trials=1, random_state=0)[0]
    # Unlike KMeans, this gives the same cells on any number of threads.
    for _ in range(_LLOYD_ROUNDS):
        cell = np.unique(pairwise_distances_argmin(points, centres), return_inverse=True)[1]
        members = sparse.eye(cell.max() + 1, format="csr")[cell]
        centres = members.T @ points / np.bincount(cell)[:, None]
    near = links(nearest(centres, _CELL_NEIGHBOURS)).multiply(members.T @ rows @ members)
    return cell, _joined(near, centres)


def _resistances(graph: Array) -> Array:
    """Effective resistances, less the part that only reflects each end's number of links."""
    degrees = graph.sum(1)
    walk = graph / np.sqrt(np.outer(degrees, degrees))
    energies, functions = np.linalg.eigh(np.eye(len(graph)) - walk)
    energies = energies[1:].clip(min=1e-9)
    places = functions[:, 1:] * (1 - energies) / np.sqrt(np.outer(degrees, energies))
    return squareform(pdist(places, "sqeuclidean"))
