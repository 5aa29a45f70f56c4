"""The book's named test problems: a law of the factors, and a mixing that hides them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from orthobook.synthetic.ellipsoidal import Ellipsoidal
from orthobook.synthetic.latents import DependentLatents, IndependentLatents
from orthobook.synthetic.leaky import LeakyNetwork
from orthobook.synthetic.mixings import Chain, Involute, Mixing, Mobius


def _bent(coordinates: Mixing, gap: float, dim: int, seed: int) -> Chain:
    """A coordinate system, then a Möbius map whose pole is ``gap`` from the data."""
    return Chain(coordinates, Mobius.beyond(coordinates, dim, gap, seed))


_MIXINGS: dict[tuple[str, str], Callable[[int, int], Chain]] = {
    ("mobius", "mild"): partial(_bent, Chain(), 0.8),
    ("mobius", "strong"): partial(_bent, Chain(), 0.25),
    ("qd", "mild"): partial(_bent, Involute(), 0.8),
    ("qd", "strong"): partial(_bent, Involute(), 0.25),
    ("qd", "tight"): partial(_bent, Involute(turn=2.6, slack=3.0, shrink=5.0), 0.25),
    ("ellipsoidal", "strong"): partial(_bent, Ellipsoidal(), 0.25),
    ("mlp", "strong"): lambda dim, seed: Chain(LeakyNetwork(dim, seed)),
}


@dataclass(frozen=True)
class Problem:
    """Observations x = mixing(z), for factors z drawn from ``latents``.

    Parameters
    ----------
    latents
        The law of the factors.
    mixing
        The map that hides them. For :meth:`sample`, a plain function of rows ``(N, dim)`` will do.
        :meth:`log_prob` needs a whole :class:`Mixing`.

    Examples
    --------
    >>> from orthobook.synthetic import IndependentLatents, Involute, Problem
    >>> problem = Problem(IndependentLatents(2), Involute())
    >>> x, z = problem.sample(100, seed=0)
    >>> problem.mixing.inverse(x).allclose(z)
    True
    """

    latents: IndependentLatents | DependentLatents
    mixing: Mixing

    def sample(self, size: int, seed: int) -> tuple[Tensor, Tensor]:
        """Observations and the factors behind them, each ``(size, dim)`` in float64."""
        z = self.latents.sample(size, seed)
        return self.mixing(z.clone()), z  # a caller's function may overwrite its rows

    def log_prob(self, x: Tensor) -> Tensor:
        """The true log-density of each observation; −∞ off the support."""
        if not _is_invertible(self.mixing):
            raise TypeError(
                "log_prob needs the mixing's inverse and log_det, which a plain function lacks: "
                "subclass synthetic.Mixing, or at known factors z take "
                "latents.log_prob(z) - geometry.jacobian(mixing, z).slogdet().logabsdet"
            )
        z = self.mixing.inverse(x)
        log_prob = self.latents.log_prob(z)
        # Off the support the mixing need not be defined at all.
        return log_prob.where(log_prob.isinf(), log_prob - self.mixing.log_det(z))


def _is_invertible(mixing: object) -> bool:
    if isinstance(mixing, Chain):
        return all(map(_is_invertible, mixing.maps))
    return hasattr(mixing, "inverse") and hasattr(mixing, "log_det")


def make_mixing(dim: int, mixing: str = "mobius", strength: str = "strong", seed: int = 0) -> Chain:
    """A random mixing of the unit cube.

    Parameters
    ----------
    dim
        The number of factors, and of observed coordinates.
    mixing
        "mobius" (Cartesian coordinates), "qd" (the involute) or "ellipsoidal", each followed by a
        Möbius map. These have orthogonal columns, and the last, which needs ``dim`` ≥ 3, is untied.
        Or "mlp", a network of three orthogonal layers and leaky ReLUs, whose columns are not
        orthogonal.
    strength
        "strong", or for "mobius" and "qd" also "mild", with the pole further off. For "qd" also
        "tight": an involute wound further.
    seed
        Chooses the Möbius map, or the network.

    Examples
    --------
    >>> from orthobook.geometry import ima_contrast, jacobian
    >>> from orthobook.synthetic import IndependentLatents, make_mixing
    >>> z = IndependentLatents(3).sample(100, seed=0)
    >>> for name in ("ellipsoidal", "mlp"):
    ...     print(name, bool(ima_contrast(jacobian(make_mixing(3, name), z)).max() < 1e-10))
    ellipsoidal True
    mlp False
    """
    if (mixing, strength) not in _MIXINGS:
        known = ", ".join(f"{s} {m}" for m, s in _MIXINGS)
        raise ValueError(f"no {strength!r} {mixing!r} mixing; choose from {known}")
    if dim < 2:
        raise ValueError(f"a mixing needs at least 2 dimensions, not {dim}")
    if mixing == "ellipsoidal" and dim < 3:
        raise ValueError("the ellipsoidal mixing needs 3 dimensions or more: in 2, all are tied")
    return _MIXINGS[mixing, strength](dim, seed)


def make_problem(
    dim: int,
    mixing: str = "mobius",
    strength: str = "strong",
    latents: str = "independent",
    seed: int = 0,
) -> Problem:
    """A law of the factors, and a mixing from :func:`make_mixing` that hides them.

    Parameters
    ----------
    dim, mixing, strength
        As for :func:`make_mixing`.
    latents
        "independent" or "dependent".
    seed
        Chooses the mixing and the law.

    Examples
    --------
    >>> from orthobook.synthetic import make_problem
    >>> x, z = make_problem(3, "ellipsoidal", latents="dependent").sample(1000, seed=0)
    >>> x.shape, z.shape
    (torch.Size([1000, 3]), torch.Size([1000, 3]))
    """
    if latents not in ("independent", "dependent"):
        raise ValueError(f"latents must be 'independent' or 'dependent', not {latents!r}")
    law = DependentLatents(dim, seed) if latents == "dependent" else IndependentLatents(dim)
    return Problem(law, make_mixing(dim, mixing, strength, seed))
