"""One trainer for every recipe: likelihood plus a penalty on the contrast, many runs at once."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import tqdm

from orthobook.descent import Descent, check_device, half_cosine
from orthobook.flows import kernel
from orthobook.flows.model import Flows, Network, stack_rows
from orthobook.flows.recipes import Recipe
from orthobook.flows.stacking import Randomness
from orthobook.flows.unrolling import unroll

_WARM_UP = 100
_LONGEST_GRADIENT = 5.0


def fit_flows(
    data: ArrayLike,
    recipe: Recipe | None = None,
    *,
    seeds: Sequence[int] = (0,),
    penalty: float | Sequence[float] = 1.0,
    unrolled: bool | Sequence[bool] = False,
    device: str | torch.device = "cpu",
    dtype: torch.dtype = torch.float32,
    compiled: bool = False,
    progress: bool = True,
) -> Flows:
    """Fit one flow for each seed, minimising −log q(x) + ``penalty`` · contrast.

    Parameters
    ----------
    data
        Rows ``(samples, d)``, or ``(runs, samples, d)`` to give each run its own.
    recipe
        What to build and how long to train it; by default, the box recipe.
    seeds
        One for each run. The runs train together, which costs far less than one by one.
    penalty
        The weight λ of the contrast: one number, or one for each run.
    unrolled
        Whether to start from a geodesic chart of the data: for all runs, or for each.
    device, dtype
        Those of training. The device must have float64, which "mps" lacks.
    compiled
        Trains several times faster on a CPU with a C++ compiler, and is ignored elsewhere. It
        changes the rounding, and so the last digits or more of a long run.
    progress
        Whether to show a progress bar.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook.flows import Recipe, fit_flows
    >>> rows = np.random.default_rng(0).random((300, 2))
    >>> brief = Recipe(start_steps=5, steps=5)
    >>> flows = fit_flows(rows, brief, seeds=[0, 0], penalty=[0, 1], progress=False)
    >>> flows.transform(rows).shape
    torch.Size([2, 300, 2])

    References
    ----------
    Behrmann et al. (2019), *Invertible residual networks*, for the flow's blocks.
    """
    check_device(device)
    recipe = recipe or Recipe()
    rows = checked_rows(data, len(seeds))
    weights = checked_penalty(penalty, len(seeds)).to(device, dtype)
    curled = np.flatnonzero(np.broadcast_to(unrolled, len(seeds))).tolist()
    if curled and not recipe.restarts:
        raise ValueError("unrolled runs need a Möbius start, so restarts must be 1 or more")
    points, centre, scale = standardised(rows, device, dtype)
    randomness = Randomness(seeds)
    network = Network(rows.shape[-1], recipe, randomness).to(device, dtype)
    with torch.enable_grad():
        if recipe.restarts:
            network.search(points, randomness)
        if curled:
            part = network.take(curled)
            unroll(part, points[curled], Randomness([seeds[run] for run in curled]))
            network.put(curled, part)
        bar = partial(tqdm, desc="training", leave=False, disable=not progress)
        history = train(network, points, weights, randomness, compiled, bar)
    history[..., 0] += rows.shape[-1] * scale[:, 0].log()
    return Flows(network, centre, scale, history)


def standardised(
    rows: Tensor, device: str | torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """The points ``(runs, d, samples)`` that a network sees, and their centre and scale."""
    # One scale for all columns: scaling them separately would change the angles.
    centre = rows.mean(1, keepdim=True)
    scale = (rows - centre).square().mean((1, 2), keepdim=True).sqrt()
    return ((rows - centre) / scale).mT.to(device, dtype).contiguous(), centre, scale


def train(
    network: Network,
    points: Tensor,
    penalty: Tensor,
    randomness: Randomness,
    compiled: bool,
    track: Callable[[range], Iterable[int]] = iter,
) -> Tensor:
    """Train ``network`` from where it stands, as its recipe says, and return the history."""
    recipe = network.recipe
    history = points.new_empty(len(points), recipe.steps, 2)
    step = TrainingStep(network, penalty, compiled)
    batches = randomness.batches(points, recipe.batch_size)
    for i in track(range(recipe.steps)):
        done = i / recipe.steps
        pace = min(1, (i + 1) / _WARM_UP) * half_cosine(done)
        history[:, i] = step(next(batches), done, pace * recipe.learning_rate)
    with torch.no_grad():
        network.base.settle(network.transform(randomness.subsample(points, 10_000)))
    return history.to("cpu", torch.float64)


class TrainingStep:
    """One Adam step for every run. Calling it returns each run's two loss terms."""

    def __init__(self, network: Network, penalty: Tensor, compiled: bool) -> None:
        self.descend = Descent(network.parameters(), _LONGEST_GRADIENT)
        self.network, self.penalty = network, penalty
        self.compiled = compiled and kernel.is_available(network.residual.inner)

    def __call__(self, batch: Tensor, progress: float, rate: float) -> Tensor:
        codes, log_det, contrast = self.network(batch, self.compiled)
        score, log_likelihood = self.network.base.score(codes, log_det, progress)
        contrast = contrast.mean(1)
        self.descend((self.penalty * contrast - score).sum(), rate)
        return torch.stack([-log_likelihood, contrast], 1).detach()


def checked_rows(data: ArrayLike, runs: int) -> Tensor:
    if runs == 0:
        raise ValueError("seeds is empty: give one seed for each run")
    rows = stack_rows(data, runs).detach()
    if not rows.isfinite().all():
        raise ValueError("data contains NaN or infinity")
    if (rows == rows[:, :1]).all(1).any():
        raise ValueError("data has a constant column, so it has no density")
    return rows


def checked_penalty(penalty: float | Sequence[float], runs: int) -> Tensor:
    weights = torch.as_tensor(penalty, dtype=torch.float64)
    if weights.shape not in ((), (runs,)):
        raise ValueError(f"penalty must be one number, or one for each of the {runs} seeds")
    if not (weights.isfinite() & (weights >= 0)).all():
        raise ValueError(f"penalty must be finite and not negative, not {penalty!r}")
    return weights
