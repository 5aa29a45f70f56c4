"""Step 4: train a flow for each base from each start, side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from orthobook.arrays import Array
from orthobook.flows.bases import BoxBase, BoxShape
from orthobook.flows.metric import first_guess
from orthobook.flows.model import Flows, Network, side_by_side
from orthobook.flows.recipes import Recipe
from orthobook.flows.stacking import Randomness
from orthobook.flows.training import Standardised, train
from orthobook.flows.unrolling import unroll
from orthobook.neighbours import Indices
from orthobook.unmixer.progress import Progress
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.rows import spread_ties

BASES = ("box", "independent")
_STARTS = ("Möbius", "unrolled")


@dataclass(frozen=True)
class Entry:
    """A fitted flow, and how it was trained."""

    base: str
    start: str
    steps: int
    flows: Flows


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the caller decides about the flows."""

    bases: Sequence[str] = BASES
    metric: str = "euclidean"
    penalty: float
    steps: int
    device: str | torch.device
    compiled: bool
    #: A share of the steps to take, at a rate that is higher in proportion.
    share: float = 1.0


def split(points: Array, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The points to train on, and the last few, which are held out for the choice."""
    rows = torch.from_numpy(spread_ties(points, rng))
    cut = min(math.ceil(settings.HELD_OUT * len(rows)), settings.MOST_HELD_OUT)
    return rows[:-cut], rows[-cut:]


def flow(
    seen: Tensor, near: Indices, training: Training, rng: np.random.Generator, progress: Progress
) -> list[Entry]:
    """The way of :func:`fit_flows`, with a stack for each base and in it a run for each start.

    ``near`` holds the survey's neighbours of the first points.
    """
    progress.begin("start")
    recipe = _recipe(training, len(seen))
    standard = Standardised(seen[None], training.device, first_guess(seen, training.metric)[None])
    networks = _started(standard.points, near, training, recipe, rng)
    starts = _STARTS if recipe.steps else _STARTS[:1]
    runs = len(networks) * len(starts)
    points, track = standard.points.expand(runs, -1, -1), partial(progress.through, "flow")
    with side_by_side(networks) as joint:
        randomness = _randomness(rng, runs)
        history = train(joint, points, training.penalty, randomness, training.compiled, track)
    histories = iter(history[:, None])
    return [
        Entry(base, start, recipe.steps, standard.flows(network.take([run]), next(histories)))
        for base, network in zip(training.bases, networks, strict=True)
        for run, start in enumerate(starts)
    ]


def _recipe(training: Training, rows: int) -> Recipe:
    usual, steps = settings.RECIPE, math.ceil(training.share * training.steps)
    return replace(
        usual,
        steps=min(steps, rows // 2),  # more would learn a small table by heart
        start_steps=math.ceil(usual.start_steps * min(steps / usual.steps or 1, 1)),
        learning_rate=usual.learning_rate / training.share,
    )


def _started(
    x: Tensor, near: Indices, training: Training, recipe: Recipe, rng: np.random.Generator
) -> list[Network]:
    """For each base, a run at the Möbius start and, if there are steps to take, one unrolled."""
    bases, metric = training.bases, training.metric
    each = x.expand(len(bases), -1, -1)

    def searched(stretch: bool) -> list[Network]:
        singles = [_network(x, base, metric, recipe, _randomness(rng, 1)) for base in bases]
        with side_by_side(singles) as joint:
            joint.search(each, _randomness(rng, len(bases)), stretch)
        return singles

    singles = searched(stretch=True)
    if not recipe.steps:
        return singles
    pairs = [single.take([0, 0]) for single in singles]
    if metric != "euclidean":
        # A start that learns the metric can spend it on imitating the factors' dependence.
        singles = searched(stretch=False)
    near = near[: x.shape[2], : max(settings.NEIGHBOURS, 2 * x.shape[1])]
    near = np.where(near < len(near), near, np.arange(len(near))[:, None])  # none held out
    thin = [settings.SLICED[base] for base in bases]
    with side_by_side(singles) as joint:
        unroll(joint, each, _randomness(rng, len(bases)), training.compiled, near, thin)
    for pair, single in zip(pairs, singles, strict=True):
        pair.put([1], single)
    return pairs


def _randomness(rng: np.random.Generator, runs: int) -> Randomness:
    return Randomness(rng.integers(2**31, size=runs).tolist())


def _network(x: Tensor, base: str, metric: str, recipe: Recipe, random: Randomness) -> Network:
    recipe = replace(recipe, base=base, sharpness=settings.SHARPNESS[base])
    network = Network(x.shape[1], recipe, random, metric).to(x)
    if isinstance(network.base, BoxBase):
        network.base.shape = BoxShape(first_edge=settings.FIRST_EDGE)
    return network
