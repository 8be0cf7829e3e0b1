"""What real stations do, and what has to come of it."""

import numpy as np
import pytest

from gapmend.engine.filling import fill_table
from gapmend.engine.recovery.method import Withheld
from gapmend.models.settings import network_settings
from gapmend.models.times import MINUTE_MS
from gapmend.simulation import simulate
from tests.recovery.scenes import (
    as_table,
    drift,
    fill,
    hide,
    humidities,
    radiation,
    temperatures,
    with_gaps,
)

_ = np.nan
both_ways = pytest.mark.parametrize("live", [False, True])
# TKCM answers with past values of the series itself, so it cannot pass a record.
extrapolating = pytest.mark.parametrize("method", ["auto", "cd", "cd-segmented"])


def test_a_missing_code_is_a_gap():
    assert fill([0, -99999, 0]).value[1, 0] == 0


@both_ways
def test_humidity_never_passes_100(method, live):
    result = fill(with_gaps(humidities(600)), live, method=method)
    assert np.nanmax(result.upper[100:]) == np.nanmax(result.value[100:]) == 100


@both_ways
def test_radiation_never_falls_below_0(method, live):
    result = fill(with_gaps(radiation(600)), live, method=method)
    assert np.nanmin(result.lower[100:]) == np.nanmin(result.value[100:]) == 0


def test_set_bounds_hold(method):
    result = fill(with_gaps(temperatures(400)), method=method, bounds=[12, 18])
    assert (np.nanmin(result.lower), np.nanmax(result.upper)) == (12, 18)


@extrapolating
@both_ways
def test_a_frost_after_a_summer_breaks_the_record(method, live):
    truth = temperatures(700)
    truth += 1.5 - truth.min()
    truth[600:660] -= 25 * np.sin(np.linspace(0, np.pi, 60))[:, None]
    result = fill(hide(truth, np.r_[500:560, 600:660]), live, method=method)
    coldest = truth[:, 0].argmin()
    assert result.value[coldest, 0] < 0.6 * truth[coldest, 0] < -3
    assert result.width[coldest, 0] > result.width[coldest - 100, 0]


@extrapolating
@both_ways
def test_a_record_flood_is_followed(method, live):
    random = np.random.default_rng(0)
    flow = np.exp(0.3 * drift(random, 700, 1, 30) + 0.04 * drift(random, 700, 5, 10))
    flow[610:660] *= 1 + 9 * np.interp(np.arange(50), [0, 4, 20, 49], [0, 1, 0.3, 0])[:, None]
    truth = (flow * [20, 5, 80, 12, 40]).round(2)
    result = fill(hide(truth, np.r_[500:560, 600:660]), live, method=method)
    peak = truth[:, 0].argmax()
    assert truth[peak, 0] > 3 * truth[:600, 0].max()
    assert result.value[peak, 0] == pytest.approx(truth[peak, 0], rel=0.3)
    assert result.width[peak, 0] > 1.5 * result.width[peak - 100, 0]


def test_rain_that_nobody_measured_is_withheld(method):
    amounts = np.tile(np.r_[12.5, [_] * 24, 1][:, None], 3)
    result = fill(amounts, method=method, kind="precipitation")
    assert np.isnan(result.value).all()
    assert (result.withheld[1:25] == Withheld.NO_SUPPORT).all()
    live = fill(amounts, live=True, method=method, kind="precipitation")
    assert np.isnan(live.value[2:]).all()


def test_a_direction_takes_the_short_way_round(method):
    value = fill([350, _, 10], method=method, kind="direction").value[1, 0]
    assert 0 <= value < 360
    assert min(value, 360 - value) < 5


def test_a_gap_longer_than_max_gap_stays_empty_as_a_whole():
    result = fill([1, _, _, _, 5, 6, _, _, 9], max_gap=2)
    assert result.withheld[1:4, 0].tolist() == [Withheld.TOO_LONG] * 3
    assert np.isnan(result.value[:, 0]).tolist() == [True] * 6 + [False, False, True]


def test_live_a_gap_is_filled_until_it_outgrows_max_gap():
    result = fill(hide(temperatures(300), slice(250, 260)), live=True, max_gap="3h")
    assert result.withheld[250:260, 0].tolist() == [Withheld.NO] * 3 + [Withheld.TOO_LONG] * 7


def test_a_late_start_and_an_early_end_are_gaps_up_to_retire_after():
    truth = temperatures(400)
    observed = hide(hide(truth, np.r_[:48, 351:400], 0), np.r_[:49, 100:200, 352:400], 1)
    result = fill(observed, retire_after="2d")
    given = ~np.isnan(result.value)
    assert np.flatnonzero(given[:, 0]).tolist() == list(range(48))
    assert np.flatnonzero(given[:, 1]).tolist() == [*range(100, 200), *range(352, 400)]
    assert (result.withheld[351:, 0] == Withheld.RETIRED).all()
    assert (result.withheld[:49, 1] == Withheld.RETIRED).all()
    assert result.rmse(truth) < 1


def test_live_says_why_the_stream_is_silent():
    observed = hide(temperatures(400), np.r_[:10, 300:400])
    withheld = fill(observed, live=True, retire_after="2d").withheld[:, 0]
    assert (withheld[:10] == Withheld.NO_READINGS).all()
    assert (withheld[300:348] == Withheld.NO).all()
    assert (withheld[348:] == Withheld.RETIRED).all()


@both_ways
def test_an_empty_column_gets_a_warning_and_the_others_are_filled(method, live):
    result = fill(
        hide(hide(temperatures(300), slice(None), 3), slice(250, 260)), live, method=method
    )
    assert result.warnings == ["no readings, so left empty: s3"]
    assert (result.withheld[:, 3] == Withheld.NO_READINGS).all()
    assert not np.isnan(result.value[250:260, 0]).any()


@both_ways
def test_a_stuck_sensor_is_reported_and_not_used(method, live):
    truth = temperatures(600, 3)
    observed = hide(truth, slice(420, 480))
    observed[400:496, 1] = -25
    result = fill(observed, live, method=method)
    assert result.warnings == [
        "stuck at one value; kept, but not used for estimates: s1 (96 readings)"
    ]
    assert np.isnan(result.value[400:496, 1]).all()
    without = fill(hide(observed, slice(400, 496), 1), live, method=method)
    gap = slice(420, 480), 0
    errors = [np.std(each.value[gap] - truth[gap], mean=0) for each in (result, without)]
    assert errors[0] < 1.1 * errors[1]


@both_ways
@pytest.mark.parametrize("spike", [60, 1e6, -1e12])
def test_spikes_spoil_neither_others_nor_their_own_gap(method, live, spike):
    truth = temperatures(400, 3)
    observed = hide(truth, slice(350, 360))
    observed[[100, 349, 360], 0] = observed[[120, 355], 1] = observed[140, 2] = spike
    error = fill(observed, live, method=method).value[350:360, 0] - truth[350:360, 0]
    assert np.abs(error).max() < 2.5


@pytest.mark.parametrize("spiked", [0, 7])
def test_a_spike_does_not_hide_the_best_reference_from_the_stream(method, spiked):
    truth = temperatures(500, 8)
    truth[:, 7] = truth[:, 0] + 0.05 * drift(np.random.default_rng(0), 500, 1, 1)[:, 0]
    observed = hide(truth, slice(450, 460))
    observed[100, spiked] = 1e6
    assert (fill(observed, live=True, method=method).references[450:460, 0, 0] == 7).all()


def test_constant_series_keep_their_value_and_fill_no_other(method):
    truth = temperatures(1448, 4)
    truth[:, 2:] = 1.81, 0.576
    result = fill(hide(truth, slice(700, 800), [0, 2]), method=method)
    assert (result.value[700:800, 2] == 1.81).all()
    assert set(result.references[700:800, 0].ravel()) == {1, -1}


def test_two_equal_readings_do_not_make_a_constant_for_weeks(method):
    observed = hide(temperatures(400), slice(None))
    observed[200:202, 0] = 5
    given = ~np.isnan(fill(observed, method=method).value[:, 0])
    assert np.flatnonzero(given).tolist() == [198, 199, 202, 203]


def test_a_slow_series_is_filled_only_where_it_was_due(method):
    truth = temperatures(1200)
    observed = hide(truth, np.arange(1200) % 6 > 0)
    observed[[600, 606, 900, 906, 912], 0] = _
    result = fill(observed, step_ms=10 * MINUTE_MS, method=method, max_gap="2h")
    assert np.flatnonzero(~np.isnan(result.value[:, 0])).tolist() == [600, 606]
    assert np.flatnonzero(result.withheld[:, 0]).tolist() == [900, 906, 912]
    assert result.rmse(truth) < 2


def test_excluded_readings_are_estimated_like_missing_ones():
    truth = temperatures(300)
    observed = truth.copy()
    observed[240:264, 1] += 5
    result = fill(observed, exclude=[{"series": "s1", "from": "2024-10-14", "to": "2024-10-14"}])
    assert np.flatnonzero(~np.isnan(result.value[:, 1])).tolist() == list(range(240, 264))
    assert result.rmse(truth) < 1


@both_ways
def test_a_read_only_table_is_left_as_it_was(live):
    observed = np.asfortranarray(with_gaps(temperatures(200)))
    observed[50, 0] = 1e6
    before = observed.tobytes()
    observed.flags.writeable = False
    filled = fill_table(as_table(observed), network_settings({}), live)
    assert observed.tobytes() == before
    assert len(filled.rows) == np.isnan(observed).sum()


@pytest.mark.parametrize("live", [False, True])
def test_intervals_hold_in_long_gaps_of_a_short_history(live):
    inside = []
    for seed in range(8):
        truth, observed = simulate(24, 1000, seed=seed)
        filled = fill_table(observed, network_settings({}), live)
        estimates, true = filled.estimates, truth.values[filled.rows, filled.series]
        inside += ((estimates.lower <= true) & (true <= estimates.upper)).tolist()
    assert 0.84 < np.mean(inside) < 0.96
