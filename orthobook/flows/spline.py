"""A neural spline flow (Durkan et al., 2019) from the plane onto a known domain.

It is built from nflows' coupling layers and works in float64. That lets training take Jacobians
by finite differences, in the same pass as the likelihood, where autograd would need two more.
"""

import math
from collections.abc import Callable

import torch
from nflows.transforms import CompositeTransform, PiecewiseRationalQuadraticCouplingTransform
from torch import Tensor, nn

from orthobook.descent import Descent, half_cosine
from orthobook.flows.bases import Annealed
from orthobook.geometry import ima_contrast

_TAIL = 2.0  # the splines are the identity beyond ±2
_NUDGE = 1e-6


class SoftDomain(Annealed):
    """A law on a region of [−1, 1]²: q(z) ∝ sigmoid(−signed_distance(z)/edge)·exp(tilt(z)).

    The tilt is zero, so the law is uniform up to its soft edge, unless ``learned``. Then it is a
    weighted sum of 7 × 7 Gaussian bumps. A sum over a grid normalises q, for edges of 0.02 to 0.1.
    """

    _annealed = "edge"

    def __init__(self, signed_distance: Callable[[Tensor], Tensor], learned: bool = False) -> None:
        super().__init__()
        self.signed_distance = signed_distance
        self.edge = 0.1
        # No node lies on a side of the square, where rounding would decide if it is inside.
        ticks = torch.linspace(-1.58, 1.58, 80, dtype=torch.float64)
        self._log_cell = 2 * math.log(ticks[1] - ticks[0])
        self.nodes = nn.Buffer(torch.cartesian_prod(ticks, ticks))
        self.node_distances = nn.Buffer(signed_distance(self.nodes))
        self.centres = nn.Buffer(torch.linspace(-1, 1, 7 * learned, dtype=torch.float64))
        self.node_bumps = nn.Buffer(self._bumps(self.nodes))
        self.weights = nn.Parameter(ticks.new_zeros(len(self.centres) ** 2))

    def log_prob(self, z: Tensor) -> Tensor:
        """The log-density of each row of ``(N, 2)``."""
        total = self._log_weight(self.node_distances, self.node_bumps).logsumexp(0) + self._log_cell
        return self._log_weight(self.signed_distance(z), self._bumps(z)) - total

    def _log_weight(self, distances: Tensor, bumps: Tensor) -> Tensor:
        return nn.functional.logsigmoid(-distances / self.edge) + bumps @ self.weights

    def _bumps(self, z: Tensor) -> Tensor:
        along = torch.exp(-4.5 * (z[..., None] - self.centres) ** 2)
        return (along[:, 0, :, None] * along[:, 1, None, :]).flatten(1)


class SplineFlow(nn.Module):
    """The unmixing h: a learned affine map, then spline couplings that begin as the identity.

    The affine map starts rigid. It gives ``data`` the mean and spread of the base's region, and
    turns them by the likeliest of 72 angles.
    """

    def __init__(self, data: Tensor, base: SoftDomain, layers: int, bins: int, hidden: int) -> None:
        super().__init__()
        self.base = base
        self.couplings = CompositeTransform(
            PiecewiseRationalQuadraticCouplingTransform(
                mask=[i % 2, 1 - i % 2],
                transform_net_create_fn=lambda *_: _Conditioner(hidden, bins),
                num_bins=bins,
                tails="linear",
                tail_bound=_TAIL,
            )
            for i in range(layers)
        )
        self.to(data.device, torch.float64)
        region = base.nodes[base.node_distances < 0]
        self.centre = nn.Buffer(data.mean(0))
        self.scale = nn.Buffer((region.var(0).sum() / data.var(0).sum()).sqrt())
        with torch.no_grad():
            angles = torch.arange(72).to(data) * math.pi / 36
            cos, sin = angles.cos(), angles.sin()
            turns = torch.stack([cos, sin, -sin, cos], -1).view(-1, 2, 2)
            y = (data[:1000] - self.centre) * self.scale
            fits = torch.stack([base.log_prob(y @ turn + region.mean(0)).mean() for turn in turns])
        self.linear = nn.Parameter(turns[fits.argmax()].clone())
        self.shift = nn.Parameter(region.mean(0))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The codes of the rows ``(N, 2)``, and log |det W| at each."""
        linear = self.scale * self.linear
        codes, log_det = self.couplings((x - self.centre) @ linear + self.shift)
        return codes, log_det + linear.slogdet().logabsdet

    def inverse(self, codes: Tensor) -> Tensor:
        """The observation that has each row of ``codes``."""
        y, _ = self.couplings.inverse(codes)
        return (y - self.shift) @ (self.scale * self.linear).inverse() + self.centre

    def log_prob(self, x: Tensor) -> Tensor:
        """The model's log-density of each row."""
        codes, log_det = self(x)
        return self.base.log_prob(codes) + log_det

    def jacobians(self, x: Tensor) -> Tensor:
        """W at each row, ``(N, 2, 2)``. (``geometry.jacobian`` can't: nflows fails under vmap.)"""
        # Rows don't interact, so the derivative of their sum holds the derivative of each.
        return torch.autograd.functional.jacobian(lambda x: self(x)[0].sum(0), x).transpose(0, 1)

    def measure(self, x: Tensor, probes: int) -> tuple[Tensor, Tensor]:
        """The log-density of every row, and the contrast at the first ``probes``, in one pass."""
        step = _NUDGE / self.scale
        nudged = x[:probes, None] + step * torch.eye(2).to(x)
        codes, log_det = self(torch.cat([x, nudged.flatten(0, 1)]))
        moves = codes[len(x) :].view(-1, 2, 2) - codes[: len(nudged), None]
        log_prob = self.base.log_prob(codes[: len(x)]) + log_det[: len(x)]
        # The columns of `moves` are the rows of W. In two dimensions, and only there, the columns
        # of W⁻¹ are those rows turned by 90°, so they have the same contrast.
        return log_prob, ima_contrast(moves)


def fit_spline(
    data: Tensor,
    signed_distance: Callable[[Tensor], Tensor],
    *,
    penalty: float,
    learned: bool = False,
    seed: int = 0,
    steps: int = 500,
    batch: int = 256,
    probes: int = 64,
    rate: float = 1e-2,
    edge: float = 0.02,
    layers: int = 4,
    bins: int = 6,
    hidden: int = 16,
) -> SplineFlow:
    """Train a spline flow to carry points of the plane onto a known domain.

    Adam minimises −log-likelihood + ``penalty``·contrast, from a rigid start. Raises
    ``FloatingPointError`` if the loss stops being finite.

    Parameters
    ----------
    data
        The observations, ``(N, 2)``.
    signed_distance
        The domain, within [−1, 1]²: how far each row lies outside it, negative inside.
    penalty
        The weight λ of the contrast.
    learned
        Whether the base learns a smooth density on the domain. Otherwise it is uniform.
    seed
        Decides the first weights and the batches.
    steps, batch, rate
        The number of steps, the rows in each, and the learning rate, which decays along a cosine.
        With no steps you get the start alone.
    probes
        The contrast is taken at this many rows of each batch.
    edge
        The width of the base's soft edge shrinks from 0.1 to this, which should be 0.02 or more.
    layers, bins, hidden
        The number of couplings, of pieces in a spline, and of hidden units in a coupling.

    Returns
    -------
    torch.nn.Module
        A flow in float64. ``flow(x)`` gives the codes and the log-determinant at each row. It
        also has ``inverse(codes)``, ``log_prob(x)`` and ``base.log_prob(codes)``.

    Examples
    --------
    >>> from orthobook.flows import fit_spline
    >>> from orthobook.synthetic import DOMAINS
    >>> square = DOMAINS["square"]
    >>> z = square.sample(1000, seed=0)
    >>> x = z @ z.new_tensor([[3, 4], [-4, 3]])
    >>> codes, _ = fit_spline(x, square.signed_distance, penalty=1, steps=0)(x)
    >>> square.distance_to_symmetry(codes, z) < 0.1
    True

    References
    ----------
    Durkan et al. (2019), *Neural spline flows*.
    """
    if data.ndim != 2 or data.shape[1] != 2 or len(data) < 2:
        raise ValueError(f"data must have shape (N, 2) with N ≥ 2, not {tuple(data.shape)}")
    try:
        data = data.double()
    except TypeError as error:
        raise ValueError(
            f"the spline flow works in float64, which the device {data.device} lacks; use the CPU"
        ) from error
    if not (data.isfinite().all() and data.var(0).all()):
        raise ValueError("data must be finite, and vary in both columns")
    if not rate >= 0:
        raise ValueError(f"rate must not be negative, not {rate!r}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        flow = SplineFlow(data, SoftDomain(signed_distance, learned), layers, bins, hidden)
        batches = torch.randint(len(data), (steps, batch))

    descend, widest = Descent(flow.parameters()), flow.base.edge
    for step, rows in enumerate(batches):
        progress = step / steps
        flow.base.edge = widest * (edge / widest) ** min(1, progress / 0.7)
        log_prob, contrast = flow.measure(data[rows], probes if penalty else 0)
        loss = (penalty * contrast.mean() if penalty else 0) - log_prob.mean()
        if not loss.isfinite():
            raise FloatingPointError(f"training diverged at step {step}")
        descend(loss, rate * half_cosine(progress))
    return flow.requires_grad_(False)


class _Conditioner(nn.Module):
    """One coordinate's say in the other's spline: bin widths, bin heights and slopes at the knots.

    Bounding them bounds the spline's slope. That keeps the discriminant in nflows' inverse well
    above zero, where rounding can't make it negative.
    """

    def __init__(self, hidden: int, bins: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(1, hidden), nn.Linear(hidden, 3 * bins - 1)
        nn.init.normal_(self.inner.weight, std=1.5)
        nn.init.zeros_(self.outer.weight)
        nn.init.zeros_(self.outer.bias)
        unit_slope = math.log(math.expm1(1 - 1e-3))  # nflows takes a softplus, and adds 0.001
        self.identity = nn.Buffer(torch.tensor([0.0] * 2 * bins + [unit_slope] * (bins - 1)))
        # nflows divides widths and heights by the root of this, which slows their learning.
        self.hidden_features = hidden

    def forward(self, inputs: Tensor, context: None = None) -> Tensor:
        return self.identity + 6 * torch.tanh(self.outer(self.inner(inputs).tanh()) / 6)
