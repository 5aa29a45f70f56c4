"""The ``vae`` study: the three arms at four values of β, on 32 × 32 ellipses with an MLP."""

from functools import partial
from typing import Any

from numpy.random import RandomState

from orthobook.datasets import DSprites
from orthobook.studies.study import Row, Study, StudyError, each_seed, grid
from orthobook.studies.vae_scoring import QUICK, vae_scores
from orthobook.studies.vae_training import ARMS, train_vae


def _run(settings: dict[str, Any], seed: int, device: str) -> Row:
    if settings["dataset"] != "dsprites3":
        raise StudyError("the dataset is 'dsprites3': ellipses that vary in scale, x and y")
    data, random_state = DSprites.rendered(32).fix(shape=1, orientation=0), RandomState(0)
    factors = data.sample_factors(settings["score_points"] + 1000, random_state)
    seen = data.sample_observations(settings["points"], random_state)
    model, row = train_vae(seen, settings, seed, device)
    return vae_scores(model, data, factors, settings) | row


job = partial(each_seed, _run)

# β starts at ``anneal`` times its final value. The schedule was chosen on seeds from 1000 up.
_SCHEDULE: dict[str, Any] = dict(anneal=10.0, steps=2000, rate=8e-3)
_SHARED: dict[str, Any] = dict(arm=list(ARMS), codes=10, width=64, clip=200.0, points=30_000)

STUDY = Study(
    name="vae",
    summary="Diagonal, flow and penalised flow posteriors at four values of β, in small networks",
    cells=grid(dataset="dsprites3", beta=[0.25, 1.0, 2.0, 4.0], **_SCHEDULE, **_SHARED, **QUICK),
    seeds=5,
    job=job,
    core_minutes=15,
)
