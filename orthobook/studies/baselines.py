"""The ``baselines`` study: β-VAE and β-TCVAE against the orthogonal flow, on the same data."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from orthobook import metrics
from orthobook.flows import Recipe, fit_flows
from orthobook.studies.identifiability import problem_of
from orthobook.studies.study import Row, Settings, Study, each_seed, grid, split
from orthobook.studies.vae_scoring import QUICK, table_scores
from orthobook.studies.vae_training import train_vae

_FACTOR_CLASSES = 20
_REBUILT = 500  # rows; a residual flow is inverted by iteration, which is slow


def _draw(settings: Settings, seed: int) -> tuple[Tensor, Tensor]:
    cut = int(settings["points"])
    x, z = problem_of(settings, seed).sample(cut + int(settings["score_points"]) + 1000, seed)
    # One scale for all columns: separate ones would change the angles.
    x = x - x[:cut].mean(0)
    return x / x[:cut].square().mean().sqrt(), z


sample = partial(split, _draw)


def job(settings: dict[str, Any], seeds: list[int], device: str) -> list[Row]:
    if settings["method"] not in ("raw", "flow"):
        return each_seed(_run_vae, settings, seeds, device)
    samples = [sample(settings, seed) for seed in seeds]
    seen, fresh, z = (torch.stack(part) for part in zip(*samples, strict=True))

    if settings["method"] == "raw":
        codes, rebuilt = fresh, fresh[:, :_REBUILT]
    else:
        recipe, penalty = Recipe(steps=settings["steps"]), settings["penalty"]
        flows = fit_flows(
            seen, recipe, seeds=seeds, penalty=penalty, device=device, compiled=True, progress=False
        )
        codes = flows.transform(fresh)
        rebuilt = flows.inverse_transform(codes[:, :_REBUILT])
    return [_score(*run, settings) for run in zip(codes, rebuilt, fresh, z, strict=True)]


def _run_vae(settings: dict[str, Any], seed: int, device: str) -> Row:
    seen, fresh, z = sample(settings, seed)
    if settings["method"] == "beta_tcvae":
        settings = settings | {"beta": 1.0, "tc_weight": settings["beta"] - 1}
    model, _ = train_vae(seen, settings, seed, device, codes=z.shape[1], noise=settings["noise"])
    codes = torch.from_numpy(model.encode(fresh))
    return _score(codes, torch.from_numpy(model.decode(codes[:_REBUILT])), fresh, z, settings)


def _score(found: Tensor, rebuilt: Tensor, x: Tensor, z: Tensor, settings: dict[str, Any]) -> Row:
    codes, factors = found.numpy(), z.numpy()
    if not np.isfinite(codes).all():
        return {"failed": True}
    classes = (rankdata(factors, "ordinal", axis=0) - 1) * _FACTOR_CLASSES // len(factors)
    return {
        "mcc": metrics.mcc(codes, factors),
        **table_scores(codes, classes, settings),
        # With dependent factors even the truth falls well short of 1.
        "true_mig": metrics.mig(factors, classes),
        # The root mean square of decode(encode(x)) − x, in units of the data's spread.
        "round_trip": (rebuilt - x[:_REBUILT]).square().mean().sqrt().item(),
    }


_DATA: dict[str, Any] = dict(
    latents=["independent", "dependent"], dim=3, mixing="qd", strength="strong", points=10_000
)
_DATA |= {key: value for key, value in QUICK.items() if not key.startswith("vote")}
_VAE: dict[str, Any] = dict(noise=0.05, width=64, steps=3000, rate=8e-3, batch=64)

STUDY = Study(
    name="baselines",
    summary="β-VAE and β-TCVAE against the orthogonal flow, on synthetic data",
    cells=[
        *grid(method="raw", **_DATA),
        *grid(method="beta_vae", beta=[1.0, 4.0], **_VAE, **_DATA),
        *grid(method="beta_tcvae", beta=4.0, **_VAE, **_DATA),
        *grid(method="flow", penalty=0.0, steps=0, **_DATA),
        *grid(method="flow", penalty=[0.0, 1.0], steps=Recipe().steps, **_DATA),
    ],
    seeds=5,
    job=job,
    sample=sample,
    problem=("dim", "mixing", "strength", "latents", "points", "score_points"),
    core_minutes=5,
    stack=5,
)
