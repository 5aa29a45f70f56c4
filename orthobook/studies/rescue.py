"""The ``rescue`` study: ways to unmix a model that is already trained."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from torch import Tensor

from orthobook import metrics
from orthobook.datasets import DSprites
from orthobook.datasets.files import cache_folder
from orthobook.datasets.grid import FactorGrid, Factors
from orthobook.studies.rivals import COMPONENTS, fastica, isomap_fastica
from orthobook.studies.study import Row, Study, each_seed, grid
from orthobook.studies.vae_64 import ORDERED, SCHEDULE, training_factors
from orthobook.studies.vae_scoring import least_leaning
from orthobook.studies.vae_training import train_vae
from orthobook.unmixer import OrthogonalUnmixer
from orthobook.vae import VAE, Objective


class _Autoencoding(Objective):
    """The reconstruction error alone, with no noise and no prior."""

    def __call__(self, model: VAE, rows: Tensor, noise: Tensor) -> Tensor:
        return model.reconstruction(rows, model.posterior.mean(model.features(rows))).mean()


def correlated_factors(data: FactorGrid, num: int, random_state: RandomState) -> Factors:
    """Factors whose first two rise together in three rows of four. All marginals stay uniform."""
    factors = data.sample_factors(num, random_state)
    tied = factors[: 3 * num // 4]
    # Hand the second factor's values out again, in the order of a blurred copy of the first.
    blurred = tied[:, 0] / data.factors_num_values[0] + 0.1 * random_state.randn(len(tied))
    tied[blurred.argsort(), 1] = np.sort(tied[:, 1])
    return random_state.permutation(factors)


@lru_cache(maxsize=1)
def _sample(seed: int, **settings: Any) -> tuple[NDArray, NDArray, NDArray]:
    """Training images; then fresh images and their factors, which are always independent."""
    sprites: FactorGrid = DSprites.rendered(settings["size"])
    drawn = training_factors(settings, seed)
    if settings["data"] != "whole":
        sprites, drawn = sprites.fix(shape=1, orientation=0), drawn[:, list(ORDERED.values())]
    if settings["data"] == "correlated":
        drawn = correlated_factors(sprites, len(drawn), RandomState([seed, 1]))
    factors, images = sprites.sample(settings["score_points"], 0)
    return sprites.sample_observations_from_factors(drawn), images, factors


def _trained(seen: NDArray, settings: dict[str, Any], seed: int, device: str) -> VAE:
    """The cell's model. It is kept in the cache, so that all methods meet the very same one."""
    name = "-".join(str(settings.get(key)) for key in ("model", "codes", *_DATA, *SCHEDULE))
    path = cache_folder() / "rescue" / f"{name}-{seed}.pt"
    plain = settings["model"] == "autoencoder"
    arm = {"objective": _Autoencoding} if plain else {"arm": settings["model"]}
    with FileLock(f"{path}.lock"):
        return train_vae(seen, settings | arm, seed, device, path)[0]


def _run(settings: dict[str, Any], seed: int, device: str) -> Row:
    seen, images, classes = _sample(seed, **{k: settings[k] for k in _DATA if k in settings})
    factors = classes[:, list(ORDERED.values())] if settings["data"] == "whole" else classes
    cut, dim = settings["rows"], len(ORDERED)
    x = np.vstack([seen[:cut], images])
    if settings["view"] != "images":
        model = _trained(seen, settings, seed, device)
        x = model.encode(x) if settings["view"] == "codes" else model.decode(model.encode(x))
    x, row = x.reshape(len(x), -1).astype(float), {}

    if settings["unmixer"] == "rotation":
        x = x @ least_leaning(model, x[:cut])[0]
    if settings["unmixer"] in ("none", "rotation"):
        codes = x[cut:, x[:cut].var(0).argsort()[-dim:]]
        row = {"all_mcc": metrics.mcc(x[cut:], factors), "all_mig": metrics.mig(x[cut:], classes)}
    elif settings["unmixer"] == "fastica":
        codes = fastica(x[:cut], seed, dim).transform(x[cut:])
    elif settings["unmixer"] == "isomap":
        reduced = PCA(COMPONENTS, random_state=seed).fit(x[:cut]).transform(x)
        codes, row = isomap_fastica(reduced, factors, seed)
    else:
        # The study asks what each view's own angles are worth, so no column is rescaled or dropped.
        unmixer = OrthogonalUnmixer(
            dim, metric="euclidean", drop=None, random_state=seed, device=device, progress=False
        )
        unmixer.set_params(base="independent" if settings["unmixer"] == "no_box" else "auto")
        codes = unmixer.fit(x[:cut]).transform(x[cut:])
    return row | {"mcc": metrics.mcc(codes, factors), "mig": metrics.mig(codes, classes)}


job = partial(each_seed, _run)

_DATA = ("data", "size", "band", "points", "score_points")
# The methods fit the first ``rows`` of a model's ``points``.
_SHARED: dict[str, Any] = dict(codes=10, rows=3000, score_points=5000, **SCHEDULE)
# Unturned ellipses have the schedule of ``vae``. All of dSprites has the very models of ``vae-64``.
_ELLIPSES = _SHARED | dict(size=32, points=10_000, beta=2.0, anneal=10.0, steps=2000)
#: Each method's model, what it takes from that model, and what it unmixes that with.
_METHODS = {
    "flow": ("flow", "codes", "none"),
    "fastica": ("flow", "codes", "fastica"),
    "rotation": ("flow", "codes", "rotation"),
    "ours_codes": ("flow", "codes", "ours"),
    "ours_decoder": ("flow", "decoder", "ours"),
    "isomap_decoder": ("flow", "decoder", "isomap"),
    "diagonal": ("diagonal", "codes", "none"),
    "autoencoder": ("autoencoder", "codes", "none"),
    "ours_autoencoder": ("autoencoder", "decoder", "ours"),
    "ours_images": ("none", "images", "ours"),
    "no_box_codes": ("flow", "codes", "no_box"),
    "no_box_decoder": ("flow", "decoder", "no_box"),
}
_ONLY_IF_CORRELATED = ("ours_autoencoder", "no_box_codes", "no_box_decoder")

STUDY = Study(
    name="rescue",
    summary="Unmixing a trained VAE, through its codes or through its decoder",
    cells=[
        dict(method=method, model=model, view=view, unmixer=unmixer, **data)
        for data in [
            *grid(data=["independent", "correlated"], **_ELLIPSES),
            *grid(data="banded", band=0.2, **_ELLIPSES),
            *grid(data="whole", size=64, points=20_000, **_SHARED),
        ]
        for method, (model, view, unmixer) in _METHODS.items()
        if model == "flow" or data["data"] != "whole"
        if method not in _ONLY_IF_CORRELATED or data["data"] == "correlated"
    ],
    seeds=10,
    job=job,
    core_minutes=47,
)
