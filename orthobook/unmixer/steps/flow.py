"""Step 4: train a flow for each base from each start, side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orthobook.flows.bases import BoxBase, BoxShape
from orthobook.flows.metric import first_guess
from orthobook.flows.model import Flows, Network, side_by_side
from orthobook.flows.recipes import Recipe
from orthobook.flows.stacking import Randomness
from orthobook.flows.training import checked_penalty, standardised, train
from orthobook.flows.unrolling import unroll
from orthobook.neighbours import Array, Indices
from orthobook.unmixer.progress import Progress
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.clean import spread_ties

BASES = ("box", "independent")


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
    """``near`` holds the survey's neighbours of the first points."""

    def randomness(runs: int) -> Randomness:
        return Randomness(rng.integers(2**31, size=runs).tolist())

    progress.begin("start")
    bases, usual, steps = (
        training.bases,
        settings.RECIPE,
        math.ceil(training.share * training.steps),
    )
    recipe = replace(
        usual,
        steps=min(steps, len(seen) // 2),  # more would learn a small table by heart
        start_steps=math.ceil(usual.start_steps * min(steps / usual.steps or 1, 1)),
        learning_rate=usual.learning_rate / training.share,
    )
    guess = first_guess(seen, training.metric)[None]
    x, _, scale = standardised(seen @ guess.mT, training.device, torch.float32)
    each, count = x.expand(len(bases), -1, -1), len(bases)

    def started(stretch: bool) -> list[Network]:
        singles = [_network(x, base, training.metric, recipe, randomness(1)) for base in bases]
        side_by_side(singles).search(each, randomness(count), stretch)
        return singles

    singles = started(stretch=True)
    starts = ["Möbius", "unrolled"] if recipe.steps else ["Möbius"]
    networks = [single.take([0] * len(starts)) for single in singles]
    if recipe.steps:
        if training.metric != "euclidean":
            # A start that learns the metric can spend it on imitating the factors' dependence.
            singles = started(stretch=False)
        near = near[: len(seen), : max(settings.NEIGHBOURS, 2 * seen.shape[1])]
        near = np.where(near < len(near), near, np.arange(len(near))[:, None])  # none held out
        thin = [settings.SLICED[base] for base in bases]
        unroll(side_by_side(singles), each, randomness(count), training.compiled, near, thin)
        for network, single in zip(networks, singles, strict=True):
            network.put([1], single)

    runs, penalty = count * len(starts), checked_penalty(training.penalty, 1).to(x)
    history = train(
        side_by_side(networks),
        x.expand(runs, -1, -1),
        penalty,
        randomness(runs),
        training.compiled,
        lambda passes: progress.through("flow", passes),
    )
    history[..., 0] += seen.shape[1] * scale[:, 0].log()
    centre, histories = seen.mean(0)[None, None], iter(history[:, None])
    return [
        Entry(
            base,
            start,
            recipe.steps,
            Flows(network.take([run]), centre, scale, next(histories), guess),
        )
        for base, network in zip(bases, networks, strict=True)
        for run, start in enumerate(starts)
    ]


def _network(x: Tensor, base: str, metric: str, recipe: Recipe, random: Randomness) -> Network:
    recipe = replace(recipe, base=base, sharpness=settings.SHARPNESS[base])
    network = Network(x.shape[1], recipe, random, metric).to(x)
    if isinstance(network.base, BoxBase):
        network.base.shape = BoxShape(first_edge=settings.FIRST_EDGE)
    return network
