"""Invertible maps from factors to observations, with orthogonal Jacobian columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from orthobook.geometry import signed_qr


class Mixing(ABC):
    """An invertible map of rows ``(..., d)``. It follows its input's dtype and device.

    To make your own, write its three methods.

    Examples
    --------
    >>> import math
    >>> import torch
    >>> from orthobook.synthetic import Chain, Mixing
    >>> class Double(Mixing):
    ...     def __call__(self, z): return 2 * z
    ...     def inverse(self, x): return x / 2
    ...     def log_det(self, z): return torch.full_like(z, math.log(2)).sum(-1)
    ...
    >>> Chain(Double(), Double()).inverse(torch.tensor([4.0, 8.0]))
    tensor([1., 2.])
    """

    @abstractmethod
    def __call__(self, z: Tensor) -> Tensor:
        """The image of each row."""

    @abstractmethod
    def inverse(self, x: Tensor) -> Tensor:
        """The row that is mapped to each row of ``x``."""

    @abstractmethod
    def log_det(self, z: Tensor) -> Tensor:
        """log |det J| at each row of ``z``."""


class Chain(Mixing):
    """Several maps, applied from the first to the last.

    Parameters
    ----------
    *maps
        The mixings. With none, this is the identity.
    """

    def __init__(self, *maps: Mixing) -> None:
        self.maps = maps

    def __call__(self, z: Tensor) -> Tensor:
        for step in self.maps:
            z = step(z)
        return z

    def inverse(self, x: Tensor) -> Tensor:
        for step in reversed(self.maps):
            x = step.inverse(x)
        return x

    def log_det(self, z: Tensor) -> Tensor:
        total = z.new_zeros(z.shape[:-1])
        for step in self.maps:
            total, z = total + step.log_det(z), step(z)
        return total


class Mobius(Mixing):
    """y ↦ A(y − a)/‖y − a‖²: an inversion, and then a turn. It keeps angles.

    Parameters
    ----------
    pole
        The point a, ``(d,)``, which is sent to infinity.
    rotation
        The orthogonal matrix A, ``(d, d)``.
    """

    def __init__(self, pole: Tensor, rotation: Tensor) -> None:
        self.pole = pole
        self.rotation = rotation

    @classmethod
    def beyond(
        cls, coordinates: Callable[[Tensor], Tensor], dim: int, gap: float, seed: int
    ) -> "Mobius":
        """A random map whose pole lies beyond the image of the unit cube.

        Parameters
        ----------
        coordinates
            The map that the cube goes through first.
        dim
            The cube's dimension.
        gap
            The pole lies ``gap``·√dim beyond the image. A smaller gap bends the image more.
        seed
            Chooses the pole's direction and the rotation.
        """
        if gap <= 0:
            raise ValueError(f"gap must be positive, or the pole may touch the data; got {gap}")
        rng = np.random.default_rng([seed, dim, 2])
        direction = torch.from_numpy(rng.standard_normal(dim))
        direction /= direction.norm()
        rotation, _ = signed_qr(torch.from_numpy(rng.standard_normal((dim, dim))))
        cube = torch.from_numpy(rng.random((4096, dim)))
        centre = coordinates(cube).mean(0)
        reach = _maximum_on_cube(lambda z: (coordinates(z) - centre) @ direction, cube)
        return cls(centre + (reach + gap * math.sqrt(dim)) * direction, rotation)

    def __call__(self, z: Tensor) -> Tensor:
        return _invert_in_sphere(z - self.pole.to(z)) @ self.rotation.to(z).T

    def inverse(self, x: Tensor) -> Tensor:
        return _invert_in_sphere(x @ self.rotation.to(x)) + self.pole.to(x)

    def log_det(self, z: Tensor) -> Tensor:
        return -z.shape[-1] * (z - self.pole.to(z)).square().sum(-1).log()


class Involute(Mixing):
    """A string unwinding from a circle, on each pair of coordinates; an odd one passes through.

    With s = ``turn``·z₁ and ℓ = 0.5 + s + ``slack``·z₂, the pair goes to
    (cos s + ℓ sin s, sin s − ℓ cos s)/``shrink``. Its columns are orthogonal, and no element-wise
    warp makes them equally long.

    Parameters
    ----------
    turn
        The angle that unwinds, in radians. The inverse holds on the unit cube below 2π.
    slack
        The length that the second factor adds to the string.
    shrink
        What the result is divided by.
    """

    def __init__(self, turn: float = 1.2, slack: float = 1.5, shrink: float = 2.0) -> None:
        self.turn, self.slack, self.shrink = turn, slack, shrink

    def __call__(self, z: Tensor) -> Tensor:
        angle, length = self._string(z)
        cos, sin = angle.cos(), angle.sin()
        return _join_pairs(
            (cos + length * sin) / self.shrink, (sin - length * cos) / self.shrink, z
        )

    def inverse(self, x: Tensor) -> Tensor:
        first, second = _split_pairs(x * self.shrink)
        length = (first**2 + second**2 - 1).sqrt()
        angle = torch.atan2(second, first) + length.atan()
        # atan2 cuts the circle at ±π; move the cut opposite to the middle of the arc.
        cut = self.turn / 2 - math.pi
        angle = (angle - cut) % (2 * math.pi) + cut
        return _join_pairs(angle / self.turn, (length - 0.5 - angle) / self.slack, x)

    def log_det(self, z: Tensor) -> Tensor:
        _, length = self._string(z)
        return (self.turn * self.slack * length / self.shrink**2).log().sum(-1)

    def _string(self, z: Tensor) -> tuple[Tensor, Tensor]:
        first, second = _split_pairs(z)
        angle = self.turn * first
        return angle, 0.5 + angle + self.slack * second


def _invert_in_sphere(y: Tensor) -> Tensor:
    return y / y.square().sum(-1, keepdim=True)


def _split_pairs(z: Tensor) -> tuple[Tensor, Tensor]:
    paired = z.shape[-1] // 2 * 2
    return z[..., 0:paired:2], z[..., 1:paired:2]


def _join_pairs(first: Tensor, second: Tensor, original: Tensor) -> Tensor:
    pairs = torch.stack([first, second], -1).flatten(-2)
    return torch.cat([pairs, original[..., pairs.shape[-1] :]], -1)


def _maximum_on_cube(height: Callable[[Tensor], Tensor], sample: Tensor) -> Tensor:
    """Coordinate ascent from the sample's best point: a sample alone misses the corners."""
    best = sample[height(sample).argmax()]
    ticks = torch.linspace(0, 1, 257, dtype=sample.dtype)
    for axis in 4 * list(range(len(best))):
        line = best.repeat(len(ticks), 1)
        line[:, axis] = ticks
        best = line[height(line).argmax()]
    return height(best[None])[0]
