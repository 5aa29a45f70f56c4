"""The ``real`` study: the estimator and four simpler methods, on data that we didn't design."""

import time
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import KDTree

from orthobook import metrics
from orthobook.arrays import Array
from orthobook.datasets import DSprites, load_measured, scenes
from orthobook.geometry import column_cosines
from orthobook.studies.marking import fit_and_mark
from orthobook.studies.rivals import COMPONENTS, fastica, isomap_fastica
from orthobook.studies.study import Row, Settings, Study, each_seed, grid, split
from orthobook.unmixer import OrthogonalUnmixer

_PATCHES = 200


def _draw(settings: Settings, seed: int) -> tuple[Array, Array]:
    name, size = str(settings["data"]), int(settings["points"]) + int(settings["held_out"])
    if name == "window":
        return scenes.moving_window(size, seed)
    if name == "dsprites":
        # All five factors vary. Shape is discrete and orientation a loop, so they are nuisance.
        factors, images = DSprites.rendered().sample(size, np.random.RandomState(seed))
        return images.reshape(size, -1).astype(float), factors[:, [1, 3, 4]].astype(float)
    x, z = load_measured(name)
    chosen = np.random.default_rng(seed).permutation(len(x))[:size]
    return x[chosen], z[chosen]


sample = partial(split, _draw)


def _fit_and_score(settings: dict[str, Any], seed: int, device: str) -> Row:
    (x, z), cut, method = _draw(settings, seed), settings["points"], settings["method"]
    if method.startswith("ours"):
        options = {name: settings[name] for name in ("metric", "penalty", "steps")}
        return fit_and_mark(x[:cut], x[cut:], z[cut:], seed, device, **options)
    if settings["metric"] != "euclidean":  # the others are told of the units too
        x = x / x[:cut].std(0)
    if method == "raw":
        return {"mcc": metrics.mcc(x[cut:], z[cut:]), **lean(x, z), "seconds": 0.0}

    start, dim = time.process_time(), z.shape[1]
    count = min(COMPONENTS, x.shape[1]) if method == "isomap_fastica" else dim
    reduced = PCA(count, random_state=seed).fit(x[:cut]).transform(x)
    if method == "isomap_fastica":
        row = isomap_fastica(reduced, z[cut:], seed)[1]
    else:
        codes = reduced if method == "pca" else fastica(reduced[:cut], seed).transform(reduced)
        row = {"mcc": metrics.mcc(codes[cut:], z[cut:])}
    return row | {"seconds": time.process_time() - start}


def lean(x: Array, z: Array) -> dict[str, float]:
    """The mean and the largest |cosine| of true columns at the median row, by local linear fits."""
    z = z / z.std(0)
    # SciPy's tree can recurse without end on tied values, in a worker that flushes denormals.
    patches = KDTree(z).query(z[:_PATCHES], max(10 * z.shape[1], len(z) // 30))[1]
    slopes = [np.linalg.pinv(z[near] - z[near].mean(0)) @ x[near] for near in patches]
    cosines = column_cosines(torch.from_numpy(np.stack(slopes)).mT).abs().numpy()
    first, second = np.triu_indices(z.shape[1], 1)
    pairs = cosines[:, first, second]
    return {"lean": float(np.median(pairs.mean(1))), "worst_lean": float(np.median(pairs.max(1)))}


_DATA: list[dict[str, Any]] = [
    dict(data="faces", points=548, held_out=150, metric="euclidean"),
    dict(data="lights", points=6000, held_out=1344, metric="euclidean"),
    dict(data="inks", points=620, held_out=175, metric="full"),
    dict(data="light tunnel", points=4000, held_out=2000, metric="diagonal"),
    dict(data="dsprites", points=6000, held_out=1500, metric="euclidean"),
    dict(data="window", points=3000, held_out=1500, metric="euclidean"),
]
_STEPS = OrthogonalUnmixer().steps

job = partial(each_seed, _fit_and_score)

STUDY = Study(
    name="real",
    summary="The estimator against PCA, FastICA and Isomap, on measured tables and on images",
    cells=[
        cell
        for data in _DATA
        for cell in [
            *grid(**data, method=["raw", "pca", "fastica", "isomap_fastica"]),
            *grid(**data, method="ours_no_penalty", penalty=0.0, steps=_STEPS),
            *grid(**data, method="ours", penalty=1.0, steps=_STEPS),
        ]
    ],
    seeds=10,
    job=job,
    core_minutes=12,
    sample=sample,
    problem=("data", "points", "held_out"),
)
