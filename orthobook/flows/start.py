"""The Möbius start: the angle-keeping map that best packs the data into a box."""

import math

import torch
from torch import Tensor, nn

from orthobook.descent import Descent, half_cosine
from orthobook.flows.bases import Base
from orthobook.flows.metric import Stretch
from orthobook.flows.recipes import Recipe
from orthobook.flows.stacking import Randomness, identity
from orthobook.geometry import signed_qr

_BATCH, _JUDGED_ON = 256, 4096


def special_conformal(x: Tensor, bend: Tensor) -> tuple[Tensor, Tensor]:
    """Invert in the unit sphere, subtract ``bend`` ``(..., d, 1)``, invert again; and the log-det.

    These are the Möbius maps that fix the origin and the directions there. ``-bend`` undoes it.
    """
    squared = x.square().sum(-2, keepdim=True)
    divisor = 1 - 2 * bend.mT @ x + bend.square().sum(-2, keepdim=True) * squared
    divisor = divisor.clamp(min=torch.finfo(x.dtype).eps ** 2)
    return (x - bend * squared) / divisor, -x.shape[-2] * divisor.log().squeeze(-2)


class MobiusStart(nn.Module):
    """A special conformal map, a rotation, then a scale and a shift for each axis.

    None of these changes the contrast. It is the identity until :meth:`search` has run.
    """

    def __init__(self, dim: int, runs: int) -> None:
        super().__init__()
        self.bend = nn.Parameter(torch.zeros(runs, dim, 1, dtype=torch.float64), False)
        self.frame = nn.Buffer(torch.eye(dim, dtype=torch.float64).repeat(runs, 1, 1))
        self.shift = nn.Buffer(torch.zeros_like(self.bend))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The image of ``x``, and the log-determinant of the special conformal part."""
        y, log_det = special_conformal(x, self.bend / x.shape[1])
        return self.frame @ y + self.shift, log_det

    def bend_jacobian(self, x: Tensor) -> Tensor:
        """The Jacobian of the special conformal part."""
        bend = self.bend / x.shape[1]
        y, log_det = special_conformal(x, bend)
        # y = (x − b‖x‖²)/δ, so the quotient rule needs only ∇δ = 2‖b‖²x − 2b.
        slope = 2 * (bend.square().sum(1, keepdim=True) * x - bend)
        numerator = identity(x) - 2 * bend[:, :, None] * x[:, None] - y[:, :, None] * slope[:, None]
        return numerator * (log_det / x.shape[1]).exp()[:, None, None]

    def inverse(self, y: Tensor) -> Tensor:
        y = torch.linalg.solve_ex(self.frame, y - self.shift).result
        return special_conformal(y, -self.bend / y.shape[1])[0]

    def search(
        self, points: Tensor, recipe: Recipe, randomness: Randomness, base: Base, stretch: Stretch
    ) -> None:
        """Fit from several random rotations, and keep the one that ``base`` finds likeliest.

        Each rival also learns the ``stretch`` that comes before the start.
        """
        rivals = _Rivals(points.shape[1], recipe.restarts, stretch.metric, randomness).to(points)
        descend, batches = Descent(rivals.parameters()), randomness.batches(points, _BATCH)
        for step in range(recipe.start_steps):
            progress = step / recipe.start_steps
            rate = 0.001 + 0.04 * half_cosine(progress)
            descend(rivals(next(batches), base, progress).sum(), rate)
        with torch.no_grad():
            losses = [rivals(next(batches), base, 1) for _ in range(_JUDGED_ON // _BATCH)]
            totals = torch.stack(losses).sum(0).nan_to_num(math.inf)
            best = torch.arange(len(points)), totals.argmin(1)
            for ours, theirs in zip(stretch.parameters(), rivals.stretch.parameters(), strict=True):
                ours.copy_(theirs[best])
            self.bend.copy_(rivals.bend[best])
            self.frame.copy_(rivals.frame()[best])
            self.shift.copy_(rivals.shift[best])
            centre, scale = base.start_units(self(stretch(points))[0])
            self.frame.div_(scale)
            self.shift.copy_((self.shift - centre) / scale)
        self.bend.requires_grad_()


class _Rivals(nn.Module):
    """``restarts`` rival starts for each run."""

    def __init__(self, dim: int, restarts: int, metric: str, randomness: Randomness) -> None:
        super().__init__()
        self.stretch = Stretch(metric, randomness.runs, restarts, dim)
        self.rotation = nn.Buffer(signed_qr(randomness.normal(restarts, dim, dim))[0])
        self.turn = nn.Parameter(torch.zeros_like(self.rotation))
        self.bend, self.log_scale, self.shift = (
            nn.Parameter(torch.zeros_like(self.rotation[..., :1])) for _ in range(3)
        )

    def frame(self) -> Tensor:
        # The Cayley transform of a skew matrix is a rotation.
        skew = (self.turn - self.turn.mT) / 2
        eye = torch.eye(skew.shape[-1], dtype=skew.dtype, device=skew.device)
        turned = torch.linalg.solve_ex(eye + skew, (eye - skew) @ self.rotation).result
        return self.log_scale.exp() * turned

    def forward(self, x: Tensor, base: Base, progress: float) -> Tensor:
        """Each rival's negative log-likelihood, ``(runs, restarts)``."""
        y, log_det = special_conformal(self.stretch(x[:, None]), self.bend / x.shape[1])
        log_prob = base.start_score(self.frame() @ y + self.shift, progress)
        return -(log_prob + log_det.mean(-1) + self.log_scale.sum((-2, -1)))
