"""The ``dimensions`` study: a few factors in 100 columns, and in small images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from torch import Tensor

from orthobook import metrics, synthetic
from orthobook.datasets import scenes
from orthobook.geometry import ima_contrast, jacobian
from orthobook.studies.rivals import fastica, isomap_fastica
from orthobook.studies.study import Row, Study, each_seed, grid, split
from orthobook.studies.vae_training import train_vae
from orthobook.unmixer import OrthogonalUnmixer
from orthobook.unmixer.steps.clean import principal_components
from orthobook.unmixer.steps.survey import survey

Map = Callable[[Tensor], Tensor]

_DIM = 3
_SPRITES = ["disc", "wedge"]
_SCENES: dict[str, Callable[..., tuple[NDArray, NDArray]]] = {
    "heads": partial(scenes.lamp_on_heads, variety=1.5),
    "toy": scenes.turning_toy,
}
_JACOBIANS = 500  # rows


def _fit_and_score(settings: dict[str, Any], seed: int, device: str) -> Row:
    (mixing, x, z), cut, method = _mixed(settings, seed), settings["points"], settings["method"]
    if method == "raw":
        return _describe(mixing, x[cut:], z[cut:])
    if method == "beta_vae":
        model, _ = train_vae(x[:cut].clamp(0, 1), settings, seed, device)
        return {"mcc": metrics.mcc(model.encode(x[cut:].clamp(0, 1)), z[cut:])}
    if method == "chart_flows":
        return _estimator(mixing, x, z, settings, seed, device)
    dim, rng = z.shape[1], np.random.default_rng(seed)
    if method == "pca_fastica":
        reduced = PCA(dim, random_state=seed).fit(x[:cut].numpy()).transform(x.numpy())
        return {"mcc": metrics.mcc(fastica(reduced[:cut], seed).transform(reduced[cut:]), z[cut:])}
    # Isomap and the survey place only the rows that they are given, so they see the held-out ones.
    points = principal_components(x.numpy().copy(), rng, True).points
    if method == "isomap_fastica":
        return isomap_fastica(points, z[cut:].numpy(), seed)[1]
    return {"mcc": metrics.mcc(survey(points, dim).codes[dim - 1][cut:], z[cut:])}


def _mixed(settings: dict[str, Any], seed: int) -> tuple[Map | None, Tensor, Tensor]:
    """The true mixing, if autograd can follow it; then the observations and their factors."""
    size, name = settings["points"] + settings["held_out"], settings["data"]
    if name in _SCENES:
        x, z = map(torch.from_numpy, _SCENES[name](size, seed))
        return None, x, z
    mixing: Map
    if name in _SPRITES:
        mixing = partial(synthetic.blurred_sprite, shape=name)
        z = synthetic.sprite_factors(size, seed)
    else:
        mixing = synthetic.make_embedding(_DIM, settings["columns"], name, seed)
        z = synthetic.DependentLatents(_DIM, seed).sample(size, seed)
    x = torch.cat([mixing(part) for part in z.split(1000)])
    noise = torch.from_numpy(np.random.default_rng([seed, 4]).standard_normal(x.shape))
    return mixing, x + settings["noise"] * x.var(0).mean().sqrt() * noise, z


def _draw(settings: dict[str, Any], seed: int) -> tuple[Tensor, Tensor]:
    return _mixed(settings, seed)[1:]


sample = partial(split, _draw)


def _describe(mixing: Map | None, x: Tensor, z: Tensor) -> Row:
    if mixing is None:
        return {"mcc": metrics.mcc(x, z)}
    shares = PCA().fit(mixing(z).numpy()).explained_variance_ratio_
    return {
        "mcc": metrics.mcc(x, z),
        # How many principal components hold 99% of the variance, before the noise.
        "components": int((shares.cumsum() < 0.99).sum()) + 1,
        "true_ima": ima_contrast(jacobian(mixing, z[:_JACOBIANS])).mean().item(),
    }


def _estimator(
    mixing: Map | None, x: Tensor, z: Tensor, settings: dict[str, Any], seed: int, device: str
) -> Row:
    cut, options = settings["points"], {"steps": settings["steps"], "device": device}
    unmixer = OrthogonalUnmixer(z.shape[1], random_state=seed, progress=False, **options)
    chart = unmixer.fit(x[:cut]).chart_
    assert chart is not None
    row = {"mcc": metrics.mcc(unmixer.transform(x[cut:]), z[cut:])}
    row["loops_found"] = unmixer.kinds_.count("loop")
    if mixing is not None:
        few = slice(cut, cut + _JACOBIANS)
        seen_in_chart = chart.jacobian(x[few]) @ jacobian(mixing, z[few])
        row["chart_ima"] = ima_contrast(seen_in_chart).median().item()
    return row | {"residual": chart.residual(x[cut:]).median().item()}


job = partial(each_seed, _fit_and_score)

# The noise's standard deviation is a share of the data's own.
_SHARED: dict[str, Any] = dict(points=10_000, held_out=2_000, noise=0.02)
_SURFACES: dict[str, Any] = dict(data=["curves", "bent", "coupled"], columns=100, **_SHARED)
_IMAGES: dict[str, Any] = dict(data=_SPRITES, **_SHARED)
_DRAWN: dict[str, Any] = dict(data=list(_SCENES), points=1500, held_out=500)
_VAE: dict[str, Any] = dict(codes=10, width=64, steps=2000, rate=8e-3, anneal=10.0)
_SIMPLER = ("raw", "pca_fastica", "isomap_fastica", "survey")
_OURS: dict[str, Any] = dict(method="chart_flows", steps=OrthogonalUnmixer().steps)

STUDY = Study(
    name="dimensions",
    summary="A chart and the flows against PCA, Isomap and a β-VAE, with many more columns",
    cells=[
        *grid(method=_SIMPLER, **_SURFACES),
        *grid(**_OURS, **_SURFACES),
        *grid(method=_SIMPLER, **_IMAGES),
        *grid(method="beta_vae", beta=[1.0, 4.0], **_VAE, **_IMAGES),
        *grid(**_OURS, **_IMAGES),
        *grid(method=_SIMPLER, **_DRAWN),
        *grid(**_OURS, **_DRAWN),
    ],
    seeds=10,
    job=job,
    core_minutes=14,
    sample=sample,
    problem=("data", "columns", "noise", "points", "held_out"),
)
