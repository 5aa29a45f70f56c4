import numpy as np
import pytest

from orthobook import studies
from orthobook.datasets import DSprites
from orthobook.studies.rescue import STUDY, correlated_factors, job
from orthobook.vae import Objective

TINY = dict(size=16, steps=10, points=300, rows=200, score_points=200)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHOBOOK_CACHE", str(tmp_path))
    return tmp_path / "rescue"


def cell(data, method):
    return next(dict(c) for c in STUDY.cells if (c["data"], c["method"]) == (data, method))


def test_each_stored_row_has_one_name_and_both_scores():
    table = studies.load("rescue")
    assert not table.duplicated(["data", "method", "seed"]).any()
    scored = table[["mcc", "mig"]].apply(lambda column: column.between(0, 1)).all(axis=1)
    assert (scored == ~table["failed"]).all()


def test_all_methods_meet_one_model_which_is_trained_once(cache, monkeypatch):
    first = job(cell("banded", "flow") | TINY, [0], "cpu")
    monkeypatch.setattr(Objective, "__call__", lambda *_: pytest.fail("it was trained again"))
    assert job(cell("banded", "flow") | TINY, [0], "cpu") == first
    for method in ("fastica", "isomap_decoder"):
        (row,) = job(cell("banded", method) | TINY, [0], "cpu")
        assert np.isfinite(list(row.values())).all() and row["mcc"] != first[0]["mcc"]
    assert len(list(cache.glob("*.pt"))) == 1


def test_the_rotation_turns_the_codes_of_the_flow_arm(cache):
    longer = TINY | dict(codes=3, steps=100, anneal=1.0, beta=0.2)  # so that codes are active
    (own,), (turned,) = (job(cell("banded", m) | longer, [0], "cpu") for m in ("flow", "rotation"))
    assert turned.keys() == own.keys() and turned["all_mcc"] != own["all_mcc"]
    assert len(list(cache.glob("*.pt"))) == 1


def test_other_data_models_seeds_and_schedules_get_other_files(cache):
    cells = [cell(data, "flow") for data in ("independent", "correlated", "banded", "whole")]
    cells += [cell("banded", "diagonal"), cell("banded", "autoencoder"), cells[0] | {"beta": 3.0}]
    scores = [row["mcc"] for each in cells for row in job(each | TINY, [0, 1], "cpu")]
    assert len(set(scores)) == len(list(cache.glob("*.pt"))) == 14


def test_the_autoencoder_knows_no_prior():
    def row(method, beta):
        return job(cell("independent", method) | TINY | {"beta": beta}, [0], "cpu")

    assert row("autoencoder", 1.0) == row("autoencoder", 50.0)
    assert row("diagonal", 1.0) != row("diagonal", 50.0)


def test_correlated_factors_keep_their_marginals_and_reach_every_corner():
    ellipses = DSprites.rendered(32).fix(shape=1, orientation=0)
    factors = correlated_factors(ellipses, 20_000, np.random.RandomState(0))
    expected = np.array([[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]])
    assert np.corrcoef(factors.T) == pytest.approx(expected, abs=0.03)
    assert np.bincount(factors[:, 1]) == pytest.approx(20_000 / 32, rel=0.15)
    assert len(np.unique(factors[:, :2], axis=0)) == 6 * 32
