import functools

import numpy as np
import pytest

from orthobook import OrthogonalUnmixer


@pytest.fixture
def brief():
    """The whole method at a few steps, for tests of what surrounds the training."""
    return functools.partial(OrthogonalUnmixer, steps=2, random_state=0, progress=False)


@pytest.fixture(scope="session")
def log_volume():
    """Of a chart's surface at these coordinates, by finite differences."""

    def measured(chart, y):
        nudges = 1e-5 * np.eye(y.shape[1])
        moves = [chart.inverse_transform(y + v) - chart.inverse_transform(y - v) for v in nudges]
        tangents = np.stack(moves, 1) / 2e-5
        return np.linalg.slogdet(tangents @ tangents.swapaxes(1, 2)).logabsdet / 2

    return measured


@pytest.fixture
def rows():
    return np.random.default_rng(0).random((400, 3)) * [1, 2, 3]
