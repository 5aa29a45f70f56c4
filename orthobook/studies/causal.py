"""The ``causal`` study: the PC algorithm on observations, on codes and on the true factors.

It needs the extra ``orthobook[causal]``. The graph is z₁ → z₂ → z₄ ← z₃. With its first arrow
reversed the factors have the same law, and only an intervention tells the two worlds apart.
"""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from tqdm import TqdmWarning

from orthobook import metrics
from orthobook.arrays import Array
from orthobook.studies.study import Row, Settings, Study, Value, each_seed, grid
from orthobook.synthetic import make_mixing
from orthobook.unmixer import OrthogonalUnmixer

__all__ = ["cause_among", "discover", "sample_factors", "wrong_pairs"]


#: The graph's equivalence class, as :func:`discover` gives one.
TRUE_CLASS = np.array([[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]], dtype=bool)
TESTED_ROWS = (300, 1000, 3000, 10_000, 30_000)
_SHARED: dict[str, Any] = {
    **{"mixing": "qd", "strength": "strong", "dim": 4, "points": 10_000, "penalty": 1.0},
    **{"steps": OrthogonalUnmixer().steps, "alpha": 0.01, "push": 1.0, "pushed_rows": 300},
}


def sample_factors(
    size: int, rng: np.random.Generator, effect: float, push: float = 0.0, reverse: bool = False
) -> Array:
    """Factors ``(size, 4)`` on the unit cube: linear Gaussian mechanisms, then a warp of each.

    Parameters
    ----------
    size, rng
        How many rows to draw, and from which generator.
    effect
        The correlation of a cause with its child, before the warp. It must be below √½.
    push
        An intervention, which shifts z₁ by so many standard deviations.
    reverse
        Whether z₂ causes z₁.
    """
    noise = rng.standard_normal((4, size))
    child = effect * noise[0] + math.sqrt(1 - effect**2) * noise[1]
    first, second = (
        (child + push, noise[0]) if reverse else (noise[0] + push, child + effect * push)
    )
    fourth = effect * (second + noise[2]) + math.sqrt(1 - 2 * effect**2) * noise[3]
    return stats.norm.cdf(np.column_stack([first, second, noise[2], fourth]))


def discover(table: Array, alpha: float) -> NDArray[np.bool_]:
    """The class that PC finds. Entry (i, j) is true if an edge joins i and j and may point to j.

    Parameters
    ----------
    table
        Rows ``(N, d)``. Warps of its columns change nothing.
    alpha
        The level of the tests of partial correlation.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook.studies.causal import discover, sample_factors
    >>> z = sample_factors(3000, np.random.default_rng(0), effect=0.5)
    >>> np.argwhere(discover(z, alpha=0.01)).tolist()
    [[0, 1], [1, 0], [1, 3], [2, 3]]

    References
    ----------
    Zheng et al. (2024), *Causal-learn: causal discovery in Python*.
    """
    # In a notebook without widgets, causal-learn's progress bar warns as it is imported.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from causallearn.search.ConstraintBased.PC import pc

    scores = stats.norm.ppf(stats.rankdata(table, axis=0) / (len(table) + 1))
    ends = pc(scores, alpha, "fisherz", show_progress=False).G.graph
    return ends == -1  # causal-learn marks the tail of an edge with −1, and its head with 1


def wrong_pairs(found: NDArray[np.bool_]) -> int:
    """How many of the six pairs have an edge that is missing, extra or wrongly marked.

    Parameters
    ----------
    found
        What :func:`discover` gave for four columns in the factors' order.
    """
    differs = found != TRUE_CLASS
    return int(np.triu(differs | differs.T).sum())


def cause_among(before: Array, after: Array, alpha: float) -> int:
    """Which of two columns causes the other, given that an intervention pushed one of them.

    The one that moved most was pushed. It is the cause if the other moved too.

    Parameters
    ----------
    before, after
        Rows of the two columns, without the intervention and with it.
    alpha
        The level of the rank test.

    Examples
    --------
    >>> import numpy as np
    >>> from orthobook.studies.causal import cause_among
    >>> before, after = np.random.default_rng(0).random((2, 300, 2))
    >>> cause_among(before, after + [0.2, 0.6], alpha=0.01)
    1
    """
    test = stats.mannwhitneyu(before, after)
    pushed = int(np.abs(test.statistic - len(before) * len(after) / 2).argmax())
    return pushed if test.pvalue[1 - pushed] < alpha else 1 - pushed


def sample(settings: Settings, seed: int) -> tuple[Array, Array, Array]:
    """Training rows, held-out rows, and the factors of the held-out rows."""
    rng, effect = np.random.default_rng(seed), float(settings["effect"])
    seen, z = (sample_factors(n, rng, effect) for n in (int(settings["points"]), max(TESTED_ROWS)))
    return _observed(seen, settings, seed), _observed(z, settings, seed), z


def _observed(z: Array, settings: Settings, seed: int) -> Array:
    mixing = make_mixing(4, str(settings["mixing"]), str(settings["strength"]), seed)
    return mixing(torch.from_numpy(z)).numpy()


def _fit_and_score(settings: dict[str, Any], seed: int, device: str) -> Row:
    seen, _, z = sample(settings, seed)
    options = {name: settings[name] for name in ("penalty", "steps")}
    unmixer = OrthogonalUnmixer(4, random_state=seed, device=device, progress=False, **options)
    unmixer.fit(seen)

    def observe(z: Array) -> Array:
        return _observed(z, settings, seed)

    def encode(z: Array) -> Array:
        return unmixer.transform(observe(z))

    effect, alpha, rng = settings["effect"], settings["alpha"], np.random.default_rng([seed, 1])
    # One world for each direction of the first arrow; its place in the list is the cause's index.
    worlds = [
        sample_factors(settings["pushed_rows"], rng, effect, settings["push"], reverse)
        for reverse in (False, True)
    ]
    row: dict[str, Value] = {"mcc": metrics.mcc(encode(z), z)}
    for name, view in [("raw", observe), ("codes", encode), ("true", lambda z: z)]:
        table = view(z)
        order = metrics.match(table, z).columns  # the labels serve only to mark the result
        for size in TESTED_ROWS:
            row[f"wrong_{name}_{size}"] = wrong_pairs(discover(table[:size, order], alpha))
        ends = order[:2]
        causes = [cause_among(table[:, ends], view(world)[:, ends], alpha) for world in worlds]
        row[f"oriented_{name}"] = causes == [0, 1]
    return row


job = partial(each_seed, _fit_and_score)

STUDY = Study(
    name="causal",
    summary="The PC algorithm on observations, recovered factors and true factors",
    cells=grid(effect=[0.3, 0.5, 0.65], **_SHARED),
    seeds=10,
    job=job,
    core_minutes=4,
    sample=sample,
    problem=("effect", "mixing", "strength", "dim", "points"),
)
