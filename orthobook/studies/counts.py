"""The ``counts`` study: how many factors the survey finds, beside two older estimates."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from scipy import stats
from sklearn.datasets import make_swiss_roll

from orthobook import synthetic
from orthobook.arrays import Array
from orthobook.datasets import DSprites, scenes
from orthobook.neighbours import lengths, nearest
from orthobook.studies import real
from orthobook.studies.study import Row, Study, each_seed, grid
from orthobook.unmixer.reading import read_table
from orthobook.unmixer.steps.clean import clean, principal_components
from orthobook.unmixer.steps.survey import survey

Draw = Callable[[int, int], Array]

_NEIGHBOURS = 20  # for Levina and Bickel's estimate


@lru_cache(maxsize=8)
def _points(name: str, size: int, seed: int) -> Array:
    """Every method sees the same cleaned rows, as the estimator prepares those in one unit."""
    table, rng = read_table(TABLES[name][1](size, seed)), np.random.default_rng(seed)
    cleaned = clean(table, rng)
    return principal_components(table.rows[cleaned.chosen[: cleaned.different]], rng, True).points


def _count(settings: dict[str, Any], seed: int, device: str) -> Row:
    true, points = TABLES[settings["data"]][0], _points(settings["data"], settings["points"], seed)
    if settings["method"] == "survey":
        found = survey(points)
        count = found.count
        return {
            "true": true,
            "found": count.factors,
            "clear": count.clear,
            "loop": bool(found.loops),
        }
    return {"true": true, "found": _RIVALS[settings["method"]](points)}


def levina_bickel(points: Array) -> int:
    """The dimension at which distances to neighbours are likeliest, pooled over all the points."""
    distances = lengths(points, nearest(points, _NEIGHBOURS))
    return round(1 / np.log(distances[:, -1:] / distances[:, :-1]).mean())


def pca_elbow(points: Array) -> int:
    """Where the variance falls by the largest ratio, once 1% of the first is added."""
    variances = np.r_[points.var(0), 0][:17] + 0.01 * points[:, 0].var()
    return int(np.argmax(variances[:-1] / variances[1:])) + 1


_RIVALS = {"levina_bickel": levina_bickel, "pca_elbow": pca_elbow}


def _noisy(draw: Draw, noise: float, columns: int = 0) -> Draw:
    """Noise as a share of the data's spread, after a turn into any more ``columns``."""

    def noisy(size: int, seed: int) -> Array:
        x, rng = draw(size, seed), np.random.default_rng([seed, 5])
        if columns:
            x = x @ stats.ortho_group.rvs(columns, random_state=rng)[: x.shape[1]]
        return x + noise * np.sqrt(x.var(0).mean()) * rng.standard_normal(x.shape)

    return noisy


def _mixed(dim: int, latents: str, size: int, seed: int) -> Array:
    return synthetic.make_problem(dim, "qd", "strong", latents, seed).sample(size, seed)[0].numpy()


def _wound(dim: int, kind: str, size: int, seed: int) -> Array:
    z = synthetic.DependentLatents(dim, seed).sample(size, seed)
    return synthetic.make_embedding(dim, 100, kind, seed)(z).numpy()


def _blurred(shape: str, size: int, seed: int) -> Array:
    parts = synthetic.sprite_factors(size, seed).split(1000)
    return torch.cat([synthetic.blurred_sprite(part, shape=shape) for part in parts]).numpy()


def _hard(size: int, seed: int, **options: Any) -> Array:
    return synthetic.hard_sample(size, seed, **options)[0].numpy()


def _helix(size: int, seed: int) -> Array:
    turn = 4 * np.pi * np.random.default_rng(seed).random(size)
    return np.column_stack([np.cos(turn), np.sin(turn), turn / 6])


def _spectra(dim: int, size: int, seed: int) -> Array:
    """Light through a mixture of dyes, each of which absorbs a band of 60 wavelengths."""
    bands = np.exp(-50 * (np.linspace(0, 1, 60) - np.linspace(0, 1, dim + 2)[1:-1, None]) ** 2)
    return np.exp(-2 * np.random.default_rng(seed).random((size, dim)) @ bands)


def _sprites(varying: list[int], size: int, seed: int) -> Array:
    """dSprites, with the other factors at their first values."""
    sprites = DSprites.rendered()
    factors = sprites.sample_factors(size, np.random.RandomState(seed))
    factors = factors * np.isin(np.arange(5), varying)
    return sprites.sample_observations_from_factors(factors).reshape(size, -1).astype(float)


def _real(name: str, size: int, seed: int) -> Array:
    return real.sample({"data": name, "points": size, "held_out": 0}, seed)[0]


#: Each table's true count, and how to draw it. In these the factors are all that varies.
_CLEAN: dict[str, tuple[int, Draw]] = {
    "helix": (1, _helix),
    "one dye, noisy": (1, _noisy(partial(_spectra, 1), 0.1)),
    "roll": (2, lambda size, seed: make_swiss_roll(size, random_state=seed)[0]),
    "square, dependent": (2, partial(_mixed, 2, "dependent")),
    "wound sheet, dependent": (2, _noisy(partial(_wound, 2, "bent"), 0.02)),
    "toy, weak dimming": (2, lambda size, seed: scenes.turning_toy(size, seed)[0]),
    "sprites, x and y": (2, partial(_sprites, [3, 4])),
    "lights": (2, partial(_real, "lights")),
    "cube, dependent": (3, partial(_mixed, 3, "dependent")),
    "cube, skewed": (3, partial(_hard, marginal="skewed", arc=180)),
    "cube, one weak": (3, partial(_hard, ranges=5)),
    "cube, noisy": (3, _noisy(partial(_mixed, 3, "independent"), 0.1, 20)),
    "wound cube, dependent": (3, _noisy(partial(_wound, 3, "bent"), 0.02)),
    "disc, dependent": (3, _noisy(partial(_blurred, "disc"), 0.02)),
    "wedge, dependent": (3, _noisy(partial(_blurred, "wedge"), 0.02)),
    "sprites, size, x and y": (3, partial(_sprites, [1, 3, 4])),
    "window": (3, partial(_real, "window")),
    "inks": (3, partial(_real, "inks")),
    "faces": (3, partial(_real, "faces")),
    "four dyes, noisy": (4, _noisy(partial(_spectra, 4), 0.05)),
    "four, dependent": (4, _noisy(partial(_mixed, 4, "dependent"), 0.02, 20)),
    "five": (5, _noisy(partial(_mixed, 5, "independent"), 0.02, 20)),
    "six": (6, _noisy(partial(_mixed, 6, "independent"), 0.02, 20)),
    "six, square, dependent": (6, partial(_mixed, 6, "dependent")),
    "nine, square, dependent": (9, partial(_mixed, 9, "dependent")),
    "twelve, dependent": (12, _noisy(partial(_mixed, 12, "dependent"), 0.02, 30)),
}
#: In these something else varies too, so no count is simply right.
_NUISANCE: dict[str, tuple[int, Draw]] = {
    "heads": (2, lambda size, seed: scenes.lamp_on_heads(size, seed, 1.5)[0]),
    "dsprites": (3, partial(_real, "dsprites")),
}
TABLES = _CLEAN | _NUISANCE
_METHODS: dict[str, Any] = dict(method=["survey", *_RIVALS], points=4000)

job = partial(each_seed, _count)

STUDY = Study(
    name="counts",
    summary="The survey's count of the factors, against Levina and Bickel's and PCA's elbow",
    cells=[
        *grid(data=list(_CLEAN), nuisance=False, **_METHODS),
        *grid(data=list(_NUISANCE), nuisance=True, **_METHODS),
    ],
    seeds=5,
    job=job,
    core_minutes=4,
)
