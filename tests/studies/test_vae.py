import numpy as np
import pytest

from orthobook import studies
from orthobook.studies.study import StudyError
from orthobook.studies.vae import STUDY, job

TINY = dict(steps=20, points=100, score_points=100, dci_points=100, dci_stages=2, votes=20)
SCORES = ["mig", "dci", "sap", "modularity", "beta_vae_score", "factor_vae_score"]


def test_the_stored_study_is_complete():
    table = studies.load("vae")
    assert len(table) == len(STUDY.cells) * STUDY.seeds
    scored = table[SCORES].apply(lambda column: column.between(0, 1)).all(axis=1)
    assert (scored == ~table["failed"]).all()


@pytest.mark.parametrize("cell", STUDY.cells[-3:], ids=lambda cell: cell["arm"])
def test_a_row_depends_on_its_own_seed_alone(cell):
    first, second = job({**cell, **TINY}, [0, 1], "cpu")
    assert job({**cell, **TINY}, [1], "cpu") == [second] != [first]
    assert np.isfinite(list(first.values())).all()


def test_another_dataset_is_refused():
    with pytest.raises(StudyError, match="the dataset is 'dsprites3'"):
        job({**STUDY.cells[0], "dataset": "dsprites5"}, [0], "cpu")
