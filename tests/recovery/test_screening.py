import numpy as np
import pytest

from gapmend.engine.recovery.habits import learn_habits
from gapmend.engine.recovery.method import Frame
from gapmend.engine.recovery.screening import Screening
from gapmend.models.times import HOUR_MS
from tests.recovery.scenes import (
    Stream,
    directions,
    drift,
    humidities,
    radiation,
    rain,
    temperatures,
    with_gaps,
)

both_ways = pytest.mark.parametrize("hindsight", [False, True])


def doubted(observed, hindsight, kind="continuous"):
    """The [row, series] of each flagged reading. Without hindsight, habits come from 300 rows."""
    screening, trusted = Screening(kind, observed.shape[1]), np.empty_like(observed)
    known = len(observed) if hindsight else 300
    screening.rescreen(Frame(trusted[:known], 0, HOUR_MS), observed[:known], known)
    screening.screen(Frame(trusted, 0, HOUR_MS), observed, known, len(observed))
    flagged = np.isnan(trusted) & ~np.isnan(observed)
    np.testing.assert_array_equal(trusted[~flagged], observed[~flagged])
    return np.argwhere(flagged).tolist()


@both_ways
@pytest.mark.parametrize(
    ("scene", "kind"),
    [
        (temperatures, "continuous"),
        (humidities, "continuous"),
        (radiation, "continuous"),
        (rain, "continuous"),
        (rain, "precipitation"),
        (directions, "direction"),
    ],
)
def test_ordinary_weather_passes(scene, kind, hindsight):
    assert doubted(with_gaps(scene()), hindsight, kind) == []


@both_ways
@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("leap", [-30, 30, 1e12])
def test_a_spike_is_flagged_and_nothing_else(leap, length, hindsight):
    observed = temperatures()
    observed[500 : 500 + length, 2] += leap
    assert doubted(observed, hindsight) == [[500 + i, 2] for i in range(length)]


def test_spikes_in_the_first_and_last_row_are_flagged():
    observed = temperatures()
    observed[[0, -1], 1] = 500
    assert doubted(observed, True) == [[0, 1], [999, 1]]


@both_ways
def test_two_loggers_that_fail_together_do_not_vouch_for_each_other(hindsight):
    observed = temperatures()
    observed[500, :2] = 9999
    assert doubted(observed, hindsight) == [[500, 0], [500, 1]]


@both_ways
def test_a_travelling_front_passes(hindsight):
    observed = temperatures()
    for series in range(6):
        observed[500 + series // 2 :, series] -= 20
    assert doubted(observed, hindsight) == []


def test_a_new_level_is_believed_soon_and_with_hindsight_at_once():
    observed = temperatures()
    observed[500:, 0] += 25
    assert doubted(observed, False) == [[500, 0], [501, 0], [502, 0]]
    assert doubted(observed, True) == []


@both_ways
def test_a_flood_in_one_river_passes(hindsight):
    flow = 10 * np.exp(0.2 * drift(np.random.default_rng(0), 1000, 4, 50))
    flow[500:560, 0] += np.r_[1, 4, 15, 50, 120, 150 * 0.85 ** np.arange(55)]
    assert doubted(flow, hindsight) == []


@both_ways
def test_a_cloudburst_passes_but_not_a_gauge_gone_wild(hindsight):
    observed = rain()
    observed[[500, 600, 700], 0] = 70, 6553.5, -3
    assert doubted(observed, hindsight, "precipitation") == [[600, 0], [700, 0]]


@both_ways
@pytest.mark.parametrize("level", [100, 98.5])
def test_days_of_fog_at_one_station_are_not_stuck(level, hindsight):
    observed = 60 + 2 * (15 - temperatures())
    observed[500:596, 0] = level
    assert doubted(observed, hindsight) == []


def test_a_frozen_reading_is_flagged_after_twelve_and_with_hindsight_whole():
    observed = temperatures()
    observed[500:560, 4] = observed[500, 4]
    assert doubted(observed, False) == [[row, 4] for row in range(511, 560)]
    assert doubted(observed, True) == [[row, 4] for row in range(500, 560)]


@both_ways
def test_a_calm_at_all_stations_is_not_stuck(hindsight):
    observed = temperatures()
    observed[500:560] = observed[500]
    observed[560:] += observed[500] - observed[560]
    assert doubted(observed, hindsight) == []


def test_the_stream_says_which_sensors_are_stuck_now():
    observed = temperatures(400, 4)
    observed[300:350, 1], observed[:, 3] = -25, 7
    stream = Stream(observed, method="cd")
    for stop, stuck in ((299, [3]), (350, [1, 3]), (351, [3])):
        stream.run(stop)
        assert (
            np.flatnonzero(stream.recovery.stuck(stream.frame, observed[:stop])).tolist() == stuck
        )


def bounds(observed):
    habits = learn_habits(observed, HOUR_MS, "continuous")
    return set(habits["lowest"].tolist()), set(habits["highest"].tolist())


@pytest.mark.parametrize("digits", [2, 0])
def test_a_record_is_no_bound(digits):
    assert bounds(temperatures().round(digits)) == ({-np.inf}, {np.inf})
    daily = 10 + 5 * np.sin(np.arange(1000) * np.pi / 12)[:, None] * [1, 1.3]
    assert bounds(daily.round(digits)) == ({-np.inf}, {np.inf})


def test_a_pile_is_a_bound_even_for_a_station_that_has_not_reached_it():
    observed = humidities()
    observed[:, 0] = 50 + temperatures()[:, 0]
    observed[500, 1] = 104
    assert bounds(observed) == ({-np.inf}, {100})
    assert bounds(radiation()) == ({0}, {np.inf})


def test_one_stuck_spell_is_no_bound():
    observed = temperatures()
    observed[400:496, 1] = -25
    assert bounds(observed) == ({-np.inf}, {np.inf})


@both_ways
@pytest.mark.parametrize("code", [0, 6999])
@pytest.mark.parametrize("every", [13, 97])
def test_a_code_that_nobody_declared_is_neither_a_bound_nor_a_reading(code, every, hindsight):
    pressure = 950 + temperatures()
    pressure[5::every, 0] = code
    assert bounds(pressure) == ({-np.inf}, {np.inf})
    assert doubted(pressure, hindsight) == [[row, 0] for row in range(5, 1000, every)]
