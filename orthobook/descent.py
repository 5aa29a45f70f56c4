"""How models train: one kind of step, its schedule, on which devices, with how many threads."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_LOCK = threading.Lock()
_THREADS_BEFORE: list[int] = []  # one entry for each block that is in progress


class Descent:
    """Adam on those ``parameters`` that require a gradient. Call it with a loss and a rate.

    Given ``longest``, gradients are shortened to it. Each run on the leading axis is shortened on
    its own: torch's clipping would take one norm over all runs, and so couple them.
    """

    def __init__(self, parameters: Iterable[Tensor], longest: float | None = None) -> None:
        self.parameters = [part for part in parameters if part.requires_grad]
        self.optimiser = torch.optim.Adam(self.parameters, betas=(0.9, 0.99), fused=True)
        self.longest = longest

    def __call__(self, loss: Tensor, rate: float) -> None:
        for part in self.parameters:
            part.grad = None
        loss.backward()
        if self.longest is not None:
            gradients = [part.grad for part in self.parameters if part.grad is not None]
            # A base that serves only some of the runs is a stack of its own.
            for runs in {len(part) for part in gradients}:
                _shorten([part for part in gradients if len(part) == runs], self.longest)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()


def _shorten(gradients: list[Tensor], longest: float) -> None:
    lengths = torch.cat([part.flatten(1) for part in gradients], 1).norm(dim=1)
    shrink = (longest / lengths).clamp(max=1)
    for part in gradients:
        part.mul_(shrink.view(-1, *[1] * (part.ndim - 1)))


def half_cosine(progress: float) -> float:
    """A share of the learning rate, which falls from 1 to 0 as ``progress`` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


def check_device(device: str | torch.device) -> None:
    """Refuse a device that torch lacks, or that lacks float64, as "mps" does."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(f"torch can't use device={device!r} here: {error}") from None


@contextmanager
def one_thread() -> Iterator[None]:
    """With tiny tensors, more threads only wait for each other.

    Blocks may overlap in several threads. Each restores the number that the first of them found.
    """
    with _LOCK:
        _THREADS_BEFORE.append(_THREADS_BEFORE[0] if _THREADS_BEFORE else torch.get_num_threads())
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _LOCK:
            torch.set_num_threads(_THREADS_BEFORE.pop())
