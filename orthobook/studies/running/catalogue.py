"""The book's studies by name. A study's module is imported only when it is asked for."""

import pkgutil

from orthobook.studies.study import Study, StudyError

CATALOGUE: dict[str, str] = {
    "paper": "orthobook.studies.identifiability:PAPER",
    "box": "orthobook.studies.identifiability:BOX",
    "ingredients": "orthobook.studies.identifiability:INGREDIENTS",
    "penalty": "orthobook.studies.identifiability:PENALTY",
    "domains": "orthobook.studies.domains:STUDY",
    "untied": "orthobook.studies.untied:STUDY",
    "twisted": "orthobook.studies.twisted:STUDY",
    "vae": "orthobook.studies.vae:STUDY",
    "vae-64": "orthobook.studies.vae_64:STUDY",
    "vae-conv": "orthobook.studies.vae_conv:STUDY",
    "published": "orthobook.studies.published:STUDY",
    "rescue": "orthobook.studies.rescue:STUDY",
    "baselines": "orthobook.studies.baselines:STUDY",
    "dimensions": "orthobook.studies.dimensions:STUDY",
    "counts": "orthobook.studies.counts:STUDY",
    "loops": "orthobook.studies.loops:STUDY",
    "causal": "orthobook.studies.causal:STUDY",
    "real": "orthobook.studies.real:STUDY",
    "instruments": "orthobook.studies.instruments:STUDY",
    "robustness": "orthobook.studies.robustness:STUDY",
}


def find(name: str) -> Study:
    """The study of that name in the catalogue, or one of your own given as ``module:variable``."""
    if name in CATALOGUE:
        return pkgutil.resolve_name(CATALOGUE[name])
    if ":" not in name:
        raise StudyError(f"no study named {name!r}; choose from {', '.join(CATALOGUE)}")
    try:
        study = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise StudyError(f"can't import the study {name!r}: {error}") from error
    if not isinstance(study, Study):
        raise StudyError(f"{name!r} is a {type(study).__name__}, not a Study")
    return study
