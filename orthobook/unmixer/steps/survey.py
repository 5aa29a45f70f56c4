"""Step 2: find factors one at a time on a neighbour graph, and stop when the next adds nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import linalg
from scipy.stats import rankdata, zscore

from orthobook.arrays import Array
from orthobook.neighbours import Indices, links, nearest
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.circles import Circle, Circles, on_a_circle
from orthobook.unmixer.steps.counting import Count, counted, last_fall
from orthobook.unmixer.steps.gaps import spread_over_gaps
from orthobook.unmixer.steps.graph import Graph, shared_links, wide_links

#: A code's values at the points, the angle that was tried in its place, and whether it is that.
_Factor = tuple[Array, Circle, bool]

_PEELED, _JUDGED = 2500, 1000  # rows
_LOOKED_UP = 40  # neighbours: the graph takes the nearest few, and the report the rest


@dataclass(frozen=True)
class Survey:
    """What one graph says of a table."""

    #: The points that it was given, spread over any gaps between steps.
    points: Array
    #: Each point's nearest neighbours.
    near: Indices
    #: For each count from 1, rough coordinates in the points' own units. A loop is cut open.
    codes: list[Array]
    #: For each code, the angle that was tried in its place.
    circles: list[Circle]
    #: Which of the codes are those angles.
    loops: list[int]
    #: For each count from 1, how far a typical point is from where its codes put it.
    residuals: list[float]
    #: Whether the graph had to see across a nuisance.
    wide: bool
    count: Count


def survey(points: Array, at_least: int = 0, loops: int = 0) -> Survey:
    """Survey different ``points`` in random order, and find ``at_least`` so many codes.

    That many, or else those that it counts, will hold at least so many ``loops``.
    """
    near = nearest(points, _LOOKED_UP)
    if (spread := spread_over_gaps(points, near)) is not points:
        points, near = spread, nearest(spread, _LOOKED_UP)
    close = near[:, : settings.NEIGHBOURS]
    graph = Graph(shared_links(points, close))
    # A nuisance with a few values splits the rows into sheets, and the slow functions then only
    # tell those apart. A wide graph sees across them. A curve is uneven too, but needs no help.
    wide = graph.evenness() < settings.EVEN and (
        fit_locally(points, graph.functions[:, :1])[0] > settings.ON_A_CURVE
    )
    if wide:
        graph = Graph(wide_links(points))

    circles, forced = Circles(graph, points, close), set[int]()
    while True:
        found = _counted(points, near, _factors(circles, forced), max(at_least, loops), wide)
        kept = range(at_least or max(found.count.factors, loops))
        intervals = [code for code in kept if code not in found.loops]
        if len(kept) - len(intervals) >= loops:
            return found
        # Noise can hide a loop. Take the nearest miss for one, and find the later codes again.
        forced.add(max(intervals, key=lambda code: found.circles[code].winding))


def _counted(
    points: Array, near: Indices, factors: Iterator[_Factor], at_least: int, wide: bool
) -> Survey:
    """Take factors until one is spare, count them, and take any more that are wanted."""
    close, found = near[:, : settings.NEIGHBOURS], np.empty((len(points), 0))
    codes, circles, loops, residuals = [], [], [], []
    most, verdict = min(settings.MOST_COUNTED, points.shape[1]), None
    for index, (code, circle, is_loop) in enumerate(factors):
        # In units of a link, so that neighbours in the codes are as near along each of them.
        link = np.quantile(abs(code[:, None] - code[close]), 0.9) or 1
        found = np.column_stack([found, code / link])
        residual, slopes = fit_locally(points, found)
        codes.append(found * slopes)
        circles.append(circle)
        loops += [index] * is_loop
        residuals.append(residual)
        spare = last_fall(residuals) < len(residuals)
        if not verdict and (len(residuals) == most or spare and residual < settings.UNEXPLAINED):
            verdict = counted(points, residuals, wide)
        if verdict and len(residuals) >= max(at_least, verdict.factors):
            return Survey(points, near, codes, circles, loops, residuals, wide, verdict)
    raise AssertionError("the factors never run out")


def _factors(circles: Circles, forced: Collection[int]) -> Iterator[_Factor]:
    """The next factor is a loop, if there is a new one or its place is ``forced``.

    Or else it is the function that changes least between neighbours in the data, relative to its
    change between neighbours in the codes so far. Change along those codes costs extra.
    """
    graph = circles.graph
    functions = graph.functions[:_PEELED] - graph.functions[:_PEELED].mean(0)
    rows = len(functions)
    cost, ranks = np.diag(graph.energies), np.empty((rows, 0))
    # With no codes yet, every row is as near as any other.
    around = np.random.default_rng(0).integers(rows, size=(rows, settings.AROUND))
    taken: list[Array] = []
    for index in count():
        circle = circles.best(around, cost, taken, index)
        if is_loop := circle.is_loop or index in forced:
            # A loop takes two functions, its cosine and its sine.
            code = circle.angle % (2 * np.pi)
            taken.append(code)
            factor = np.linalg.lstsq(functions, on_a_circle(code[:rows]), rcond=None)[0]
            place = rows / np.pi * on_a_circle(2 * np.pi / rows * rankdata(code[:rows]))
        else:
            left = functions - links(around) @ functions / around.shape[1]
            factor = _spread(functions, linalg.eigh(left.T @ left, cost)[1][:, -1:], around, cost)
            code = graph.functions @ factor[:, 0]
            place = rankdata(code[:rows])
            # The ranks open out whatever still huddles, as whole pieces of a graph do.
            code = zscore(code) + settings.RANKED * zscore(rankdata(code))
        yield code, circle, is_loop
        cost = cost + settings.RIGHT_ANGLES * graph.energy_along(factor)
        ranks = np.column_stack([ranks, place])
        around = _around(ranks)


def _around(codes: Array, first: int | None = None) -> Indices:
    """Neighbours in the codes. Those of a small table mustn't reach all across it."""
    return nearest(codes, min(settings.AROUND, max(len(codes) // 8, 4)), first)


def _spread(functions: Array, factor: Array, around: Indices, cost: Array) -> Array:
    """An eigenfunction huddles where the data are widest. Ranking among neighbours spreads it."""
    gram, first = functions.T @ functions / len(functions), factor[:, 0]
    stiffness = settings.SMOOTHING * (first @ cost @ first) / (first @ gram @ first)
    smooth = np.linalg.solve(cost + stiffness * gram, functions.T)
    for _ in range(settings.SPREADINGS):
        values = functions @ factor
        factor = smooth @ np.sign(values[:, None] - values[around]).mean(1)
        factor *= 1 / np.sqrt(factor.T @ gram @ factor)
    return factor


def fit_locally(points: Array, codes: Array) -> tuple[float, Array]:
    """Predict points by a plane through their neighbours in the codes: its error and its slopes."""
    around = _around(codes, _JUDGED)
    middle = codes[around].mean(1, keepdims=True)
    offsets = (codes[around] - middle).swapaxes(1, 2)
    gram = offsets @ offsets.swapaxes(1, 2)
    # Without the ridge, a spare code would gain by following the surface's curvature.
    ridge = settings.RIDGE * np.einsum("nii->n", gram)[:, None, None] / codes.shape[1] + 1e-12
    beside = points[around]
    slopes = np.linalg.solve(gram + ridge * np.eye(codes.shape[1]), offsets) @ beside
    predicted = beside.mean(1) + ((codes[: len(around), None] - middle) @ slopes)[:, 0]
    errors = np.linalg.norm(predicted - points[: len(around)], axis=1)
    return float(np.median(errors)), np.median(np.linalg.norm(slopes, axis=2), axis=0)
