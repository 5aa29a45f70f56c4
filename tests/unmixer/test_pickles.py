"""Pickles hold the versioned state, and those of earlier releases still open.

``data/pickled-by-COMMIT.pkl.gz`` is what that commit pickled: its objects, and their outputs on
some rows. They are stored since a clone may have no history. They were made with the oldest NumPy,
pandas and scikit-learn that we support, whose pickles the later ones read.
"""

import copy
import gzip
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from orthobook import OrthogonalUnmixer
from orthobook.charts import chart as charts
from orthobook.unmixer import saving

DATA = Path(__file__).parent / "data"


def through_joblib(thing, folder):
    joblib.dump(thing, folder / "thing")
    return joblib.load(folder / "thing", mmap_mode="r")


def through_pickle(thing, folder):
    return pickle.loads(pickle.dumps(thing))


@pytest.fixture(params=["add0ccb", "a54bbe6"])
def stored(request):
    with gzip.open(DATA / f"pickled-by-{request.param}.pkl.gz") as file:
        return pickle.load(file)


@pytest.mark.parametrize("again", [lambda thing, _: thing, through_pickle, through_joblib])
@pytest.mark.parametrize("name", ["square", "tall", "flows", "chart"])
def test_an_earlier_releases_pickle_gives_its_outputs(stored, name, again, tmp_path, log_volume):
    model, rows, outputs = stored[name]
    model = again(model, tmp_path)
    chart = model if name == "chart" else getattr(model, "chart_", None)
    if chart is not None and chart.state()["scale"].ndim:
        # That release's volumes were wrong if each column had a scale of its own.
        y = chart.transform(np.asarray(rows)).numpy()
        if name == "chart":
            outputs["log_det"] = -log_volume(chart, y)
        else:
            outputs["score_samples"] = model.flows_.log_prob(y)[0].numpy() - log_volume(chart, y)
    if name == "chart":
        volume = charts.log_volume(chart, chart.transform(rows))
        np.testing.assert_allclose(-volume, outputs.pop("log_det"), atol=1e-6)
    for method, expected in outputs.items():
        given = outputs["transform"] if method == "inverse_transform" else rows
        np.testing.assert_allclose(getattr(model, method)(given), expected, atol=1e-6)


def test_an_earlier_releases_estimator_is_whole(stored, tmp_path):
    unmixer, frame, _ = stored["square"]
    assert isinstance(unmixer.transform(frame), pd.DataFrame)
    assert isinstance(unmixer.random_state, np.random.RandomState)
    assert list(unmixer.feature_names_in_) == list(frame.columns)
    assert "contrast" in unmixer.diagnose(frame).checks
    unmixer.save(tmp_path / "model")
    loaded = OrthogonalUnmixer.load(tmp_path / "model")
    assert set(vars(unmixer)) - set(vars(loaded)) == {"_sklearn_output_config"}
    assert loaded.candidates_.equals(unmixer.candidates_)


def test_an_earlier_releases_unfitted_estimator_fits(stored, rows):
    unmixer = stored["unfitted"]
    with pytest.raises(NotFittedError):
        unmixer.transform(rows)
    fresh = OrthogonalUnmixer(penalty=0.5, steps=0, random_state=3, progress=False)
    # It keeps the metric that it was given, which was then the default.
    assert clone(unmixer).set_params(metric="auto").get_params() == fresh.get_params()
    assert unmixer.fit_transform(rows).shape == rows.shape


@pytest.mark.parametrize("factors", [None, 2])
def test_a_pickle_keeps_everything(brief, rows, tmp_path, factors):
    frame = pd.DataFrame(rows, columns=["a", "b", "c"])
    unmixer = brief(factors, metric="diagonal", random_state=np.random.RandomState(0))
    unmixer.set_output(transform="pandas").fit(frame).note_ = "the user's own"
    twins = through_pickle(unmixer, tmp_path), through_joblib(unmixer, tmp_path)
    for twin in (*twins, copy.deepcopy(unmixer)):
        assert set(vars(twin)) == set(vars(unmixer)) and twin.note_ == unmixer.note_
        assert twin.transform(frame).equals(unmixer.transform(frame))
        assert twin.candidates_.equals(unmixer.candidates_)
        assert twin.diagnose(frame) == unmixer.diagnose(frame)
        assert twin.random_state.rand() == copy.deepcopy(unmixer.random_state).rand()


@pytest.mark.parametrize("name", ["tall", "flows", "chart"])
def test_a_pickle_names_no_class_but_its_own_and_numpys(stored, name):
    model = stored[name][0]
    steps = pickletools.genops(pickle.dumps(model, protocol=3))
    named = {text for step, text, _ in steps if step.name == "GLOBAL"}
    assert {text for text in named if not text.startswith("numpy")} == {
        f"{type(model).__module__} {type(model).__name__}"
    }


def test_a_newer_pickle_asks_for_an_upgrade(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "VERSION", 99)
        newer = pickle.dumps(stored["square"][0])
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        pickle.loads(newer)
