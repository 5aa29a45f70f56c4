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

# The graph's equivalence class, as _discover gives one.
_TRUE_CLASS = np.array([[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 0]], dtype=bool)
_TESTED_ROWS = (300, 1000, 3000, 10_000, 30_000)
_SHARED: dict[str, Any] = {
    **{"mixing": "qd", "strength": "strong", "dim": 4, "points": 10_000, "penalty": 1.0},
    **{"steps": OrthogonalUnmixer().steps, "alpha": 0.01, "push": 1.0, "pushed_rows": 300},
}


def _sample_factors(
    size: int, rng: np.random.Generator, effect: float, push: float = 0.0, reverse: bool = False
) -> Array:
    """Factors ``(size, 4)`` on the unit cube: linear Gaussian mechanisms, then a warp of each.

    ``effect`` is a cause's correlation with its child, and must be below √½. ``push`` shifts z₁
    by so many standard deviations. With ``reverse``, z₂ causes z₁.
    """
    noise = rng.standard_normal((4, size))
    child = effect * noise[0] + math.sqrt(1 - effect**2) * noise[1]
    first, second = (
        (child + push, noise[0]) if reverse else (noise[0] + push, child + effect * push)
    )
    fourth = effect * (second + noise[2]) + math.sqrt(1 - 2 * effect**2) * noise[3]
    return stats.norm.cdf(np.column_stack([first, second, noise[2], fourth]))


def _discover(table: Array, alpha: float) -> NDArray[np.bool_]:
    """The class that PC finds. Entry (i, j) is true if an edge joins i and j and may point to j."""
    # In a notebook without widgets, causal-learn's progress bar warns as it is imported.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from causallearn.search.ConstraintBased.PC import pc

    scores = stats.norm.ppf(stats.rankdata(table, axis=0) / (len(table) + 1))
    ends = pc(scores, alpha, "fisherz", show_progress=False).G.graph
    return ends == -1  # causal-learn marks the tail of an edge with −1, and its head with 1


def _wrong_pairs(found: NDArray[np.bool_]) -> int:
    """How many of the six pairs have an edge that is missing, extra or wrongly marked."""
    differs = found != _TRUE_CLASS
    return int(np.triu(differs | differs.T).sum())


def _cause_among(before: Array, after: Array, alpha: float) -> int:
    """Which of two columns causes the other, given that an intervention pushed one of them.

    The one that moved most was pushed. It is the cause if the other moved too.
    """
    test = stats.mannwhitneyu(before, after)
    pushed = int(np.abs(test.statistic - len(before) * len(after) / 2).argmax())
    return pushed if test.pvalue[1 - pushed] < alpha else 1 - pushed


def sample(settings: Settings, seed: int) -> tuple[Array, Array, Array]:
    """Training rows, held-out rows, and the factors of the held-out rows."""
    rng, effect = np.random.default_rng(seed), float(settings["effect"])
    seen, z = (
        _sample_factors(n, rng, effect) for n in (int(settings["points"]), max(_TESTED_ROWS))
    )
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
        _sample_factors(settings["pushed_rows"], rng, effect, settings["push"], reverse)
        for reverse in (False, True)
    ]
    row: dict[str, Value] = {"mcc": metrics.mcc(encode(z), z)}
    for name, view in [("raw", observe), ("codes", encode), ("true", lambda z: z)]:
        table = view(z)
        order = metrics.match(table, z).columns  # the labels serve only to mark the result
        for size in _TESTED_ROWS:
            row[f"wrong_{name}_{size}"] = _wrong_pairs(_discover(table[:size, order], alpha))
        ends = order[:2]
        causes = [_cause_among(table[:, ends], view(world)[:, ends], alpha) for world in worlds]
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
