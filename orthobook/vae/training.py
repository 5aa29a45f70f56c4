"""The training loop that every VAE shares."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import RandomState
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from orthobook.descent import half_cosine
from orthobook.vae import checkpoints, checks, fast
from orthobook.vae.model import VAE
from orthobook.vae.objective import Objective

#: Draws a batch, like the ``sample_observations(num, random_state)`` of a data set.
Sampler = Callable[[int, RandomState], NDArray[np.float32]]


@dataclass(frozen=True)
class Schedule:
    """How long to train, and Adam's settings.

    Parameters
    ----------
    steps, learning_rate, batch_size
        As usual. Batches are drawn with replacement.
    decay
        Whether the learning rate falls to zero along half a cosine.
    first_beta
        If given, β starts here and moves geometrically to the objective's value over the first
        half of the steps. Starting high lets codes come into use one by one (Burgess et al.,
        2018); otherwise a small network tends to fold two factors over three or four codes.
    clip
        Longer gradients are shortened to this: a flow posterior gives rare huge ones.
    flow_rate
        If given, the learning rate of a flow posterior's flow. At a rate that suits the networks,
        it can leave the model with a worse loss than no flow at all.

    Examples
    --------
    >>> from orthobook.vae import Schedule
    >>> schedule = Schedule(steps=100, first_beta=18.0)
    >>> [schedule.beta(step, last=2.0) for step in (0, 25, 50, 99)]
    [18.0, 6.0, 2.0, 2.0]
    """

    steps: int = 3000
    learning_rate: float = 3e-3
    batch_size: int = 64
    decay: bool = True
    first_beta: float | None = None
    clip: float | None = None
    flow_rate: float | None = None

    def __post_init__(self) -> None:
        checks.require_counts(steps=self.steps, batch_size=self.batch_size)
        optional = {"first_beta": self.first_beta, "flow_rate": self.flow_rate}
        given = {name: value for name, value in optional.items() if value is not None}
        checks.require_positive(learning_rate=self.learning_rate, **given)
        if self.clip is not None and not self.clip > 0:
            raise ValueError(f"clip must be positive, or None, not {self.clip!r}")

    def rate(self, step: int) -> float:
        return float(self.learning_rate) * (half_cosine(step / self.steps) if self.decay else 1)

    def beta(self, step: int, last: float) -> float:
        left = max(1 - 2 * step / self.steps, 0)
        return last * ((self.first_beta or last) / last) ** left


def train(
    model: VAE,
    data: NDArray[np.floating] | Tensor | Sampler,
    objective: Objective,
    schedule: Schedule,
    *,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 5000,
    trust_checkpoint: bool = False,
    precision: str | None = None,
    progress: bool = False,
) -> NDArray[np.float32]:
    """Train ``model`` in place, on its own device, and return the loss at each step.

    Data that it can't learn from raise a ``ValueError``, and a run that diverges stops with a
    ``FloatingPointError``.

    Parameters
    ----------
    model, objective, schedule
        What to train, on which loss, and for how long.
    data
        An array of observations ``(N, *shape)``. For more than fit in memory, a function
        ``draw(batch_size, random_state)`` that returns a batch. Bernoulli pixels run from 0 to 1.
    seed
        Fixes the batches, the noise and dropout. So arms that share it see the same ones.
    checkpoint
        A file to save the run in. An interrupted run resumes from it, and ends as it would have.
        A run with a constant rate and β can also go on to more ``steps``. A file that is damaged,
        or was made with other settings, data or first weights, raises a ValueError. A function is
        known by its first batch, which a resumed run draws twice more.
    checkpoint_every
        The number of steps between saves.
    trust_checkpoint
        Resume without checking the first weights and the first batch: for networks or a function
        whose randomness has no seed.
    precision
        "bfloat16" or "float32", for the products in the book's convolutional networks on a CPU. By
        default a run goes on as it began, and begins in bfloat16 if the processor has it.
    progress
        Whether to show a progress bar.

    Examples
    --------
    >>> import torch
    >>> from orthobook.vae import VAE, Objective, Schedule, train
    >>> rows = torch.linspace(-1, 1, 200)[:, None] * torch.tensor([1.0, 2.0, 3.0])
    >>> model = VAE((3,), codes=1, width=8, noise=0.1)
    >>> losses = train(model, rows, Objective(), Schedule(steps=50, learning_rate=0.03))
    >>> print(losses[-1] < losses[0] / 10)
    True
    """
    if isinstance(data, DataLoader | Dataset | Iterator):
        raise TypeError(
            f"train draws its own batches, so that it can resume, and can't use a "
            f"{type(data).__name__}. Pass one array, such as torch.cat([x for x, _ in loader]), "
            "or a function draw(batch_size, random_state) that returns a batch"
        )
    checks.require_counts(checkpoint_every=checkpoint_every)
    rows = None if callable(data) else checks.learnable(model, model.as_rows(data), "data")

    def draw(state: RandomState) -> Tensor:
        if callable(data):
            batch = model.as_rows(data(schedule.batch_size, state))
            return checks.learnable(model, batch, "a batch")
        assert rows is not None
        chosen = state.randint(len(rows), size=schedule.batch_size)
        return rows.index_select(0, torch.as_tensor(chosen, device=rows.device))

    run = _Run(model, objective, schedule, int(seed), fast.choose_precision(model, precision))
    if checkpoint is not None:
        checkpoint = Path(checkpoint)
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        run.describe(rows)
        if checkpoint.exists():
            saved = checkpoints.read(checkpoint)
            checkpoints.require_same_settings(checkpoint, saved, run.identity, precision)
            if not trust_checkpoint:
                checkpoints.require_same_start(checkpoint, saved, model, draw)
            run.resume(saved)

    start, twin = len(run.losses), fast.stand_in(model, run.precision)
    # Adam's moments for a unit that has died decay into denormals, which are very slow on a CPU.
    flushed_before = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        steps = range(start + 1, schedule.steps + 1)
        for done in tqdm(steps, initial=start, total=schedule.steps, disable=not progress):
            batch = draw(run.random_state)
            if done == 1:
                checks.require_tame_start(model, batch)
                run.identity["first batch"] = checkpoints.digest([batch])
            run.step(twin, batch)
            if done % checkpoint_every == 0 or done == schedule.steps:
                checks.require_finite_weights(model, done)
                if checkpoint is not None:
                    checkpoints.write(checkpoint, run.saved())
    finally:
        torch.set_flush_denormal(flushed_before)
        if checkpoint is not None:
            checkpoints.note_training(model, run.identity["first weights"])
    return np.array(run.losses, np.float32)


class _Run:
    """All that changes from one step to the next, and so has to be saved."""

    def __init__(
        self, model: VAE, objective: Objective, schedule: Schedule, seed: int, precision: str
    ) -> None:
        self.model, self.objective, self.schedule = model, objective, schedule
        self.seed, self.precision = seed, precision
        # Each group of weights has its share of the learning rate.
        groups: dict[float, list[Tensor]] = {}
        for name, weights in model.named_parameters():
            own_rate = name.startswith("posterior.flow.") and schedule.flow_rate
            share = float(own_rate) / float(schedule.learning_rate) if own_rate else 1
            groups.setdefault(share, []).append(weights)
        self.shares = list(groups)
        self.optimiser = torch.optim.Adam([{"params": g} for g in groups.values()], fused=True)
        self.random_state = RandomState(seed)
        self.losses: list[float] = []
        self.identity: checkpoints.Saved = {}

    def step(self, twin: VAE, batch: Tensor) -> None:
        step, schedule = len(self.losses), self.schedule
        noise = torch.as_tensor(self.random_state.standard_normal((len(batch), twin.codes)))
        annealed = replace(self.objective, beta=schedule.beta(step, self.objective.beta))
        with _seeded(batch.device, hash((self.seed, step))):
            loss = annealed(twin, batch, noise.to(batch))
        self.losses.append(loss.item())
        checks.require_no_divergence(self.losses, schedule.steps)
        self.optimiser.zero_grad()
        loss.backward()
        if schedule.clip is not None:
            torch.nn.utils.clip_grad_norm_(twin.parameters(), schedule.clip, foreach=True)
        for group, share in zip(self.optimiser.param_groups, self.shares, strict=True):
            group["lr"] = share * schedule.rate(step)
        self.optimiser.step()

    def describe(self, rows: Tensor | None) -> None:
        """Note what tells this run from another."""
        model, objective = self.model, self.objective
        settings = {"objective": type(objective).__name__, **vars(objective), **vars(self.schedule)}
        settings |= {"seed": self.seed, "noise": model.noise or 0, "model's seed": model.seed}
        self.identity = {
            "layers": repr(model),
            "settings": checkpoints.as_text(settings),
            "data": None if rows is None else checkpoints.digest([rows]),
            "first weights": checkpoints.weights_of(model),
        }

    def saved(self) -> checkpoints.Saved:
        name, keys, *rest = self.random_state.get_state()
        return self.identity | {
            "precision": self.precision,
            "step": len(self.losses),
            "losses": torch.tensor(self.losses),
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "random_state": (name, np.asarray(keys).tolist(), *rest),
        }

    def resume(self, saved: checkpoints.Saved) -> None:
        self.identity |= {name: saved[name] for name in ("first weights", "first batch")}
        self.precision, self.losses = saved["precision"], saved["losses"][: saved["step"]].tolist()
        self.model.load_state_dict(saved["model"])
        self.optimiser.load_state_dict(saved["optimiser"])
        self.random_state.set_state(saved["random_state"])


@contextmanager
def _seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout draws from torch's generators, which a checkpoint doesn't hold."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators[i] for i in gpus),
        ):
            generator.manual_seed(seed)
        yield
