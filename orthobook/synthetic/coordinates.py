"""A rotation, and the ways in which maps take their rows apart."""

import math

import torch
from torch import Tensor

from orthobook.synthetic.mixings import Mixing


class Rotation(Mixing):
    """Turns the first two coordinates; others pass through.

    Parameters
    ----------
    angle
        Anticlockwise, in radians.
    """

    def __init__(self, angle: float) -> None:
        self.angle = angle

    def __call__(self, z: Tensor) -> Tensor:
        first, second = first_pair(z)
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return with_first_pair(cos * first - sin * second, sin * first + cos * second, z)

    def inverse(self, x: Tensor) -> Tensor:
        return Rotation(-self.angle)(x)

    def log_det(self, z: Tensor) -> Tensor:
        return z.new_zeros(z.shape[:-1])


def first_pair(z: Tensor) -> tuple[Tensor, Tensor]:
    """The first two coordinates of each row."""
    if z.shape[-1] < 2:
        raise ValueError(f"this map needs at least 2 coordinates, not {z.shape[-1]}")
    return z[..., 0], z[..., 1]


def with_first_pair(first: Tensor, second: Tensor, rows: Tensor) -> Tensor:
    """A copy of ``rows`` with its first two coordinates replaced."""
    return torch.cat([first[..., None], second[..., None], rows[..., 2:]], -1)


def exactly(count: int, z: Tensor, name: str) -> tuple[Tensor, ...]:
    """The coordinates of each row, for a map that exists in one dimension only."""
    if z.shape[-1] != count:
        raise ValueError(f"{name} takes {count} coordinates, not {z.shape[-1]}")
    return z.unbind(-1)
