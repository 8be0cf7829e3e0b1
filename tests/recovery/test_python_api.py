import doctest
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gapmend
from gapmend.api import filling
from tests.recovery.scenes import fill, hide, temperatures, with_gaps

OBSERVED = with_gaps(temperatures(300, 3))
TIMES = pd.date_range("2024-10-04", periods=300, freq="h", tz="UTC", name="time")
FRAME = pd.DataFrame(OBSERVED, TIMES, ["a", "b", "c"])


def test_the_documented_examples_hold():
    page = Path(__file__).parents[2] / "docs" / "python.md"
    flags = doctest.NORMALIZE_WHITESPACE
    for failed, attempted in (
        doctest.testfile(str(page), module_relative=False, optionflags=flags),
        doctest.testmod(filling),
    ):
        assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("live", [False, True])
def test_frames_come_back_in_kind_with_the_engines_estimates(live):
    expected = np.where(np.isnan(OBSERVED), fill(OBSERVED, live).value, OBSERVED)
    for table in (FRAME, pl.from_pandas(FRAME.reset_index())):
        filled = gapmend.fill(table, live=live)
        assert type(filled) is type(table)
        np.testing.assert_array_equal(filled[["a", "b", "c"]].to_numpy(), expected)
    np.testing.assert_array_equal(FRAME.to_numpy(), OBSERVED)


def test_a_read_only_array_works_and_observed_values_come_back_bit_for_bit():
    array = OBSERVED / 3
    array[5, 0], array[6, 1] = -0.0, 1e9
    array.flags.writeable = False
    filled, known = gapmend.fill(array), ~np.isnan(array)
    assert filled[known].tobytes() == array[known].tobytes()
    assert not np.isnan(filled).any()


def test_the_report_has_an_interval_for_each_missing_cell():
    filled, report = gapmend.fill(FRAME, report=True)
    assert len(report) == np.isnan(OBSERVED).sum()
    assert (report["lower"] < report["value"]).all()
    assert (report["value"] < report["upper"]).all()
    assert [filled.at[row.time, row.series] for row in report.itertuples()] == list(report["value"])


def test_settings_may_be_numpy_numbers_or_none():
    bounds = np.float64(12), np.int64(18)
    filled = gapmend.fill(OBSERVED, method="cd", cd_rank=np.int64(2), bounds=bounds, kind=None)
    assert filled[np.isnan(OBSERVED)].max() == 18


def test_an_empty_column_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match="no readings, so left empty: 2") as caught:
        gapmend.fill(hide(OBSERVED, slice(None), 2))
    assert caught[0].filename == __file__


def test_an_unknown_setting_names_the_nearest():
    with pytest.raises(gapmend.GapmendError, match="did you mean `max_gap`"):
        gapmend.fill(OBSERVED, maxgap=2)
