"""A map of the cube onto itself. Undone before a Möbius mixing, it gives a rival to that."""

import torch
from torch import Tensor

from orthobook.synthetic.coordinates import first_pair, with_first_pair
from orthobook.synthetic.mixings import Mixing
from orthobook.synthetic.roots import solve_increasing


class Twist(Mixing):
    """A smooth map of the closed cube onto itself, face to face, with orthogonal Jacobian *rows*.

    With S(t) = t²/2 − t³/3 − 1/12 and a = ``strength``, the first pair (x, y) goes to
    (σ(logit x + a·S(y)), σ(logit y − a·S(x))); other coordinates pass through. So it is
    the inverse that has orthogonal columns.

    Parameters
    ----------
    strength
        How far it turns the middle of the square, and which way. 0 is the identity.

    Examples
    --------
    >>> import torch
    >>> from orthobook.synthetic import Twist
    >>> Twist()(torch.tensor([0.5, 0.0]))  # a point of the bottom side slides along it
    tensor([0.2086, 0.0000])
    """

    def __init__(self, strength: float = 16.0) -> None:
        self.strength = strength

    def __call__(self, z: Tensor) -> Tensor:
        x, y = first_pair(z)
        return with_first_pair(_add_to_logit(x, self._push(y)), _add_to_logit(y, -self._push(x)), z)

    def inverse(self, x: Tensor) -> Tensor:
        first, second = first_pair(x)

        def first_given(y: Tensor) -> Tensor:
            return _add_to_logit(first, -self._push(y))

        y = solve_increasing(lambda y: _add_to_logit(y, -self._push(first_given(y))), second, 0, 1)
        return with_first_pair(first_given(y), y, x)

    def log_det(self, z: Tensor) -> Tensor:
        x, y = first_pair(z)
        coupling = self.strength * x * (1 - x) * y * (1 - y)
        slopes = _log_slope(x, self._push(y)) + _log_slope(y, -self._push(x))
        return slopes + coupling.square().log1p()

    def _push(self, t: Tensor) -> Tensor:
        return self.strength * (t**2 / 2 - t**3 / 3 - 1 / 12)


def _add_to_logit(t: Tensor, amount: Tensor) -> Tensor:
    """σ(logit t + amount), in a form that stays smooth at t = 0 and t = 1."""
    return t / (t + (1 - t) * torch.exp(-amount))


def _log_slope(t: Tensor, amount: Tensor) -> Tensor:
    """The log of the derivative of :func:`_add_to_logit` in t."""
    return -amount - 2 * torch.log(t + (1 - t) * torch.exp(-amount))
