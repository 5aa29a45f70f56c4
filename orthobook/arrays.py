"""How every part of the package takes a caller's numbers, and walks through a large table."""

from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator, RandomState
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Random = RandomState | Generator | int | None
_Rows = TypeVar("_Rows", NDArray, Tensor)

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 1024, 2**20


def as_float64(values: ArrayLike | Tensor) -> Tensor:
    """On the CPU. It may share the caller's memory, so never write to it."""
    refuse_masked(values)
    if not isinstance(values, Tensor):
        array = np.require(values, float, ["C", "W", "E"])
        # An axis of length 1 may still run backwards, which torch refuses.
        values = torch.from_numpy(array.ravel()).view(array.shape)
    return values.cpu().double()


def refuse_masked(values: object) -> None:
    """A conversion to an array or a tensor would drop the mask, and use what lies beneath it."""
    rows = values if isinstance(values, list | tuple) else [values]
    if any(isinstance(row, np.ma.MaskedArray) and np.ma.is_masked(row) for row in rows):
        raise ValueError("some values are masked, and so missing: drop or repair those rows")


def without_generator(random_state: Random) -> RandomState | int | None:
    """scikit-learn and disentanglement_lib take no Generator, so draw from its bits the old way."""
    if isinstance(random_state, Generator):
        return RandomState(random_state.bit_generator)
    return random_state


def in_slabs(rows: _Rows) -> list[_Rows]:
    """Views of a few rows each, so that no step needs a copy of the whole. There is always one."""
    size = min(_ROWS_AT_ONCE, 1 + _VALUES_AT_ONCE // max(rows.shape[1], 1))
    return [rows[start : start + size] for start in range(0, max(len(rows), 1), size)]
