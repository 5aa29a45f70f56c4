"""The ``loops`` study: factors that go all the way round, beside three older ways to an angle."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.manifold import SpectralEmbedding

from orthobook import metrics, synthetic
from orthobook.arrays import Array
from orthobook.datasets import DSprites, load_measured, scenes
from orthobook.neighbours import isomap, nearest
from orthobook.studies.marking import fit_and_mark
from orthobook.studies.study import Row, Settings, Study, each_seed, grid

_TURN = 2 * np.pi
_STRETCH = 300  # rows of the compass: one minute
_NEIGHBOURS, _COMPONENTS = 12, 64  # for the rivals


def _revolved(angle: Array, profile: Array) -> Array:
    """Spin points of the plane, given as complex numbers, about its imaginary axis."""
    radius = profile.real
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), profile.imag])


#: How many of each table's factors are loops, how many there are in all, and their mixing.
_DRAWN: dict[str, tuple[int, int, Callable[..., Array]]] = {
    "dimming": (1, 2, lambda a, s: scenes.turning_photograph(a) * (1 - 0.4 * s[:, None])),
    "zooming": (1, 2, lambda a, s: scenes.turning_photograph(a, 1.5**s)),
    "doughnut": (2, 2, lambda a, b: _revolved(a, 2.5 + np.exp(1j * b))),
    "flat torus": (2, 2, lambda a, b: np.column_stack([*np.cos([a, b]), *np.sin([a, b])])),
    "pipe": (1, 3, lambda a, s, t: _revolved(a, 1 + s + 2j * t)),
    "bowl": (1, 3, lambda a, s, t: _revolved(a, (2 + s) * np.exp(1j * (0.2 - 1.2 * t)))),
    "horn": (1, 3, lambda a, s, t: _revolved(a, (1 + s + 1j * (1 + t)) ** 2 / 2j)),
}


def _draw(settings: Settings, seed: int) -> tuple[Array, Array]:
    """The rows and their factors, loops first. The first ``points`` are for training."""
    name, cut = settings["data"], int(settings["points"])
    size, rng = cut + int(settings["held_out"]), np.random.default_rng(seed)
    if name == "compass":
        # Rows near in time are nearly copies, so whole stretches are held out.
        x, z = load_measured("compass")
        order = np.arange(size).reshape(-1, _STRETCH)[rng.permutation(size // _STRETCH)].ravel()
        return x[order], z[order]
    if name == "72 frames":
        z = _TURN * (np.r_[np.arange(cut) / cut, rng.random(size - cut)] + rng.random())
        return scenes.turning_photograph(z), z[:, None]
    if name == "ellipses":
        sprites = DSprites.rendered(32)
        labels = sprites.sample_factors(size, np.random.RandomState(seed))
        labels[:, 0] = 1
        x = sprites.sample_observations_from_factors(labels).reshape(size, -1).astype(float)
        # Its 40 orientations span one turn, ends included, and an ellipse repeats after half.
        return x, labels[:, [2, 1, 3, 4]] * [2 * _TURN / 39, 1, 1, 1]
    loops, dim, mixing = _DRAWN[str(name)]
    dependent = settings["latents"] == "dependent"
    law = synthetic.DependentLatents(dim, seed) if dependent else synthetic.IndependentLatents(dim)
    z = law.sample(size, seed).numpy() * np.where(np.arange(dim) < loops, _TURN, 1)
    x = mixing(*z.T)
    if name == "pipe":  # a Möbius map, whose pole lies three radii from the middle
        pole = rng.standard_normal(3)
        pole = [0, 0, 1] + 6 * pole / np.linalg.norm(pole)
        x = synthetic.Mobius(torch.tensor(pole), torch.eye(3))(torch.tensor(x)).numpy()
    return x, z


def _fit_and_score(settings: dict[str, Any], seed: int, device: str) -> Row:
    (x, z), cut, method = _draw(settings, seed), settings["points"], settings["method"]
    loops = _DRAWN.get(settings["data"], (1,))[0]
    if method.startswith("ours"):
        options: dict[str, Any] = {
            "ours_told": {"loops": loops},
            "ours_untold": {"n_components": None},
        }
        return fit_and_mark(
            x[:cut], x[cut:], z[cut:], seed, device, loops, **options.get(method, {})
        )
    # A rival at its best: it sees the held-out rows, and is told how many loops there are.
    points = PCA(min(_COMPONENTS, x.shape[1]), random_state=seed).fit_transform(x)
    y = _RIVALS[method](points, z.shape[1] + loops)[cut:]
    angles = np.arctan2(y[:, : 2 * loops : 2], y[:, 1 : 2 * loops : 2])
    found = metrics.match(np.hstack([angles, y[:, 2 * loops :]]), z[cut:], loops=range(loops))
    return {"mcc": abs(found.correlations).mean(), "worst": abs(found.correlations).min()}


#: Each gives so many coordinates. The first two make an angle, and for a torus the next two.
_RIVALS: dict[str, Callable[[Array, int], Array]] = {
    # A doughnut has only three columns, so its first serves again.
    "pca": lambda points, count: points.take(range(count), axis=1, mode="wrap"),
    "spectral": lambda points, count: SpectralEmbedding(
        count, n_neighbors=_NEIGHBOURS, random_state=0
    ).fit_transform(points),
    "isomap": lambda points, count: isomap(points, nearest(points, _NEIGHBOURS), count),
}
_METHODS: list[Any] = [*_RIVALS, "ours"]

STUDY = Study(
    name="loops",
    summary="The estimator on angles, against PCA, Isomap and a spectral embedding",
    cells=[
        *grid(
            data=list(_DRAWN),
            latents=["independent", "dependent"],
            points=3000,
            held_out=1000,
            method=_METHODS,
        ),
        *grid(data="72 frames", points=72, held_out=200, method=_METHODS),
        *grid(data="compass", points=7500, held_out=3000, method=[*_METHODS, "ours_untold"]),
        *grid(data="ellipses", points=6000, held_out=1500, method=[*_METHODS, "ours_told"]),
    ],
    seeds=10,
    job=partial(each_seed, _fit_and_score),
    core_minutes=17,
)
