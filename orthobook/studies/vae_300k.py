"""The ``vae-300k`` study: the paper's two arms, for all 300,000 of Locatello's steps."""

from orthobook.studies.study import Study, grid
from orthobook.studies.vae_conv import LOCATELLO, job

STUDY = Study(
    name="vae-300k",
    summary="Diagonal and flow posteriors on dSprites, with Locatello's whole schedule",
    cells=grid(
        dataset="dsprites",
        images="drawn",
        arm=["diagonal", "flow"],
        **LOCATELLO | dict(beta=4.0, float32=True, pause=20_000, votes=500),
    ),
    seeds=8,
    job=job,
    core_minutes=5000,
    checkpoints=True,
)
