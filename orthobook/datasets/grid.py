"""disentanglement_lib's ground-truth interface, for data with one image per mix of factors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from orthobook.arrays import Random, without_generator

Factors = NDArray[np.int64]
Observations = NDArray[np.float32]


class FactorGrid(ABC):
    """Images for every combination of some discrete factors, each numbered from 0.

    The same ``RandomState`` draws the same factors as in disentanglement_lib. Observations are
    float32 in [0, 1], shaped (N, height, width, channels). A grid is also a map-style data set for
    PyTorch's ``DataLoader``: item ``i`` is ``(observation, factors)``, in C order of the factors.
    """

    def __init__(self, names: Sequence[str], sizes: Sequence[int], shape: Sequence[int]) -> None:
        self.factor_names = list(names)
        self.factors_num_values = [int(size) for size in sizes]
        self.observation_shape = [int(length) for length in shape]

    @property
    def num_factors(self) -> int:
        """How many factors there are."""
        return len(self.factors_num_values)

    def sample_factors(self, num: int, random_state: Random) -> Factors:
        """Rows of independent, uniform factors, ``(num, num_factors)``.

        Parameters
        ----------
        num
            How many to draw.
        random_state
            A ``RandomState``, a ``Generator`` or a seed.
        """
        random = check_random_state(without_generator(random_state))
        columns = [random.randint(size, size=num) for size in self.factors_num_values]
        return np.stack(columns, axis=1).astype(np.int64)

    def sample_observations_from_factors(
        self, factors: ArrayLike, random_state: Random = None
    ) -> Observations:
        """The image for each row of factors.

        Parameters
        ----------
        factors
            ``(N, num_factors)`` whole numbers, each counted from 0.
        random_state
            Unused, since the factors determine the image.
        """
        return self.observe(self._checked(factors))

    def sample(self, num: int, random_state: Random) -> tuple[Factors, Observations]:
        """Rows of random factors, and their images.

        Parameters
        ----------
        num, random_state
            As for :meth:`sample_factors`.
        """
        factors = self.sample_factors(num, random_state)
        return factors, self.observe(factors)

    def sample_observations(self, num: int, random_state: Random) -> Observations:
        """Random images.

        Parameters
        ----------
        num, random_state
            As for :meth:`sample_factors`.
        """
        return self.sample(num, random_state)[1]

    def fix(self, **values: int) -> "FactorGrid":
        """The smaller grid that is left when some factors are held still.

        Parameters
        ----------
        values
            The value of each factor that is held, by its name.

        Examples
        --------
        >>> from orthobook.datasets import DSprites
        >>> hearts = DSprites.rendered().fix(shape=2, orientation=0)
        >>> hearts.factor_names, len(hearts)
        (['scale', 'x', 'y'], 6144)
        """
        return _Slice(self, values)

    def __len__(self) -> int:
        return prod(self.factors_num_values)

    def __getitem__(self, index: int) -> tuple[Observations, Factors]:
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no image {index} among {len(self)}")
        factors = np.array(np.unravel_index(index % len(self), self.factors_num_values), np.int64)
        return self.observe(factors[None])[0], factors

    def __repr__(self) -> str:
        sizes = dict(zip(self.factor_names, self.factors_num_values, strict=True))
        return f"<{type(self).__name__.lstrip('_')}: {self.observation_shape} images of {sizes}>"

    @abstractmethod
    def observe(self, factors: Factors) -> Observations:
        """The images for rows of factors that are known to be in range. Subclasses write this.

        :meta private:
        """

    def _checked(self, factors: ArrayLike) -> Factors:
        given = np.asarray(factors)
        if given.ndim != 2 or given.shape[1] != self.num_factors:
            raise ValueError(f"factors must have shape (N, {self.num_factors}), not {given.shape}")
        wrong = (given != np.floor(given)) | (given < 0) | (given >= self.factors_num_values)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"{self.factor_names[column]} must be a whole number from 0 to "
                f"{self.factors_num_values[column] - 1}, not {given[row, column]}"
            )
        return given.astype(np.int64)


class _Slice(FactorGrid):
    def __init__(self, whole: FactorGrid, values: Mapping[str, int]) -> None:
        names = whole.factor_names
        if not set(values) < set(names):
            raise ValueError(f"fix some, but not all, of {names}; got {list(values)}")
        self._whole = whole
        self._fixed = whole._checked([[values.get(name, 0) for name in names]])
        self._free = [i for i, name in enumerate(names) if name not in values]
        sizes = [whole.factors_num_values[i] for i in self._free]
        super().__init__([names[i] for i in self._free], sizes, whole.observation_shape)

    def observe(self, factors: Factors) -> Observations:
        complete = self._fixed.repeat(len(factors), axis=0)
        complete[:, self._free] = factors
        return self._whole.observe(complete)

    def __repr__(self) -> str:
        return f"<{', '.join(self.factor_names)} of {self._whole!r}>"
