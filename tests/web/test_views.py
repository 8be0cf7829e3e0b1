"""The engine's side of the views, against what the engine published."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapmend.engine import downsampling
from gapmend.engine.downsampling import gaps_of, rows_between, status_map, trace
from gapmend.engine.network import Network
from gapmend.engine.views import Snapshot
from tests.engine.driver import STEP_MS, Driver, at, readings_of, tick_of, weather

TICKS = 700
ALL = slice(0, TICKS)
RETIRED, HOURLY, STUCK = 3, 4, 5


@pytest.fixture(scope="module")
def values():
    values = weather(8, TICKS)
    values[[100, 101, 102, 127, 128, 129, 300], 0] = values[-5:, 0] = np.nan
    values[200:260, 1] = values[-50:, 2] = values[400:, RETIRED] = np.nan
    values[np.arange(TICKS) % 6 != 0, HOURLY] = values[[360, 366], HOURLY] = np.nan
    values[-150:, STUCK] = values[-150, STUCK]
    values[500, 6] = 1000
    return values


@pytest.fixture(scope="module")
def driver(values):
    driver = Driver(step="10min", max_gap=40, retire_after=200, grace=0)
    driver.run(readings_of(values))
    driver.run([(name, at(TICKS - 1), math.nan) for name in "AC"])
    assert driver.network.time_ms == at(TICKS - 1)
    return driver


@pytest.fixture(scope="module")
def view(driver):
    return Snapshot(driver.network).window


def test_each_series_has_its_condition(view, values):
    found = {each.name: each for each in view.series()}
    odd = {name: each.condition for name, each in found.items() if each.condition != "reporting"}
    assert odd == {"A": "missing", "C": "missing", "D": "retired", "F": "stuck"}
    assert (tick_of(found["A"].last_reading), found["A"].last_value) == (694, values[694, 0])
    assert view.condition_counts() == {"reporting": 4, "missing": 2, "stuck": 1, "retired": 1}
    assert (view.withheld_gap_count(), view.longest_outage_ms()) == (1, 50 * STEP_MS)


def test_gaps_are_those_published(driver, view):
    def fields(gap):
        return gap.start, gap.end, gap.ticks, gap.status, gap.reason

    published = [gap for gap in driver.last("gaps").values() if gap.status != "withdrawn"]
    still_open = {gap.series: fields(gap) for gap in published if gap.status == "open"}
    assert {gap.series: fields(gap) for gap in view.open_gaps()} == still_open
    for column, name in enumerate(view.names):
        own = sorted((fields(gap) for gap in published if gap.series == name), reverse=True)
        assert list(map(fields, gaps_of(view, column, 20))) == own
        assert list(map(fields, gaps_of(view, column, 2))) == own[:2]


def test_a_trace_holds_the_readings_and_the_published_estimates(driver, view, values):
    published, seen = driver.last("imputations"), set()
    for column, name in enumerate(view.names):
        found = trace(view, column, ALL, 1000)
        ticks = ((found.time_ms - at(0)) // STEP_MS).tolist()
        np.testing.assert_array_equal(found.observed, values[ticks, column])
        assert set(np.flatnonzero(~np.isnan(values[:, column]))) <= set(ticks)
        shown = {
            tick: (status, *figures)
            for tick, status, *figures in zip(
                ticks, found.status, found.estimate, found.lower, found.upper, strict=True
            )
            if status in ("provisional", "final")
        }
        assert shown == {
            tick: (each.status, *np.float32([each.value, each.lower, each.upper]))
            for (series, tick), each in published.items()
            if series == name and each.status in ("provisional", "final")
        }
        seen.update(found.status)
    assert seen == {"observed", "doubted", "provisional", "final", "withheld"}


def test_a_reference_is_shown_without_its_spike(view):
    assert trace(view, 6, ALL, 1000).observed.max() == 1000
    assert trace(view, 6, ALL, 1000, estimates=False).observed.max() < 100


@given(st.integers(0, 7), st.integers(0, 350), st.integers(351, TICKS), st.integers(8, 300))
def test_thinning_keeps_real_ticks_extremes_and_gaps(view, column, start, stop, points):
    full, thin = (trace(view, column, slice(start, stop), each) for each in (TICKS, points))
    assert len(thin.time_ms) <= points
    kept = np.isin(full.time_ms, thin.time_ms)
    for name in ("time_ms", "observed", "estimate", "lower", "upper", "status"):
        np.testing.assert_array_equal(np.array(getattr(full, name))[kept], getattr(thin, name))
    either = np.fmax(full.observed, full.estimate)
    for peak in (either, -either, full.upper.astype(float) - full.lower):
        assert np.nanmax(peak[kept], initial=-np.inf) == np.nanmax(peak, initial=-np.inf)
    assert ("withheld" in thin.status) == ("withheld" in full.status)
    if column == 7:
        assert np.diff(thin.time_ms).max(initial=0) <= thin.spacing_ms


@given(st.integers(0, TICKS), st.integers(0, TICKS), st.integers(1, 300))
def test_the_map_shows_the_worst_of_each_column(view, start, stop, columns):
    rows = slice(*sorted((start, stop)))
    found = status_map(view, rows, columns)
    times = np.array([at(row) for row in range(TICKS)[rows]], np.int64)
    turns = np.bincount((times - found.first_ms) // found.column_ms)
    assert len(turns) <= columns + 1
    for column, digits in enumerate(found.rows):
        whole, statuses = trace(view, column, rows, TICKS), [[] for _ in turns]
        for time_ms, status in zip(whole.time_ms, whole.status, strict=True):
            statuses[(time_ms - found.first_ms) // found.column_ms].append(status)
        period = 6 if column == HOURLY else 1
        expected = [
            _cell(each, count / period) for each, count in zip(statuses, turns, strict=True)
        ]
        assert list(map(int, digits)) == expected


def _cell(statuses, turns):
    if "withheld" in statuses:
        return downsampling.HELD_BACK
    if filled := sum(status in ("provisional", "final") for status in statuses):
        return downsampling.FILLED + min(math.ceil(round(4 * filled / turns, 9)), 4) - 1
    return downsampling.OBSERVED if statuses else downsampling.NOT_DUE


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [(3, 5, (3, 6)), (2.5, 5.5, (3, 6)), (-9, 1e6, (0, TICKS)), (-9, -5, (0, 0)), (9, 3, (9, 9))],
)
def test_a_range_includes_both_ends(view, first, last, expected):
    assert rows_between(view, at(first), at(last)) == slice(*expected)


def test_recomputed_rankings_are_those_published(driver, view):
    recomputed, ticks = view.rank_recent(driver.network.settings)
    assert ticks == TICKS
    assert view.rankings == driver.last("rankings")
    for name, published in view.rankings.items():
        assert (recomputed[name].time, recomputed[name].pcc) == (published.time, published.pcc)
        assert recomputed[name].cms == published.cms


def test_a_view_is_right_for_as_long_as_it_says_that_it_is_intact():
    values, driver, slid = weather(2, 1500), Driver(step="10min", window=100), 0
    driver.run(readings_of(values[:50]))
    for start in range(50, 1500, 50):
        snapshot = Snapshot(driver.network)
        assert snapshot.is_current(driver.network)
        driver.run(readings_of(values[start : start + 50], start))
        assert not snapshot.is_current(driver.network)
        view = snapshot.window
        if view.is_intact:
            np.testing.assert_array_equal(view.observed, values[start - len(view.observed) : start])
        slid += not view.is_intact
    assert 0 < slid < 15


def test_a_network_without_ticks_has_no_window():
    snapshot = Snapshot(Driver().run([("A", at(0), 1.0)]).network)
    assert (snapshot.window, snapshot.waiting) == (None, 1)


def test_a_window_that_grows_leaves_its_last_view_readable():
    network = Network(step="10min")
    network.add_many(readings_of(weather(3, 100)))
    view, before = Snapshot(network).window, network.mender.window.observed.copy()
    network.add_many(readings_of(weather(3, 2000), 100))
    assert view.is_intact
    np.testing.assert_array_equal(view.observed, before)
