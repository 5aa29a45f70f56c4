import dataclasses
import json

import numpy as np
import pytest

from orthobook.diagnostics import diagnose


def filled_box(rows=5000, dim=3):
    return np.random.default_rng(0).uniform(-1.75, 1.75, (rows, dim))


def judge(codes, contrast=0.0, drop=0.01, **options):
    level = np.ones(len(codes))
    return diagnose(codes, contrast * level, level, training_log_likelihood=1 + drop, **options)


@pytest.mark.parametrize("dim", [1, 2, 3, 9])
def test_an_evenly_filled_box_with_right_angles_shows_no_sign_of_failure(dim):
    report = judge(filled_box(20_000, dim))
    assert (report.verdict, report.reasons) == ("no sign of failure", ())
    assert 0.7 < report.checks["corner"].value < 1.05  # the least of many counts
    assert report.checks["face"].value == pytest.approx(1, abs=0.08)
    assert "No verdict promises" in str(report)


def test_a_turned_cube_leaves_a_corner_empty():
    turn = np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 1]])
    report = judge(filled_box() @ turn)
    assert report.checks["corner"].value == 0
    assert report.verdict != "no sign of failure" and "corner" in report.reasons[0]


def test_corners_are_counted_exactly():
    codes = np.stack(np.meshgrid(*[np.linspace(-1.7, 1.7, 10)] * 3), -1).reshape(-1, 3)
    assert judge(codes).checks["corner"].value == pytest.approx(1)
    assert judge(codes[~(codes[:, 1:] > 1.5).all(1)]).checks["corner"].value == 0


def test_warps_and_order_dont_change_the_corners():
    codes = filled_box()
    warped = np.column_stack([codes[:, 2], -codes[:, 1], np.exp(5 * codes[:, 0])])
    assert judge(warped).checks["corner"] == judge(codes).checks["corner"]


def test_a_gaussian_cloud_has_full_corners_but_soft_faces_on_any_scale():
    cloud = np.random.default_rng(0).standard_normal((20_000, 3))
    report = judge(cloud)
    assert report.checks["face"].value == pytest.approx(0.23, abs=0.02)
    assert judge(cloud * [1, -50, 0.01] + 7).checks["face"].value == pytest.approx(0.23, abs=0.02)
    assert report.verdict == "can't tell" and "faces" in report.reasons[0]


@pytest.mark.filterwarnings("error")
def test_one_row_many_times_doesnt_pass():
    assert judge(np.ones((2000, 3))).verdict == "can't tell"


@pytest.mark.parametrize(
    ("fault", "verdict", "reason"),
    [
        ({"contrast": 0.055}, "can't tell", "right angles"),
        ({"contrast": 0.1}, "signs of failure", "right angles"),
        ({"contrast": np.nan}, "signs of failure", "right angles"),
        ({"drop": 0.8}, "can't tell", "fit worse"),
        ({"drop": 5}, "signs of failure", "fit worse"),
        ({"residuals": np.full(5000, 0.5)}, "can't tell", "surface"),
        ({"findings": {"agreement": 0.95}}, "can't tell", "equally well but disagree"),
        ({"findings": {"agreement": 0.7}}, "signs of failure", "equally well but disagree"),
        ({"findings": {"non-Gaussianity": 0.02}}, "signs of failure", "look Gaussian"),
        ({"findings": {"clusters": 0.5}}, "signs of failure", "clusters"),
        ({"findings": {"loop": 0.5}}, "signs of failure", "a loop"),
        ({"findings": {"last direction": 0.05}}, "can't tell", "fewer components"),
        ({"findings": {"units": 100}}, "can't tell", 'metric="diagonal"'),
        ({"findings": {"spare codes": 1}}, "can't tell", "fewer components, n_components=2"),
        ({"findings": {"missing codes": 2}}, "can't tell", "more components, n_components=5"),
        ({"contrast": 0.055, "metric": "full"}, "can't tell", "directions may lean"),
        ({"drop": 0}, "no sign of failure", "training rows"),
    ],
)
def test_each_fault_has_its_verdict_and_reason(fault, verdict, reason):
    report = judge(filled_box(), **fault)
    assert report.verdict == verdict
    assert len(report.reasons) == 1 and reason in report.reasons[0] and reason in str(report)


@pytest.mark.parametrize(
    "blemish", [{"contrast": 0.03}, {"residuals": np.full(5000, 0.21), "unexplained": 0.2}]
)
def test_only_sharp_faces_excuse_some_lean_or_the_noise_that_the_survey_saw(blemish):
    box = filled_box()
    blurred = box + 0.3 * np.random.default_rng(1).standard_normal(box.shape)
    assert judge(box, **blemish).verdict == judge(blurred).verdict == "no sign of failure"
    assert judge(blurred, **blemish).verdict == "can't tell"
    assert judge(box, loops=3, **blemish).verdict == "can't tell"  # loops have no faces


@pytest.mark.parametrize("rows", [1, 29, 99])
def test_few_rows_never_pass_and_their_empty_corners_raise_no_alarm(rows):
    assert judge(filled_box(rows)).verdict == "can't tell"
    bent = judge(filled_box(rows), contrast=1.0)
    assert bent.verdict == ("can't tell" if rows < 30 else "signs of failure")


def test_a_few_outliers_dont_decide_the_verdict():
    wild = np.arange(5000) < 50
    report = diagnose(filled_box(), 10.0 * wild, -1e4 * wild, training_log_likelihood=0.01)
    assert report.verdict == "no sign of failure"


def test_the_occupancy_is_that_of_the_most_dependent_pair():
    codes = filled_box()
    codes[:, 2] = codes[:, 0]
    report = judge(codes)
    assert report.pair == (0, 2)
    np.testing.assert_allclose(report.occupancy, 10 * np.eye(10))


def test_a_report_is_plain_data():
    report = judge(filled_box(), residuals=np.zeros(5000))
    again = json.loads(json.dumps(dataclasses.asdict(report)))
    assert again["checks"]["corner"]["value"] == report.checks["corner"].value
