"""Data frames and arrays come back as what they were."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gapmend
from gapmend.api.frames import read_frame
from gapmend.models.settings import Settings

LINE = np.array([1.0, 2, 3, np.nan, 5, 6, 7])
WHOLE = np.arange(1.0, 8)
HOURS = pd.date_range("2024-03-31", periods=7, freq="h", tz="Europe/Zurich", name="when")
FIXED = pd.date_range("2024-01-01T00:00+05:30", periods=7, freq="h")
INDEXES = {
    "zoned": HOURS,
    "fixed offset": FIXED,
    "naive seconds": pd.date_range("2024-01-01", periods=7, freq="10min", unit="s"),
    "months": pd.period_range("2024-01", periods=7, freq="M"),
    "text": pd.Index([f"2024-01-0{day}" for day in range(1, 8)]),
    "dates": pd.Index(pd.date_range("2024-01-01", periods=7).date),
}


def fill(table, **options):
    return gapmend.fill(table, method="cd", **options)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(7,), (7, 1)])
def test_read_only_arrays(dtype, shape):
    array = LINE.astype(dtype).reshape(shape)
    array.flags.writeable = False
    filled = fill(array)
    assert (filled.dtype, filled.shape) == (dtype, shape)
    np.testing.assert_allclose(filled.ravel(), WHOLE)


def test_masked_integers_and_the_report():
    filled, report = fill(np.ma.masked_equal([1, 2, 3, 0, 5, 6, 7], 0), report=True)
    np.testing.assert_allclose(filled, WHOLE)
    assert report.select("series", "time").rows() == [("0", 3)]


def test_an_array_is_not_copied():
    array = np.ones((5, 2))
    assert np.shares_memory(read_frame(array, Settings()).networks["default"].values, array)


@pytest.mark.parametrize("table", ["a.csv", np.ones((2, 2, 2)), np.ones((0, 2)), {"a": [1]}])
def test_what_is_no_table(table):
    with pytest.raises(gapmend.GapmendError, match="time by series"):
        fill(table)


@pytest.mark.parametrize(
    "index", [*INDEXES.values(), pd.Index(list("gfedcba")), pd.RangeIndex(3, 10)]
)
def test_pandas_keeps_its_index_and_labels(index):
    frame = pd.DataFrame({7: LINE, "note": list("abcdefg")}, index=index)
    before = frame.copy()
    pd.testing.assert_frame_equal(fill(frame), frame.fillna({7: 4.0}))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("name", INDEXES)
def test_absent_rows_appear(name):
    whole = pd.Series(WHOLE, INDEXES[name], name="A")
    pd.testing.assert_series_equal(fill(whole.drop(whole.index[3])), whole, check_freq=False)


def test_rows_keep_their_order_if_none_is_added():
    frame = pd.DataFrame({"time": HOURS, "A": LINE}).iloc[[3, 0, 6, 1, 2, 5, 4]]
    pd.testing.assert_frame_equal(fill(frame), frame.fillna({"A": 4.0}))


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        ("Int16", "Float64"),
        ("Float32", "Float32"),
        ("float32", "float32"),
        ("double[pyarrow]", "double[pyarrow]"),
        (object, float),
    ],
)
def test_pandas_types(given, returned):
    filled = fill(pd.Series(LINE).astype(given))
    pd.testing.assert_series_equal(filled, pd.Series(WHOLE).astype(returned))


def test_long_pandas_in_columns_and_in_an_index():
    whole = pd.DataFrame(
        {
            "station": pd.Categorical(["A"] * 7 + ["B"] * 7),
            "when": HOURS.append(HOURS),
            "height": [400] * 7 + [900] * 7,
            "t": np.r_[WHOLE, 2 * WHOLE],
        }
    )
    pd.testing.assert_frame_equal(fill(whole.drop(3)), whole, atol=0.5)
    indexed = whole.set_index(["station", "when"])
    filled, report = fill(indexed.drop(indexed.index[3]), report=True)
    pd.testing.assert_frame_equal(filled, indexed, atol=0.5)
    assert report[["series", "time"]].to_numpy().tolist() == [["A", HOURS[3]]]


def test_flags():
    filled = fill(pd.DataFrame({"A": LINE}, HOURS), flags=True)
    assert filled["A_flag"].tolist() == ["observed"] * 3 + ["estimated"] + ["observed"] * 3


def test_polars():
    whole = pl.DataFrame(
        {
            "time": pl.Series(HOURS),
            "id": pl.Series(["x"] * 7, dtype=pl.Categorical),
            "t": WHOLE,
            "ok": True,
        }
    )
    assert fill(whole[[0, 1, 2, 4, 5, 6]].lazy()).equals(whole)
    assert fill(whole).schema == whole.schema
    assert fill(pl.Series("A", [1, 2, 3, None, 5, 6, 7])).equals(pl.Series("A", WHOLE))
    assert fill(pl.DataFrame({"A": LINE}), report=True)[1]["time"].to_list() == [3]


def test_messages_name_keywords():
    with pytest.raises(gapmend.GapmendError, match=r"row 0: .*`day_first`"):
        fill(pd.DataFrame({"date": ["01/02/2024", "02/02/2024"], "A": [1.0, 2.0]}))
    with pytest.raises(gapmend.GapmendError, match="several columns named 'A'"):
        fill(pd.DataFrame(np.ones((3, 2)), columns=["A", "A"]))


def test_pandas_is_not_imported_for_others():
    script = (
        "import sys, polars as pl; from gapmend.api.frames import *;"
        "read_frame(pl.DataFrame({'A': [1.0, 2.0]}), Settings()); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
