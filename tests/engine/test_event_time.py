"""When ticks close, whose stamps are believed, and what the wall clock may do."""

import numpy as np
import pytest

from gapmend.engine.ordering import sequencer
from gapmend.models.times import DAY_MS
from tests.engine.driver import STEP_MS, Driver, at, readings_of, tick_of, weather

YEAR = 52_560


def of(series, readings):
    return [reading for reading in readings if reading[0] == series]


def test_a_gap_is_answered_as_it_opens_and_again_when_it_ends():
    values = weather(3, 200)
    values[150:153, 0] = np.nan
    driver = Driver().run(readings_of(values[:153]))
    assert driver.gaps() == [("A", 150, 151, "open")]
    assert driver.statuses("A", 151) == ["provisional"]
    assert driver.statuses("A", 152) == []

    driver.run(readings_of(values[153:], 153))
    assert driver.gaps() == [("A", 150, 152, "closed")]
    for tick in (150, 151, 152):
        assert driver.statuses("A", tick) == ["provisional", "final"]
        estimate = driver.last("imputations")["A", tick]
        assert estimate.lower < estimate.value < estimate.upper
        assert estimate.value == pytest.approx(values[tick, 1] - 1, abs=1.5)
    assert driver.notices == ["the step is 10min, inferred from the readings"]


def test_grace_is_how_long_a_tick_waits():
    values = weather(3, 60)
    values[50:, 0] = np.nan
    assert Driver(grace="1h").run(readings_of(values)).gaps() == [("A", 50, 53, "open")]


def test_a_null_closes_the_tick_without_waiting():
    driver = Driver().run(readings_of(weather(3, 50)))
    driver.run([("A", at(50), None), ("B", at(50), 1.0), ("C", at(50), 2.0)])
    assert driver.statuses("A", 50) == ["provisional"]
    assert driver.network.counts["missing"] == 1


def test_a_partition_delivered_long_before_another_causes_no_gap():
    readings = readings_of(weather(2, 30 * 144))
    driver = Driver(2)
    driver.send(of("A", readings), 0)
    driver.send(of("B", readings), 1)
    driver.deliver(0)
    driver.wait(60)
    assert driver.records == []
    driver.run()
    assert driver.gaps() == driver.ever("imputations") == []
    assert driver.last("rankings")["A"].pcc[0].overlap == 30 * 144
    assert driver.network.waiting == 0


def test_a_partition_that_is_never_written_holds_nothing_back():
    readings = readings_of(weather(2, 400))
    driver = Driver(3)
    for start in range(0, 800, 40):
        driver.send(of("A", readings[start : start + 40]), 0)
        driver.send(of("B", readings[start : start + 40]), 1)
        driver.deliver(0)
        driver.deliver(1)
        driver.wait(0.5)
    assert driver.network.time_ms == at(398)
    assert driver.last("rankings").keys() == {"A", "B"}


def test_a_stall_of_all_producers_singles_out_no_partition():
    readings = readings_of(weather(3, 300))
    driver = Driver(2)
    for part in (readings[:450], readings[450:]):
        driver.send(of("A", part), 0)
        driver.deliver(0)
        driver.wait(1)
        driver.send([reading for reading in part if reading[0] != "A"], 1)
        driver.deliver(1)
        driver.wait(30)
    assert driver.ever("gaps") == []


def live_driver(values, delay_s=5, **keys):
    driver = Driver(2, now_ms=at(0), **keys)
    for tick, row in enumerate(values):
        driver.wait((at(tick) - driver.now_ms) / 1000 + delay_s)
        driver.run(readings_of(row[None], tick))
    return driver


def test_the_clock_shows_total_silence_as_gaps():
    driver = live_driver(weather(2, 40))
    driver.wait(3600)
    assert driver.gaps() == [("A", 40, 44, "open"), ("B", 40, 44, "open")]


def test_the_clock_allows_for_a_feed_that_always_comes_late():
    assert live_driver(weather(2, 40), delay_s=1500).ever("gaps") == []


def test_the_clock_waits_for_unread_partitions():
    driver = live_driver(weather(2, 40))
    driver.send(readings_of(weather(2, 6), 40))
    driver.wait(3600)
    assert driver.run().ever("gaps") == []


def test_the_clock_expires_nothing():
    driver = live_driver(weather(2, 40), window=50, retire_after=100)
    driver.wait(400 * 86_400)
    assert driver.gaps() == [("A", 40, 139, "closed"), ("B", 40, 139, "closed")]
    assert driver.network.rankings()[0].pcc[0].overlap == 40
    assert not driver.run([("A", at(1), 3.0)]).refusals
    assert {last.status for last in driver.last("imputations").values()} <= {"final", "withdrawn"}


def test_the_clock_never_moves_history():
    driver = Driver().run(readings_of(weather(2, 40)))
    driver.wait(86_400)
    assert driver.network.time_ms == at(39)


def test_the_clock_refuses_nothing():
    driver = Driver(now_ms=at(-YEAR)).run(readings_of(weather(2, 40)))
    assert driver.network.counts["accepted"] == 80


@pytest.mark.parametrize("ahead", [144, 20 * YEAR])
@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("position", [0, 2, 150, 299])
@pytest.mark.parametrize("series", ["A", "new"])
def test_one_stamp_far_ahead_is_refused_and_moves_nothing(ahead, partitions, position, series):
    readings = readings_of(weather(3, 100))
    stray = (series, at(99 + ahead), 1.0)
    driver = Driver(partitions).run([*readings[:position], stray, *readings[position:]])
    assert [(each.cause, each.time_ms) for each in driver.refusals] == [("too-new", stray[1])]
    assert driver.network.counts["accepted"] == 300
    assert driver.network.time_ms == at(99)
    assert driver.ever("gaps") == []


def test_one_stamp_for_tomorrow_in_a_live_network_is_refused():
    values = weather(3, 30)
    driver = live_driver(values[:20])
    driver.run([("A", at(20) + DAY_MS, 1.0)])
    for tick in range(20, 30):
        driver.wait((at(tick) - driver.now_ms) / 1000 + 5)
        driver.run(readings_of(values[tick][None], tick))
    assert [each.cause for each in driver.refusals] == ["too-new"]
    assert driver.network.counts["accepted"] == 90


def test_a_live_network_refuses_nothing_of_a_backlog():
    values = weather(3, 400)
    driver = live_driver(values[:20])
    driver.send(readings_of(values[20:], 20))
    driver.now_ms = at(400)
    while unread := driver.unread():
        for partition, count in zip(unread, (41, 9), strict=False):
            driver.deliver(partition, count)
            driver.wait(0.1)
    assert driver.run().network.counts["accepted"] == 1200


def test_a_lone_series_needs_two_readings_to_leap():
    driver = Driver(window=100).run(readings_of(weather(1, 50)))
    assert driver.run([("A", at(500), 1.0)]).network.time_ms == at(49)
    assert driver.run([("A", at(501), 1.0)]).network.time_ms == at(501)


@pytest.mark.parametrize("ahead", [2, 12, 144, 2 * YEAR])
@pytest.mark.parametrize("own_partition", [False, True])
def test_a_station_with_a_wrong_clock_moves_nothing(ahead, own_partition):
    driver = Driver(2)
    for series, stamp, value in readings_of(weather(4, 400)):
        wrong = series == "B"
        driver.send([(series, stamp + wrong * ahead * STEP_MS, value)], wrong and own_partition)
    driver.run()
    assert [gap for gap in driver.gaps() if gap[0] != "B"] == []
    assert driver.network.time_ms <= at(399)
    ranked = {entry.reference: entry.overlap for entry in driver.last("rankings")["A"].pcc}
    assert ranked["C"] == 400


def test_a_stamp_from_long_ago_at_the_very_start_is_too_old():
    driver = Driver().run([("A", 0, 1.0), *readings_of(weather(2, 50))])
    assert [each.cause for each in driver.refusals] == ["too-old"]
    assert driver.ever("gaps") == []


@pytest.mark.parametrize("series", [2, 5])
def test_survivors_carry_the_time_when_most_fall_silent(series):
    values = weather(series, 200)
    values[100:, 1:] = np.nan
    assert Driver(3).run(readings_of(values)).gaps()[0] == ("B", 100, 198, "open")


@pytest.mark.parametrize("known_before", [False, True])
@pytest.mark.parametrize("pause", [False, True])
def test_history_may_come_one_station_after_another(known_before, pause):
    values = weather(3, 600)
    values[300:310, 1] = values[100:180, 0] = values[590:, 2] = np.nan
    first = 30 * known_before
    driver = Driver().run(readings_of(values[:first]))
    for series in "ABC":
        driver.send(of(series, readings_of(values[first:], first)))
        if pause:
            driver.run()
    driver.run()
    assert not driver.refusals
    assert [gap[:2] for gap in driver.gaps()] == [("A", 100), ("B", 300), ("C", 590)]
    in_order = Driver().run(readings_of(values))
    assert driver.last("rankings")["B"].pcc[0].reference in "AC"
    driver.run(readings_of(weather(3, 1), 600))
    in_order.run(readings_of(weather(3, 1), 600))
    assert driver.network.rankings() == in_order.network.rankings()
    estimate = driver.last("imputations")["B", 305]
    assert estimate.status == "final"
    assert estimate.value == pytest.approx(values[305, 0] + 1, abs=1.5)


def test_rankings_come_at_once_then_every_144_ticks_and_at_the_end_of_history():
    driver = Driver().run(readings_of(weather(2, 400)))
    first, *later = [tick_of(each.time) for each in driver.ever("rankings") if each.series == "A"]
    assert first < 40
    assert later == [144, 288, 399]


def test_past_the_waiting_limit_a_stalled_partition_is_left_behind(monkeypatch):
    monkeypatch.setattr(sequencer, "MAX_WAITING_READINGS", 100)
    readings = readings_of(weather(2, 500))
    driver = Driver(2)
    driver.send(of("A", readings), 0)
    driver.send(of("B", readings), 1)
    driver.wait()
    for _ in range(10):
        driver.deliver(0, 50)
        assert driver.network.waiting <= 100
    assert driver.run().network.counts["accepted"] == 1000
