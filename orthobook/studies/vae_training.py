"""The ablation's three arms, and how the studies train a small dense VAE."""

from pathlib import Path
from typing import Any

import numpy as np

from orthobook.vae import VAE, Objective, Schedule, train

#: Each arm's posterior, and the weight of its orthogonality penalty.
ARMS = {"diagonal": ("diagonal", 0.0), "flow": ("flow", 0.0), "flow_orthogonal": ("flow", 1.0)}


def train_vae(
    seen: Any,
    settings: dict[str, Any],
    seed: int,
    device: str,
    checkpoint: Path | None = None,
    **options: Any,
) -> tuple[VAE, dict[str, float]]:
    """The VAE that a cell describes, and its mean loss in each of the last three tenths of its run.

    ``seen`` holds the observations, and ``options`` go to the model. ``settings`` needs ``beta``,
    ``steps`` and ``rate``; the others have defaults.
    """
    (posterior, penalty), beta = ARMS[settings.get("arm", "diagonal")], settings["beta"]
    options |= {name: settings[name] for name in ("codes", "width") if name in settings}
    if "noise" not in options:
        options["average"] = seen.mean(0)
    model = VAE(seen.shape[1:], posterior, seed=seed, **options).to(device)

    objective = settings.get("objective", Objective)(beta, penalty, settings.get("tc_weight", 0.0))
    schedule = Schedule(
        settings["steps"],
        settings["rate"],
        settings.get("batch", 64),
        first_beta=settings["anneal"] * beta if "anneal" in settings else None,
        clip=settings.get("clip"),
    )
    losses = train(model, seen, objective, schedule, seed=seed, checkpoint=checkpoint)
    tenths = np.array_split(losses, min(10, len(losses)))[:-4:-1]
    return model, {f"loss_tenth_{10 - i}": part.mean().item() for i, part in enumerate(tenths)}
