import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from orthobook import OrthogonalUnmixer
from orthobook.unmixer import fitting
from orthobook.unmixer.reading import check_square, check_trainable, read_table, warn_of_few_rows

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def frame(rows):
    return pd.DataFrame(rows, columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    for step in ("chart", "flow"):
        monkeypatch.setattr(fitting, step, lambda *_, **__: pytest.fail("training began"))


def with_one(column, value, dtype=None):
    return column.astype(dtype or column.dtype).mask(column.index == 7, value)


BAD_COLUMNS = {
    "empty": (lambda t: np.nan, "Too few rows.*empty in row 0"),
    "infinity": (lambda t: with_one(t.a**2 + t.b, -np.inf), "infinity in row 7"),
    "text": (lambda t: "north", "text, such as 'north'"),
    "a stray word": (lambda t: with_one(t.a, "n.a.", str), "text, such as 'n.a.' in row 7"),
    "a word among numbers": (lambda t: with_one(t.a, "?", object), r"text, such as '\?'"),
    "decimal commas": (lambda t: t.a.astype(str).str.replace(".", ","), 'decimal=","'),
    "categories": (lambda t: (t.a * 20).round().astype("category"), "categories"),
    "dates": (lambda t: pd.date_range("2020", periods=len(t), tz="UTC"), "dates"),
    "date objects": (lambda t: pd.date_range("2020", periods=len(t)).date, "dates"),
    "durations": (lambda t: pd.to_timedelta(t.a, "s"), "dates or times"),
    "complex": (lambda t: t.a + 1j, "Complex"),
    "boolean": (lambda t: t.a > 0.5, "only two values"),
    "nullable boolean": (lambda t: (t.a > 0.5).astype("boolean"), "only two values"),
    "constant": (lambda t: 0, "constant"),
    "computed constant": (lambda t: t.a / (t.a + t.b) + t.b / (t.a + t.b), "constant"),
    "duplicate": (lambda t: t.b, "a duplicate of column 'b'"),
    "other units": (lambda t: 32 - 1.8 * t.b, "duplicate, of column 'b'"),
    "logarithm": (lambda t: np.log(t.c), "duplicate, of column 'c'"),
    "total": (lambda t: t.a + t.c, "linear function of column 'a' and column 'c'"),
    "float32 total": (lambda t: (9 + t.a + t.c).astype("float32"), "of column 'a' and column 'c'"),
    "overflow": (lambda t: with_one(t.a**2 + t.b, 1e300), "doesn't fit in a float"),
}


@pytest.mark.parametrize(("make", "message"), BAD_COLUMNS.values(), ids=BAD_COLUMNS)
def test_a_bad_column_is_refused_by_name_before_training(frame, make, message):
    table = frame.assign(culprit=make)
    untouched = table.copy()
    with pytest.raises(ValueError, match=message) as error:
        OrthogonalUnmixer(4, drop=None, progress=False).fit(table)
    assert "column 'culprit'" in str(error.value)
    pd.testing.assert_frame_equal(table, untouched)


def test_dates_in_another_librarys_frame_are_refused(rows):
    class Frame:
        """What polars offers: named columns, and as one array, dates turned into numbers."""

        columns = ["a", "day"]

        def __getitem__(self, name):
            return rows[:, 0] if name == "a" else np.arange(400).astype("datetime64[D]")

        def __array__(self, *_, **__):
            return rows[:, :2]

    with pytest.raises(ValueError, match="column 'day' holds dates"):
        OrthogonalUnmixer(drop=None).fit(Frame())


def test_a_bfloat16_tensor_is_read_exactly():
    values = [[1.5, -2.0], [0.125, 2.0**100]]
    assert read_table(torch.tensor(values, dtype=torch.bfloat16)).rows.tolist() == values


def test_columns_without_names_go_by_position(rows):
    listed = rows.tolist()
    listed[5][2] = "oops"
    with pytest.raises(ValueError, match="column 2 holds text, such as 'oops' in row 5"):
        OrthogonalUnmixer().fit(listed)


@pytest.mark.parametrize(
    "gap",
    [
        lambda c: with_one(c, np.nan),
        lambda c: with_one(c, None, object),
        lambda c: with_one((c * 99).round(), pd.NA, "Int64"),
        lambda c: with_one(c, " ", str),
    ],
    ids=["NaN", "None", "nullable", "a space"],
)
def test_each_kind_of_empty_cell_marks_its_row(frame, gap):
    assert np.flatnonzero(read_table(frame.assign(b=gap(frame.b))).gappy).tolist() == [7]


def test_a_masked_value_is_an_empty_cell(rows):
    np.testing.assert_array_equal(
        read_table(np.ma.masked_greater(rows, 2.5)).gappy, rows[:, 2] > 2.5
    )


@pytest.mark.parametrize("cell", ["n.a.", np.inf])
@pytest.mark.parametrize(
    ("label", "shown"),
    [("run {}".format, "'run 7'"), (lambda i: pd.Timestamp(i, unit="D"), "1970-01-08 00:00:00")],
)
def test_an_error_names_a_row_by_its_label_and_not_by_its_place(frame, cell, label, shown):
    table = frame.assign(b=with_one(frame.b, cell, object)).rename(index=label)[::-1]
    with pytest.raises(ValueError, match=f"column 'b' .* in row {shown}"):
        OrthogonalUnmixer().fit(table)


@pytest.mark.parametrize(
    ("shape", "factors", "message"),
    [
        ((400,), None, "Expected a 2D table"),
        ((20, 20, 3), None, "Expected a 2D table"),
        ((0, 3), None, "0 sample"),
        ((11, 3), 3, "Too few rows.* at least 12"),
        ((3, 400), 2, "Too few rows"),
        ((400, 1), None, "1 feature"),
        ((400, 30), 17, "limit of 16"),
        ((400, 3), 4, "only 3 columns"),
    ],
)
def test_a_table_of_the_wrong_size_is_refused(shape, factors, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalUnmixer(factors).fit(np.random.default_rng(0).random(shape))


def test_sparse_data_and_names_of_mixed_types_are_refused(rows):
    with pytest.raises(TypeError, match="toarray"):
        OrthogonalUnmixer().fit(sparse.csr_array(rows))
    with pytest.raises(TypeError, match="Feature names"):
        OrthogonalUnmixer().fit(pd.DataFrame(rows, columns=["a", "b", 0]))


FORMS = {
    "integers": lambda x: x.astype(np.int32),
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "Fortran order": np.asfortranarray,
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "lists": np.ndarray.tolist,
    "objects": lambda x: x.astype(object),
    "decimals": lambda x: pd.DataFrame(x).map(Decimal),
    "nullable": lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "Float32"}),
    "repeated index": lambda x: pd.DataFrame(x.astype(object), index=[0] * len(x)),
    "tensor": lambda x: torch.tensor(x, requires_grad=True),
}


@pytest.mark.parametrize("convert", FORMS.values(), ids=FORMS)
def test_every_form_of_a_good_table_gives_the_same_numbers(rows, convert):
    whole = (1000 * rows).round()
    table = read_table(convert(whole))
    check_trainable(table, 3)
    assert table.rows.dtype == np.float64
    np.testing.assert_array_equal(table.rows, whole)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6), (1e6, 2e9), ([1, 1, 1e-6], 0)]
)
def test_units_cause_no_refusal(rows, scale, shift):
    assert check_trainable(read_table(rows * scale + shift), 3) is None


def test_with_fewer_factors_columns_may_be_constant_or_repeated(frame):
    pixels = frame.assign(border=0.0, again=frame.a, lit=frame.b > 1)
    assert check_trainable(read_table(pixels), 3) is None
    with pytest.raises(ValueError, match="Every column"):
        OrthogonalUnmixer(2, drop=None).fit(np.ones((400, 3)))


def test_a_doubtful_table_gets_a_warning(frame):
    with pytest.warns(UserWarning, match="column 'c' has only 4 distinct values"):
        check_square(read_table(frame.assign(c=frame.c.round())))
    with pytest.warns(UserWarning, match="299 rows are few for 3 factors"):
        warn_of_few_rows(299, 3)


@pytest.mark.parametrize(("count", "cause"), [(17, "limit of 16"), (5000, "only 4096 columns")])
def test_images_without_a_possible_count_are_refused_before_any_copy(count, cause):
    images = np.zeros((2000, 4096), np.uint8)
    tracemalloc.start()
    with pytest.raises(ValueError, match=cause):
        OrthogonalUnmixer(count).fit(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 10


def test_object_columns_dont_each_cost_a_copy_of_the_frame(rows, monkeypatch):
    wide, copy, widths = np.tile(rows[:5], 100), pd.DataFrame.copy, []
    monkeypatch.setattr(
        pd.DataFrame, "copy", lambda self, **how: widths.append(self.shape[1]) or copy(self, **how)
    )
    np.testing.assert_array_equal(read_table(wide.astype(object)).rows, wide)
    assert sum(widths) <= wide.shape[1]
