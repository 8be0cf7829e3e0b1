import numpy as np
import pandas as pd
import polars as pl
import pytest

import gapmend
from tests.similarity import oracle


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    base = rng.normal(size=240)
    columns = {"base": base, "z": 3 * base + 1, "b": -2 * base, "noise": rng.normal(size=240)}
    times = pd.date_range("2025-03-28", periods=240, freq="h", tz="Europe/Zurich", name="time")
    return pd.DataFrame(columns, times)


def test_order_is_by_size_and_ties_go_by_name(frame):
    ranked = gapmend.rank(frame, base="base").query("measure == 'pcc'")
    assert ranked.reference.tolist() == ["b", "z", "noise"]
    assert ranked.value.tolist()[:2] == [-1, 1]
    assert ranked["rank"].tolist() == [1, 2, 3]


def test_each_kind_comes_back_as_itself_with_the_same_values(frame):
    array = frame.to_numpy()
    array.flags.writeable = False
    given = frame, pl.from_pandas(frame.reset_index()), array
    results = [gapmend.rank(table, top=3, bucket_width=np.float64(0.5)) for table in given]
    assert [type(result) for result in results] == [pd.DataFrame, pl.DataFrame, np.ndarray]
    sizes = [np.abs(np.asarray(result["value"])).tolist() for result in results]
    assert sizes[0] == sizes[1] == sizes[2]
    row = results[2][results[2]["measure"] == "cms"][-1]
    wanted = oracle.cms(array[:, row["series"]], array[:, row["reference"]], 0.5)
    assert row["value"] == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize(
    ("options", "overlap"),
    [
        ({}, 240),
        ({"window": "2d"}, 48),
        ({"window": 30, "end": "2025-03-28T19:00"}, 20),
        ({"start": "2025-03-30", "end": "2025-03-30"}, 23),  # the clocks went forward
        ({"end": "2025-03-28T10:00Z"}, 12),
        ({"start": pd.Timestamp("2025-04-06 20:00", tz="Europe/Zurich")}, 5),
        ({"exclude": [{"to": "2025-03-28"}]}, 215),
    ],
)
def test_periods(frame, options, overlap):
    assert set(gapmend.rank(frame, **options).overlap) == {overlap}


def test_the_default_window_is_everything_unless_it_is_named():
    days = pd.DataFrame(
        np.random.default_rng(0).normal(size=(600, 2)), pd.date_range("2020", periods=600)
    )
    assert set(gapmend.rank(days).overlap) == {600}
    assert set(gapmend.rank(days, window="450d").overlap) == {450}


def test_missing_codes_do_not_count_and_stay_in_the_input(frame):
    frame.iloc[3, 0], frame.iloc[4, 0] = -9999, np.inf
    before = frame.to_numpy(copy=True)
    assert set(gapmend.rank(before, base=0)["overlap"]) == {238}
    np.testing.assert_array_equal(before, frame)


def test_no_pair_gives_an_empty_table(frame):
    assert len(gapmend.rank(frame[["base"]])) == len(gapmend.rank(np.ones((9, 2)))) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "nosie"}, "did you mean 'noise'"),
        ({"start": "2031-01-01"}, "no row lies in that period"),
        ({"start": "soon"}, "not a time"),
        ({"bucket_width": 0}, "bucket_width"),
        ({"bucket_width": np.nan}, "bucket_width"),
        ({"topp": 3}, "did you mean `top`"),
    ],
)
def test_bad_options(frame, options, message):
    with pytest.raises(gapmend.GapmendError, match=message):
        gapmend.rank(frame, **options)


@pytest.mark.parametrize(
    "series",
    [
        [0, 1, None, 2, 3],
        np.array([0, 1, np.inf, 2, 3], np.float32),
        np.ma.masked_equal([0, 1, 99, 2, 3], 99),
        pd.Series([0, 1, None, 2, 3], dtype="Int64"),
        pl.Series([0, 1, None, 2, 3]),
    ],
)
def test_a_pair_in_any_form(series):
    assert gapmend.pcc(series, [1, 3, 50, 2, 4]) == 0.8


def test_pandas_series_meet_by_their_index(frame):
    assert gapmend.pcc(frame.base[10:], frame.z[:-10]) == 1


@pytest.mark.parametrize("other", [[1, 2], ["a", "b", "c"], [[1, 2, 3]], [1, 2, 1e101]])
def test_bad_pairs(other):
    with pytest.raises(gapmend.GapmendError):
        gapmend.cms([1, 2, 3], other, 1)


def test_rolling_pcc_takes_a_duration(frame):
    found = gapmend.rolling_pcc(frame, "1d", min_overlap=24)
    np.testing.assert_allclose(found[:, 0, 3], frame.base.rolling(24).corr(frame.noise), atol=1e-9)
