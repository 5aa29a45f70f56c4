import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from orthobook import OrthogonalUnmixer
from orthobook.metrics import kl, mcc
from orthobook.synthetic import hard_sample, make_problem
from orthobook.unmixer import model


def trained(latents, change=lambda x: x):
    """A fit with the defaults; held-out rows; their factors."""
    problem = make_problem(3, "qd", "strong", latents, seed=0)
    x, z = (part.numpy() for part in problem.sample(14_000, seed=0))
    unmixer = OrthogonalUnmixer(random_state=0, progress=False)
    return unmixer.fit(change(x[:10_000])), change(x[10_000:]), z[10_000:], problem


@pytest.fixture(scope="module")
def dependent():
    return trained("dependent")


def test_recovers_dependent_and_independent_factors_without_being_told_which(dependent):
    for unmixer, x, z, _ in (dependent, trained("independent")):
        assert mcc(unmixer.transform(x), z) >= 0.97 > mcc(x, z)
        assert unmixer.diagnose(x).verdict == "no sign of failure"


@pytest.mark.parametrize("seed", [1007, 1019])  # on these, plain Isomap loses the height
def test_a_horseshoe_is_opened_and_not_squeezed_shut(seed):
    x, z = (part.numpy() for part in hard_sample(13_000, seed, arc=300))
    unmixer = OrthogonalUnmixer(random_state=seed, progress=False).fit(x[:10_000])
    assert mcc(unmixer.transform(x[10_000:]), z[10_000:]) > 0.93


def test_the_candidates_show_why_the_box_wins_on_dependent_factors(dependent):
    table = dependent[0].candidates_
    assert len(table) == len(table[["base", "start"]].drop_duplicates()) == 4
    assert table.score.is_monotonic_decreasing and table.chosen.tolist() == [True] + [False] * 3
    winner, rivals = table.iloc[0], table[table.base == "independent"]
    assert winner.base == "box" and winner.agreement == pytest.approx(1)
    # Independent codes fit as well, so it is the angles and the edges that decide.
    assert winner.log_likelihood > rivals.log_likelihood.max() - 0.05
    assert winner.face > rivals.face.max()
    assert winner.contrast < rivals.contrast.min()


@pytest.mark.parametrize("base", ["box", "independent"])
def test_a_named_base_is_the_only_one_tried(brief, rows, base):
    assert brief(base=base).fit(rows).candidates_.base.unique().tolist() == [base]


def test_inverse_transform_undoes_transform(dependent):
    unmixer, x, *_ = dependent
    np.testing.assert_allclose(unmixer.inverse_transform(unmixer.transform(x)), x, atol=1e-9)


def test_scores_are_close_to_the_true_log_density(dependent):
    unmixer, x, _, problem = dependent
    scores = unmixer.score_samples(x)
    assert 0 < kl(problem.log_prob(torch.from_numpy(x)), scores) < 0.4
    assert unmixer.score(x) == scores.mean()


def test_a_shift_and_a_scale_of_a_million_leave_the_same_factors(dependent):
    unmixer, x, *_ = dependent
    moved, y, *_ = trained("dependent", lambda x: 1e6 * (x + 1e6))
    # Rounding differs and training is chaotic, so the codes agree closely, not exactly.
    assert mcc(moved.transform(y), unmixer.transform(x)) > 0.995
    assert moved.score(y) + 3 * np.log(1e6) == pytest.approx(unmixer.score(x), abs=0.05)


def test_diagnose_notices_rows_from_elsewhere(dependent):
    unmixer, x, *_ = dependent
    assert unmixer.diagnose(x + x.std(0)).verdict == "signs of failure"


@pytest.mark.parametrize("factors", [None, 2])
def test_diagnose_knows_the_training_rows_however_many(brief, rows, monkeypatch, factors):
    monkeypatch.setattr(model, "_MOST_ROWS_JUDGED", 300)
    unmixer = brief(factors).fit(rows)
    report = unmixer.diagnose(rows)
    assert report.rows == 300 and "training rows, which" in report.reasons[-1]
    assert ("residual" in report.checks) == (factors == 2)
    assert "training rows, which" not in str(unmixer.diagnose(rows + 0.01))


def test_a_chart_of_a_tilted_plane_has_the_planes_density_and_angles(brief, rows):
    axes = stats.ortho_group.rvs(7, random_state=0)[:2]
    x = 50 * rows[:, :2] @ axes + 3
    unmixer = brief(2, steps=30).fit(x)
    codes = unmixer.transform(x)
    assert codes.shape == (400, 2) and unmixer.n_components_ == 2
    np.testing.assert_allclose(unmixer.inverse_transform(codes), x, atol=1e-6)

    ticks = np.linspace(-200, 300, 301)
    plane = np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2) @ axes + 3
    mass = np.exp(unmixer.score_samples(plane)).sum() * (ticks[1] - ticks[0]) ** 2
    assert mass == pytest.approx(1, abs=0.01)
    contrasts = unmixer.flows_.contrast(unmixer.chart_.transform(x))[0]
    contrast = unmixer.diagnose(x).checks["contrast"].value
    assert contrast == pytest.approx(stats.trim_mean(contrasts, 0.02), rel=1e-4)


def global_state():
    return (
        random.getstate(),
        str(np.random.get_state()),  # noqa: NPY002
        torch.get_rng_state().tolist(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.are_deterministic_algorithms_enabled(),
        (torch.tensor(1e-40) * 1).item(),  # zero if denormals are flushed
    )


@pytest.fixture
def two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.usefixtures("two_threads")
def test_a_real_fit_repeats_whatever_torchs_modes_and_leaves_global_state_alone(rows, capsys):
    x = np.column_stack([rows[:, :2], np.sin(3 * rows[:, 0])])[:199]
    unmixer = OrthogonalUnmixer(1, steps=5, random_state=3, progress=False)
    before = global_state()
    codes = unmixer.fit_transform(x)
    assert global_state() == before
    with torch.inference_mode():
        np.testing.assert_array_equal(clone(unmixer).fit_transform(x), codes)
    assert tuple(capsys.readouterr()) == ("", "")


@pytest.mark.usefixtures("two_threads")
def test_fits_that_overlap_in_threads_agree_and_give_torch_its_threads_back(brief, rows):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: brief(steps=8).fit_transform(rows), range(3))
    with ThreadPoolExecutor(1) as pool:  # a new thread inherits the last number that was set
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    assert all(np.array_equal(first, codes) for codes in others)


@pytest.mark.parametrize("factors", [None, 2])
def test_random_state_decides_the_fit(brief, rows, factors):
    def codes(state):
        return brief(factors, random_state=state).fit_transform(rows)

    before = global_state()
    for make in (int, np.random.RandomState, np.random.default_rng):
        np.testing.assert_array_equal(codes(make(1)), codes(make(1)))
        assert not np.allclose(codes(make(1)), codes(make(2)))
    assert not np.allclose(codes(None), codes(None))
    assert global_state() == before


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 0},
        {"n_components": 2.5},
        {"penalty": -1},
        {"penalty": np.nan},
        {"penalty": "1"},
        {"steps": -1},
        {"random_state": -1},
        {"random_state": "seed"},
        {"metric": "cosine"},
        {"metric": np.eye(3)},
        {"base": "ball"},
        {"drop": ["id"]},
        {"device": "abacus"},
        {"device": "mps"},
        {"device": "cuda:99"},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_bad_parameter_is_named(rows, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        OrthogonalUnmixer(**setting).fit(rows)


def test_a_fit_that_is_refused_or_diverges_leaves_the_earlier_one(brief, rows):
    frame = pd.DataFrame(rows, columns=["a", "b", "c"])
    unmixer = brief().fit(frame)
    codes = unmixer.transform(frame)
    with pytest.raises(ValueError, match="infinity"):
        unmixer.fit(frame.assign(d=np.inf))
    with pytest.raises(FloatingPointError, match="diverged"):
        unmixer.set_params(penalty=1e300).fit(rows[:, :2])
    assert list(unmixer.feature_names_in_) == ["a", "b", "c"]
    np.testing.assert_array_equal(unmixer.transform(frame), codes)


@pytest.mark.parametrize(
    "method", ["transform", "inverse_transform", "score_samples", "score", "diagnose"]
)
def test_each_method_refuses_bad_rows(brief, rows, method):
    with pytest.raises(NotFittedError):
        getattr(brief(), method)(rows)
    call = getattr(brief().fit(rows), method)
    with pytest.raises(ValueError, match="X has 2"):
        call(rows[:, :2])
    with pytest.raises(ValueError, match="Reshape"):
        call(rows[0])
    with pytest.raises(ValueError, match="column 1 has infinity"):
        call([[0, np.inf, 0]])


@pytest.mark.parametrize("factors", [None, 2])
@pytest.mark.parametrize("size", [1e100, 1e160, 1e307])
def test_a_huge_row_gets_no_code_and_a_density_or_an_error(brief, rows, factors, size):
    unmixer, x = brief(factors).fit(rows), [rows[0], [size, -size, size]]
    assert np.isnan(unmixer.transform(x)).all(1).tolist() == [False, True]
    try:
        assert not np.isnan(unmixer.score_samples(x)).any()
    except ValueError as error:
        assert "row 1 of X" in str(error)


def test_works_in_a_pipeline_and_a_search_and_keeps_the_index(brief, rows):
    frame = pd.DataFrame(rows, columns=["a", "b", "c"], index=np.arange(400) + 7)
    pipeline = make_pipeline(StandardScaler(with_std=False), brief()).set_output(transform="pandas")
    codes = pipeline.fit_transform(frame)
    assert list(codes.columns) == [f"orthogonalunmixer{i}" for i in range(3)]
    assert codes.index.equals(frame.index)
    np.testing.assert_allclose(pipeline.inverse_transform(codes), rows, atol=1e-9)
    assert pipeline[-1].diagnose(pipeline[0].transform(frame)).rows == 400

    search = GridSearchCV(pipeline, {"orthogonalunmixer__penalty": [0, 1]}, cv=4).fit(frame)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@estimator_checks.parametrize_with_checks([OrthogonalUnmixer(steps=2, progress=False)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_names_and_frames(brief, check):
    check("OrthogonalUnmixer", brief())
