"""The grid: snapping, conflicts, steps and each series' own rhythm."""

import numpy as np
import pytest

from gapmend.engine.cadence import due_cells
from gapmend.engine.grid import Grid, infer_grid
from gapmend.engine.network import Network
from gapmend.models.times import HOUR_MS, MINUTE_MS, parse_time
from tests.engine.driver import START_MS, Driver, at, readings_of, weather


def kept(network):
    return network.mender.window.observed[:, 0].tolist()


def test_the_hour_that_occurs_twice_is_two_ticks():
    network = Network(step="1h")
    network.add_many([("A", "2025-10-26T02:30+02:00", 1), ("A", "2025-10-26T02:30+01:00", 2)])
    network.flush()
    assert kept(network) == [1, 2]
    assert network.time_ms == parse_time("2025-10-26T01:30Z")


def test_stamps_a_little_off_the_grid_snap_to_it():
    stamps = [START_MS + seconds * 1000 for seconds in (2, 598, 1201)]
    driver = Driver().run([("A", stamp, 1.0 + i) for i, stamp in enumerate(stamps)])
    assert kept(driver.network) == [1, 2, 3]
    assert driver.network.time_ms == at(2)
    assert driver.ever("gaps") == []


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("offered", "winner", "conflicts"),
    [
        ([(-1, 5.0), (1, 5.0)], 5.0, 0),
        ([(-1, 5.0), (1, 6.0)], 6.0, 1),
        ([(1, 6.0), (-1, 5.0)], 6.0, 1),
        ([(-1, 5.0), (2, 6.0)], 5.0, 1),
        ([(0, 5.0), (0, 6.0)], 6.0, 0),
    ],
)
def test_the_nearer_stamp_wins_then_the_later_then_the_later_record(
    offered, winner, conflicts, late
):
    contest = [("A", at(3) + minutes * MINUTE_MS, value) for minutes, value in offered]
    others = [("A", at(tick), 0.0) for tick in (0, 1, 2, 4, 5)]
    driver = Driver(step="10min").run(others + contest * (not late)).run(contest * late)
    assert kept(driver.network) == [0, 0, 0, winner, 0, 0]
    counts = driver.network.counts
    assert counts["conflicts"] == conflicts
    assert counts["accepted"] + counts["repeated"] == 7


def test_an_hourly_series_among_quarter_hourly_ones_has_no_gaps():
    quarters = [("B", START_MS + i * 15 * MINUTE_MS, float(i % 7)) for i in range(200)]
    hours = [("A", START_MS + i * HOUR_MS, float(i % 5)) for i in range(50)]
    driver = Driver().run(sorted(quarters + hours, key=lambda reading: reading[1]))
    assert driver.ever("gaps") == driver.ever("imputations") == []


def test_an_hourly_series_misses_only_its_own_turns():
    values = weather(3, 400)
    values[np.arange(400) % 6 != 0, 0] = np.nan
    values[[300, 306], 0] = np.nan
    driver = Driver().run(readings_of(values))
    assert driver.gaps() == [("A", 300, 306, "closed")]
    assert driver.last("gaps")["A", 300].ticks == 2
    assert driver.last("imputations").keys() == {("A", 300), ("A", 306)}
    assert np.argwhere(due_cells(values) & np.isnan(values)).tolist() == [[300, 0], [306, 0]]


def test_a_gap_right_after_the_first_reading_is_found_once_the_rhythm_is_clear():
    values = weather(3, 50)
    values[1:6, 0] = np.nan
    assert Driver().run(readings_of(values)).gaps() == [("A", 1, 5, "closed")]


@pytest.mark.parametrize("seed", range(5))
def test_losing_a_third_of_all_readings_is_no_slower_rhythm(seed):
    values = weather(20, 300)
    values[np.random.default_rng(seed).random(values.shape) < 1 / 3] = np.nan
    assert due_cells(values).all()


def test_a_flaky_link_is_no_slower_rhythm():
    values = weather(2, 400)
    intervals = np.tile([2, 2, 4, 2, 3, 2, 2, 4, 2, 5], 10)
    values[100:, 0] = np.nan
    values[100 + np.cumsum(intervals), 0] = 1 + np.arange(len(intervals))
    assert due_cells(values).all()


def test_a_series_that_halves_its_rate_soon_has_no_gaps():
    values = weather(2, 400)
    values[101::2, 0] = np.nan
    assert not (due_cells(values) & np.isnan(values))[140:].any()


def test_a_missing_code_is_a_gap():
    driver = Driver().run([("A", at(tick), value) for tick, value in enumerate([0, -99999, 0])])
    assert driver.gaps() == [("A", 1, 1, "closed")]
    assert driver.network.counts["missing"] == 1


@pytest.mark.parametrize("late", [False, True])
def test_finer_readings_refine_an_inferred_step_and_none_is_lost(late):
    values = weather(3, 600)
    values[np.arange(600) % 6 != 0, :2] = np.nan
    values[:300, 2] = np.nan
    readings = readings_of(values)
    driver = Driver()
    if late:
        driver.run([reading for reading in readings if reading[0] != "C"])
        readings = [reading for reading in readings if reading[0] == "C"]
    driver.run(readings)
    assert driver.notices[-1] == "the step is now 10min"
    window = driver.network.mender.window
    np.testing.assert_array_equal(window.observed, values[: len(window)])
    assert len(window) >= 599
    assert driver.gaps() == []
    counts = driver.network.counts
    assert counts["accepted"] + counts["repeated"] + driver.network.waiting == 500
    driver.checkpoint()
    driver.crash()


def test_a_step_that_was_set_is_kept_and_the_clashes_are_reported():
    driver = Driver(step="1h").run(readings_of(weather(2, 200)))
    assert driver.network.mender.grid.step_ms == HOUR_MS
    assert "several quantities share a series name" in driver.notices[0]


@pytest.mark.parametrize(
    ("minutes_by_series", "grid"),
    [
        ([[0, 10, 20, 30], [0, 15, 30, 45]], Grid(5 * MINUTE_MS)),
        ([[0, 10, 40]], Grid(10 * MINUTE_MS)),
        ([[360, 1800, 3240, 4680]], Grid(24 * HOUR_MS, 6 * HOUR_MS)),
        ([[53, 113, 130, 173, 233, 293, 353], [56, 116, 176, 236]], Grid(HOUR_MS)),
        ([[14, 74, 134, 194]], Grid(HOUR_MS, 14 * MINUTE_MS)),
        ([[2, 62, 122, 182]], Grid(HOUR_MS)),
        ([[0], [10]], None),
    ],
)
def test_the_grid_is_inferred(minutes_by_series, grid):
    series = np.repeat(range(len(minutes_by_series)), [len(each) for each in minutes_by_series])
    assert infer_grid(series, START_MS + np.concatenate(minutes_by_series) * MINUTE_MS) == grid


@pytest.mark.parametrize("first_minutes", [[13.28], [9, 11.5]])
def test_odd_first_stamps_do_not_settle_the_step(first_minutes):
    driver = Driver()
    for minutes in [*first_minutes, 20, 30, 40, 50, 60]:
        driver.run([("A", START_MS + round(minutes * MINUTE_MS), minutes)])
    assert driver.network.mender.grid == Grid(10 * MINUTE_MS)
