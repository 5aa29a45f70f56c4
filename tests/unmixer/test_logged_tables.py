"""With no argument, on a table as a laboratory logs it."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

from orthobook import OrthogonalUnmixer, plots, synthetic
from orthobook.metrics import match

RNG = np.random.default_rng(0)
Z = RNG.random((2600, 3))
SENSORS = pd.DataFrame(
    (Z @ RNG.normal(size=(3, 5)) + 0.01 * RNG.normal(size=(2600, 5))) * [1, 4000, 0.02, 30, 1],
    columns=["volts", "pascals", "strain", "rpm", "celsius"],
)
TABLE = SENSORS.assign(hum=RNG.normal(7, 50, 2600), site="roof").rename(index=lambda row: row + 100)
TABLE.insert(0, "time", 1.7e9 + 60 * np.arange(2600))
TABLE.iloc[3::100, 2], TABLE.iloc[5::100, 5] = np.nan, -999
LOST = np.isin(np.arange(2600) % 100, [3, 5])


@pytest.fixture(scope="module")
def fitted():
    with warnings.catch_warnings(record=True, action="always") as heard:
        unmixer = OrthogonalUnmixer(random_state=0, progress=False).fit(TABLE[:2000])
    return unmixer, " ".join(str(each.message) for each in heard)


@pytest.fixture
def unmixer(fitted):
    return fitted[0]


def test_it_settles_the_units_and_the_count_and_finds_the_factors(unmixer):
    assert (unmixer.n_components_, unmixer.metric_) == (3, "diagonal")
    assert abs(match(unmixer.transform(TABLE)[~LOST], Z[~LOST]).correlations).min() > 0.95


def test_it_names_what_it_left_out(fitted):
    unmixer, heard = fitted
    assert list(unmixer.dropped_) == ["time", "hum", "site"]
    assert (unmixer.set_aside_["empty"], unmixer.set_aside_["placeholder"]) == (20, 20)
    assert "20 of 2,000 rows for their empty" in heard and "'pascals' is empty in row 103" in heard
    report = str(unmixer.diagnose(TABLE[2000:]))
    assert all(f"column {name!r}" in text for name in unmixer.dropped_ for text in (heard, report))
    assert "a unit of its own" in report and "on 588 rows" in report and "Left out 12" in report


def test_a_row_with_a_gap_or_a_placeholder_keeps_its_place_and_gets_no_code(unmixer):
    framed = pickle.loads(pickle.dumps(unmixer)).set_output(transform="pandas")
    codes = framed.transform(TABLE[::-1])
    assert codes.index.equals(TABLE.index[::-1])
    np.testing.assert_array_equal(codes.isna().all(axis=1), LOST[::-1])
    np.testing.assert_array_equal(codes.isna().any(axis=1), LOST[::-1])
    assert np.isnan(unmixer.transform(TABLE[:1].assign(strain=9999))).all()  # a new placeholder
    assert np.isnan(unmixer.transform(TABLE[3:4])).all()


def test_scores_and_descriptions_leave_those_rows_out(unmixer):
    assert unmixer.score(TABLE) == pytest.approx(unmixer.score(TABLE[~LOST]))
    assert unmixer.describe(TABLE).equals(unmixer.describe(TABLE[~LOST]))
    assert unmixer.diagnose(TABLE).checks == unmixer.diagnose(TABLE[~LOST]).checks
    drawn = [line.get_ydata() for ax in plots.codes(unmixer, TABLE).axes for line in ax.lines]
    assert drawn and all(np.isfinite(values).all() for values in drawn)
    plt.close("all")
    with pytest.raises(ValueError, match="Every row"):
        unmixer.diagnose(TABLE[LOST])


def test_decoding_gives_the_tables_own_columns(unmixer):
    back = pd.DataFrame(unmixer.inverse_transform(unmixer.transform(TABLE)), columns=TABLE.columns)
    assert back[LOST].isna().all(axis=None) and back[["time", "site"]].isna().all(axis=None)
    assert ((back[SENSORS.columns] - SENSORS).abs().max() < 0.2 * SENSORS.std()).all()
    assert back.hum[0] == pytest.approx(7, abs=5)


def test_a_saved_fit_treats_the_table_the_same(unmixer, tmp_path):
    unmixer.save(tmp_path / "fit")
    loaded = OrthogonalUnmixer.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.transform(TABLE), unmixer.transform(TABLE))
    assert (loaded.dropped_, loaded.metric_) == (unmixer.dropped_, unmixer.metric_)
    assert loaded.diagnose(TABLE) == unmixer.diagnose(TABLE)


def test_parameters_set_after_the_fit_change_nothing_that_it_reports(unmixer):
    changed = pickle.loads(pickle.dumps(unmixer)).set_params(metric="euclidean", drop=None, loops=1)
    assert changed.describe(TABLE).equals(unmixer.describe(TABLE))
    assert changed.diagnose(TABLE) == unmixer.diagnose(TABLE)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fit_that_misses_whole_columns_is_never_quiet(brief):
    box = pd.DataFrame(Z * [15_000, 30, 70], columns=["p", "q", "r"])
    report = brief(metric="euclidean").fit(box[:2000]).diagnose(box[2000:])
    assert report.verdict != "no sign of failure" and "column 'q', column 'r'" in str(report)
    assert brief().fit(box).n_components_ == 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_file_saved_with_its_index_reads_as_the_table_does(brief, separator):
    text = TABLE[:600].to_csv(sep=separator)
    unmixer = brief().fit(pd.read_csv(io.StringIO(text), sep=None, engine="python"))
    assert list(unmixer.dropped_) == ["Unnamed: 0", "time", "hum", "site"]
    assert unmixer.n_components_ == 3


def test_a_file_whose_columns_ran_together_is_refused_with_the_cure(brief):
    with pytest.raises(ValueError, match="separator"):
        brief().fit(pd.read_csv(io.StringIO(TABLE.to_csv(sep=";"))))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_wild_row_doesnt_make_the_columns_look_like_copies(brief, rows):
    rows[9] = 1e9
    assert brief(3).fit(rows).set_aside_["placeholder"] == 1


def test_a_weak_sensors_noise_is_no_factor(brief):
    weak = 0.01 * Z[:, 0] + 0.003 * np.random.default_rng(1).normal(size=len(Z))
    assert brief().fit(SENSORS.assign(weak=weak)).n_components_ == 3


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_images_keep_their_units_and_one_loud_column_among_many_doesnt(brief):
    images = synthetic.blurred_sprite(synthetic.sprite_factors(2000, 0)).numpy()
    assert brief(3, steps=0).fit(images).metric_ == "euclidean"
    spectrum = np.c_[Z @ np.random.default_rng(1).normal(size=(3, 60)), 1e4 * Z[:, 0]]
    assert brief(3, steps=0).fit(spectrum).metric_ == "diagonal"


def test_a_dead_band_is_no_placeholder(brief):
    volts = SENSORS.volts - SENSORS.volts.median()
    table = SENSORS.assign(volts=volts.mask(volts.abs() < 0.1 * volts.std(), 0))
    assert np.isfinite(brief().fit_transform(table)).all()


def test_rows_in_other_units_get_a_warning_with_their_nans(unmixer):
    with pytest.warns(UserWarning, match="rows get NaN.*units changed"):
        assert np.isnan(unmixer.transform(TABLE.assign(celsius=TABLE.celsius + 273))).all()


def test_numbered_columns_are_described_by_their_labels(brief, rows):
    frame = pd.DataFrame(rows, columns=[1, 2, 3])
    assert sorted(brief(steps=0).fit(frame).describe(frame)["columns"]) == [[1], [2], [3]]
    with pytest.raises(ValueError, match="column 3 where the fitted table had column 2"):
        brief().fit(frame).transform(frame[[1, 3, 2]])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_loop_survives_the_change_of_units(brief):
    angle, size = 2 * np.pi * Z[:, 0], 1 + Z[:, 1]
    crank = np.column_stack([size * np.cos(angle), size * np.sin(angle) / 25.4, 300 * size])
    assert brief().fit(crank).kinds_ == ["loop", "interval"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(8, 12))
def test_a_loop_that_unequal_gains_hide_is_found_in_equal_units(seed, brief):
    rng = np.random.default_rng(seed)
    angle, preferred = 2 * np.pi * rng.random((3000, 1)), 2 * np.pi * rng.random(12)
    tuning = np.exp(rng.uniform(1, 5, 12) * (np.cos(angle - preferred) - 1))
    gains, brightness = rng.lognormal(0, 0.9, 12), rng.lognormal(0, 0.35, (3000, 1))
    sensors = gains * rng.normal(brightness * tuning, 0.1)
    unmixer = brief().fit(sensors)
    assert unmixer.kinds_.count("loop") == 1
    assert abs(match(unmixer.transform(sensors), angle, loops=[0]).correlations[0]) > 0.95
