"""Loops: the search for an angle that winds without leaping, and the levelling of what is left.

Angles come from two places. Pairs of slow functions find a loop that is short beside its intervals,
and both loops of a torus. The longest-lived hole finds one among few or noisy rows.
"""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg
from scipy.spatial.distance import cosine
from scipy.stats import rankdata

from orthobook.arrays import Array
from orthobook.neighbours import Indices, differences, lengths, links, nearest
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.graph import Graph
from orthobook.unmixer.steps.holes import longest_hole

_ROUNDINGS, _SOLVES, _PARALLEL = 40, 3, 0.9
_ROOM, _ROWS_AN_OVERTONE = 6, 100  # rows


@dataclass(frozen=True)
class Circle:
    """An angle at each point, which may or may not be a factor."""

    angle: Array
    #: How evenly it runs round: 0 if it can be unwound, and 0.6 on a ring.
    winding: float
    is_loop: bool


class Circles:
    """A graph, corrected for density: each row stands for the room around it."""

    def __init__(self, graph: Graph, points: Array, near: Indices) -> None:
        length = lengths(points, near) + 1e-12
        self.graph, self.reach = graph, length.mean(1).clip(max=np.quantile(length.mean(1), 0.95))
        # Levina and Bickel's dimension, at the scale of a link. Noise inflates it, hence the cap.
        self.dim = 1 / max(np.log(length[:, -1:] / length).mean(), 1 / settings.MOST_CORRECTED)
        self.slope = differences(graph.weights)
        # The barcode is slow, and needless if the slow functions find a loop.
        self._hole = cache(partial(_round_the_hole, points, near))

    def best(self, around: Indices, cost: Array, taken: list[Array], codes: int) -> Circle:
        """The slowest loop that is new to rows ``around`` each other, or else the nearest miss.

        An angle that runs along one of those ``taken`` is that loop again, and counts as unwound.
        While there are no ``codes`` yet, the angle round a lasting hole beats any other miss.
        """
        angles = 2 * np.pi * rankdata(self._angles(around, cost), axis=0) / len(self.reach)
        steps = self._steps(angles)
        rough, tried = [_leaps(own) > settings.MOST_LEAPS_IF_ROUND for own in steps.T], []
        for start in np.lexsort([np.square(steps).sum(0), rough]):
            circle = self._harmonic(angles[:, start], steps[:, start])
            gaps = [cosine(self._steps(circle.angle), self._steps(angle)) for angle in taken]
            again = any(abs(1 - gap) > _PARALLEL for gap in gaps)
            tried.append(replace(circle, winding=0.0, is_loop=False) if again else circle)
            if tried[-1].is_loop or rough[start]:
                break
        best = max(tried, key=lambda circle: (circle.is_loop, circle.winding))
        return best if best.is_loop or codes else self._hole() or best

    def _steps(self, angles: Array) -> Array:
        return (self.slope @ angles + np.pi) % (2 * np.pi) - np.pi

    def _angles(self, around: Indices, cost: Array) -> Array:
        """Take each pair of the slowest functions for a cosine and a sine, and make it rounder.

        Equally slow functions come mixed, as those of a torus do. Only a true pair can be round.
        """
        room = self.reach[: len(around)] ** self.dim
        room /= room.sum()
        functions = self.graph.functions - room @ self.graph.functions[: len(around)]
        beside = links(around, room[around] / room[around].sum(1, keepdims=True))
        left = functions[: len(around)] - beside @ functions[: len(around)]
        gram = left.T * room @ left
        gains, slowest = linalg.eigh(gram, cost)
        smooth = np.linalg.solve(gains[-1] * cost + settings.SMOOTHING * gram, left.T * room)
        cosines, sines = np.triu_indices(min(settings.PAIRED, len(cost)), int(len(cost) > 1))
        pairs = np.stack([slowest[:, -1 - cosines], slowest[:, -1 - sines]])
        for _ in range(_ROUNDINGS):
            values = left @ pairs
            pairs = smooth @ (values / (np.sqrt(np.square(values).sum(0)) + 1e-300))
        return np.arctan2(*functions @ pairs)

    def _harmonic(self, angle: Array, steps: Array) -> Circle:
        """Take away the single-valued function that leaves the least change along the links.

        The first solve makes the squared slope least. The later ones move to its dth power, which
        a conformal map leaves alone.
        """
        sizes, ends = abs(self.slope) @ self.reach, abs(self.slope)
        for _ in range(_SOLVES):
            outflow = self.slope.T @ sparse.diags(sizes ** (self.dim - 2))
            unwound = cg(outflow @ self.slope, outflow @ steps, rtol=1e-4, maxiter=2000)[0]
            if abs(np.exp(1j * (angle - unwound)).mean()) > 0.99:  # nothing is left to turn
                return Circle(angle, 0.0, False)
            left = abs(steps - self.slope @ unwound)
            winding = _winding(left)
            # An angle winds round the middle of a solid too, but there it leaps.
            most = (
                settings.MOST_LEAPS_IF_ROUND if winding >= settings.ROUND else settings.MOST_LEAPS
            )
            circle = Circle(
                angle - unwound, winding, winding >= settings.LOOP and _leaps(left) <= most
            )
            if not circle.is_loop:
                break
            own = np.sqrt(ends.T @ left**2 / (ends.T @ np.ones_like(left)))
            sizes = np.sqrt(sizes * (ends @ (self.graph.walk @ own)) + 1e-12)
        return circle


def _round_the_hole(points: Array, near: Indices) -> Circle | None:
    hole = longest_hole(points, near)
    if (
        not hole
        or hole.life < settings.LASTING
        or _leaps(hole.steps) > settings.MOST_LEAPS_ON_A_HOLE
    ):
        return None
    alone = hole.life >= max(settings.LONG_LIVED, settings.OUTLIVES * hole.next_life)
    winding = _winding(hole.steps)
    return Circle(hole.angle, winding, alone or winding >= settings.EVEN_HOLE)


def _winding(steps: Array) -> float:
    return float(abs(steps).mean() ** 2 / (np.square(steps).mean() or 1))


def _leaps(steps: Array) -> float:
    return float(np.mean(abs(steps) > settings.LEAP))


def on_a_circle(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def levelled(angles: Array, others: Array) -> Array:
    """Shift and scale ``others``, so that they fill the same room all the way round each loop.

    Right angles can't do that on a thin strip. A row counts for the room around it, so that it is
    the faces that line up, and not the crowds.
    """
    place = np.hstack([on_a_circle(angles), others / others.std(0) / 2])
    reach = lengths(place, nearest(place, _ROOM)[:, -1:])
    root = reach.clip(max=np.quantile(reach, 0.98)) ** ((angles.shape[1] + others.shape[1]) / 2)
    overtones = np.arange(min(settings.OVERTONES, len(angles) // _ROWS_AN_OVERTONE) + 1)
    waves = on_a_circle((angles[..., None] * overtones).reshape(len(angles), -1))

    def local_mean(values: Array) -> Array:
        return waves @ np.linalg.lstsq(root * waves, root * values, rcond=None)[0]

    others = others - local_mean(others)
    size = local_mean(np.square(others).sum(1, keepdims=True))
    return others / np.sqrt((size / size.mean()).clip(min=0.1))
