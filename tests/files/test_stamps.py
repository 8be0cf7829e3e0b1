"""Stamps off the grid, clock changes, mixed cadences and calendars."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapmend.models.errors import GapmendError
from tests.files.samples import ms, only, read

AUTUMN = ["01:00", "01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]


def table(stamps, values=None, day=""):
    values = range(1, len(stamps) + 1) if values is None else values
    return "time,A\n" + "".join(f"{day}{t},{v}\n" for t, v in zip(stamps, values, strict=True))


def column(dataset):
    return only(dataset).values[:, 0].tolist()


def test_offsets_tell_the_repeated_hour_apart():
    dataset = read(table(["2025-10-26T02:30+02:00", "2025-10-26T02:30+01:00"]))
    assert only(dataset).times_ms().tolist() == [ms("2025-10-26T00:30"), ms("2025-10-26T01:30")]


@pytest.mark.parametrize("values", [range(7), [0] * 7])
def test_the_repeated_hour_is_refused_without_a_zone(values):
    with pytest.raises(GapmendError, match=r"lines 4 and 6: 2025-10-26T02:00 .*--timezone"):
        read(table(AUTUMN, values, "2025-10-26 "))


@pytest.mark.parametrize("order", [range(7), range(6, -1, -1), [0, 1, 2, 4, 3, 5, 6]])
def test_a_zone_resolves_the_repeated_hour(order):
    text = table([AUTUMN[i] for i in order], order, "2025-10-26 ")
    dataset = read(text, timezone="Europe/Zurich")
    assert column(dataset) == list(range(7))
    assert only(dataset).times_ms()[0] == ms("2025-10-25T23:00")


def test_each_station_passes_the_repeated_hour_on_its_own():
    lines = [f"2025-10-26 {t},{s},{i}\n" for s in "AB" for i, t in enumerate(AUTUMN)]
    dataset = read("time,series,value\n" + "".join(lines), timezone="Europe/Zurich")
    assert only(dataset).values.tolist() == [[i, i] for i in range(7)]


def test_the_skipped_hour():
    spring = ["01:00", "01:30", "03:00", "03:30"]
    assert column(read(table(spring, day="2025-03-30 "), timezone="Europe/Zurich")) == [1, 2, 3, 4]
    with pytest.raises(GapmendError, match=r"line 3: .* skipped 2025-03-30T02:00.*\+01:00"):
        read(table(["01:00", "02:00"], day="2025-03-30 "), timezone="Europe/Zurich")


def test_a_fixed_offset():
    dataset = read(table(["01:00", "02:00"], day="2025-03-30 "), timezone="-03:30")
    assert only(dataset).times_ms()[0] == ms("2025-03-30T04:30")


def test_stamps_snap_but_readings_keep_their_own():
    dataset = read(table(["00:00:02", "00:09:58", "00:20:01"], day="2025-01-01 "))
    start = ms("2025-01-01")
    assert (only(dataset).times_ms() - start).tolist() == [0, 600_000, 1_200_000]
    assert column(dataset) == [1, 2, 3]
    assert (dataset.readings["default"].time_ms - start).tolist() == [2000, 598_000, 1_201_000]


@pytest.mark.parametrize(("early", "conflicts"), [(5, 0), (4, 1)])
def test_two_readings_for_one_tick(early, conflicts):
    stamps = ["09:30", "09:40", "09:50", "09:59", "10:01", "10:10", "10:20"]
    dataset = read(table(stamps, [1, 2, 3, early, 5, 6, 7], "2025-01-01 "))
    assert column(dataset) == [1, 2, 3, 5, 6, 7]
    assert len(dataset.warnings) == conflicts
    assert ("1 reading repeated" in dataset.summary) == (not conflicts)
    assert all("1 conflicting reading" in w and "lines 5 and 6" in w for w in dataset.warnings)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-3, 3), st.booleans()), min_size=1))
def test_the_nearer_then_the_later_stamp_then_the_later_row_wins(extra):
    readings = [(tick, 100, True) for tick in range(6)] + extra
    stamps = [datetime(2025, 1, 1) + timedelta(seconds=600 * t + off) for t, off, _ in readings]
    values = [row if present else "" for row, (_, _, present) in enumerate(readings)]
    expected = [
        max(
            (-abs(off), off, row) for row, (t, off, has) in enumerate(readings) if t == tick and has
        )[2]
        for tick in range(6)
    ]
    assert column(read(table(stamps, values), settings={"step": "10min"})) == expected


def test_finer_readings_late_in_a_file_refine_the_step():
    minutes = [*range(0, 180_000, 60), *range(180_000, 186_000, 10)]
    dataset = read(table(np.datetime64("2024-01-01T00:00") + np.array(minutes)))
    assert only(dataset).grid.step_ms == 600_000
    assert np.isfinite(column(dataset)).sum() == len(minutes)


def test_loggers_that_each_keep_their_own_time():
    start = np.datetime64("2024-01-01T00:00:00")
    lines = [f"{start + 600 * i + 3},{i},\n{start + 600 * i + 41},,{-i}\n" for i in range(20)]
    assert only(read("time,A,B\n" + "".join(lines))).values.tolist() == [[i, -i] for i in range(20)]


@pytest.mark.parametrize("day", ["01", "15"])
def test_months_are_even_steps(day):
    months = np.delete(np.datetime64("1900-01") + np.arange(1200), 500)
    dataset = read(table([f"{month}-{day}" for month in months]))
    assert np.flatnonzero(np.isnan(column(dataset))).tolist() == [500]
    assert len(column(dataset)) == 1200


@pytest.mark.parametrize("time_format", [None, "%s"])
@pytest.mark.parametrize("first", [1_710_201_600, 1_801_009_800, 1_801_010_400])
def test_seconds_that_look_like_compact_dates(first, time_format):
    seconds = first + 600 * np.arange(7)
    dataset = read(table(seconds), time_format=time_format)
    assert only(dataset).times_ms().tolist() == (1000 * seconds).tolist()


def test_a_long_pause_is_no_stray_stamp():
    days = np.datetime64("2020-06-01") + np.r_[0:60, 1095:1155]
    assert len(column(read(table(days)))) == 1155
