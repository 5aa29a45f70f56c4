"""Disentanglement scores that hold one factor still, and ask the codes which one it was.

These need a data set that can make the observation for any factors, and a function ``represent``
from a batch of observations to codes ``(N, k)``. The defaults are those of Locatello et al. (2019).
Both score 1/d by chance, and barely notice a rotation of the codes.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state
from torch import Tensor

from orthobook.arrays import Array, Random, without_generator
from orthobook.metrics.recovery import finite_array

Represent = Callable[[Any], ArrayLike | Tensor]


class GroundTruth(Protocol):
    """The part of disentanglement_lib's ground-truth interface that these scores use."""

    @property
    def num_factors(self) -> int: ...

    def sample_factors(self, num: int, random_state: RandomState) -> NDArray[Any]: ...

    def sample_observations_from_factors(self, factors: Any, random_state: RandomState) -> Any: ...


def beta_vae_score(
    data: GroundTruth,
    represent: Represent,
    random_state: Random = 0,
    *,
    batch_size: int = 64,
    num_train: int = 10_000,
    num_eval: int = 5000,
) -> float:
    """The BetaVAE score: the held-out accuracy of a linear classifier.

    It sees how much each code differs, on average, within ``batch_size`` pairs that share a factor.

    Parameters
    ----------
    data
        A data set of :mod:`orthobook.datasets`, or any with disentanglement_lib's interface.
    represent
        A function from a batch of observations to their codes ``(N, k)``.
    random_state
        A seed, ``RandomState`` or ``Generator``.
    batch_size
        The pairs of observations that make one point for the classifier.
    num_train, num_eval
        The points that it is fitted to, and tested on.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook.datasets import DSprites
    >>> from orthobook.metrics import beta_vae_score
    >>> data = DSprites.rendered(8).fix(shape=0, scale=5, orientation=0)
    >>> def centre(images):  # of the white pixels, which gives x and y away
    ...     return np.einsum("nij,kij->nk", images[..., 0], np.indices((8, 8)))
    ...
    >>> beta_vae_score(data, centre, batch_size=8, num_train=20, num_eval=20)
    1.0

    References
    ----------
    Higgins et al. (2017), *β-VAE: learning basic visual concepts with a constrained variational
    framework*.
    """
    _require_sizes(batch_size, num_train, num_eval)
    random = check_random_state(without_generator(random_state))
    shared, differences = [], []
    for _ in range(num_train + num_eval):
        factor = random.randint(data.num_factors)
        first, second = (data.sample_factors(batch_size, random) for _ in range(2))
        second[:, factor] = first[:, factor]
        gaps = _codes(data, represent, first, random) - _codes(data, represent, second, random)
        shared.append(factor)
        differences.append(np.abs(gaps).mean(axis=0))
    model = LogisticRegression().fit(differences[:num_train], shared[:num_train])
    return float(model.score(differences[num_train:], shared[num_train:]))


def factor_vae_score(
    data: GroundTruth,
    represent: Represent,
    random_state: Random = 0,
    *,
    batch_size: int = 64,
    num_train: int = 10_000,
    num_eval: int = 5000,
    num_variance_estimate: int = 10_000,
    threshold: float = 0.05,
) -> float:
    """The FactorVAE score: the held-out accuracy of a majority vote.

    In a batch that shares a factor, the code with the least relative variance votes for it.

    Parameters
    ----------
    data, represent, random_state
        As for :func:`beta_vae_score`.
    batch_size
        The observations that make one vote.
    num_train, num_eval
        The votes that assign a factor to each code, and those that test the assignment.
    num_variance_estimate
        The observations from which each code's overall variance is estimated.
    threshold
        Codes with a smaller standard deviation have no vote. If none is left, the score is 0.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook.datasets import DSprites
    >>> from orthobook.metrics import factor_vae_score
    >>> data = DSprites.rendered(8).fix(shape=0, scale=5, orientation=0)
    >>> def centre(images):  # of the white pixels, which gives x and y away
    ...     return np.einsum("nij,kij->nk", images[..., 0], np.indices((8, 8)))
    ...
    >>> sizes = dict(batch_size=8, num_train=20, num_eval=20, num_variance_estimate=100)
    >>> factor_vae_score(data, centre, **sizes)
    1.0

    References
    ----------
    Kim and Mnih (2018), *Disentangling by factorising*.
    """
    _require_sizes(batch_size, num_train, num_eval, num_variance_estimate)
    random = check_random_state(without_generator(random_state))
    factors = data.sample_factors(num_variance_estimate, random)
    chunks = np.array_split(factors, -(-len(factors) // 1000))
    variances = np.vstack([_codes(data, represent, c, random) for c in chunks]).var(axis=0, ddof=1)
    active = (np.sqrt(variances) >= threshold) & (variances > 0)
    if not active.any():
        return 0.0
    training, held_out = np.zeros((2, active.sum(), data.num_factors))
    for trial in range(num_train + num_eval):
        factor = random.randint(data.num_factors)
        factors = data.sample_factors(batch_size, random)
        factors[:, factor] = factors[0, factor]
        remaining = _codes(data, represent, factors, random).var(axis=0, ddof=1)
        votes = training if trial < num_train else held_out
        votes[np.argmin(remaining[active] / variances[active]), factor] += 1
    return float(held_out[np.arange(len(held_out)), training.argmax(axis=1)].sum() / num_eval)


def _codes(data: GroundTruth, represent: Represent, factors: NDArray, random: RandomState) -> Array:
    codes = represent(data.sample_observations_from_factors(factors, random))
    codes = finite_array(codes, "the output of represent", ndim=2)
    if len(codes) != len(factors):
        raise ValueError(f"represent gave {len(codes)} rows for {len(factors)} observations")
    return codes


def _require_sizes(*sizes: int) -> None:
    if min(sizes) < 2:
        raise ValueError(f"the batch size and the numbers of points must be at least 2: {sizes}")
