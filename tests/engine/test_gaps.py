"""How each provisional estimate ends, and how stations come and go."""

import numpy as np
import pytest

from gapmend.engine.network import Network
from gapmend.engine.ordering import roster
from gapmend.engine.replay import fill_live
from gapmend.models.errors import GapmendError
from gapmend.models.settings import network_settings
from tests.engine.driver import Driver, at, readings_of, table_of, weather


def with_gap(start=100, stop=105, ticks=200, **keys):
    values = weather(3, ticks)
    values[start:stop, 0] = np.nan
    return Driver(**keys).run(readings_of(values))


def test_a_late_reading_retracts_its_estimate_and_splits_the_gap():
    driver = with_gap().run([("A", at(102), 4.5)])
    assert driver.statuses("A", 102) == ["provisional", "final", "retracted"]
    assert driver.last("imputations")["A", 102].value == 4.5
    assert driver.gaps() == [("A", 100, 101, "closed"), ("A", 103, 104, "closed")]

    driver.run([("A", at(102), 4.6)])
    assert driver.last("imputations")["A", 102].value == 4.6


def test_a_gap_that_late_readings_shift_is_withdrawn():
    driver = with_gap().run([("A", at(100), 4.5)])
    assert driver.last("gaps")["A", 100].status == "withdrawn"
    assert driver.gaps() == [("A", 101, 104, "closed")]


def test_a_null_withdraws_a_reading():
    driver = with_gap().run([("A", at(105), None)])
    assert driver.gaps() == [("A", 100, 105, "closed")]
    assert driver.statuses("A", 105) == ["final"]


def test_a_correction_does_not_reissue_other_series_finals():
    driver = with_gap()
    published = len(driver.ever("imputations"))
    driver.run([("B", at(102), 9.0)])
    assert len(driver.ever("imputations")) == published
    assert driver.network.counts["corrections"] == 1


def test_a_repeated_reading_changes_nothing():
    driver = with_gap()
    published = len(driver.records)
    driver.run(readings_of(weather(3, 200)[:50]))
    assert len(driver.records) == published
    assert driver.network.counts["repeated"] == 150


def test_a_reading_older_than_the_window_is_refused():
    driver = with_gap(window=50).run([("B", at(149), 1.0), ("B", at(150), 1.0)])
    (refusal,) = driver.refusals
    assert (refusal.cause, refusal.offset) == ("too-old", 595)
    assert "B at 2025-01-02T00:50:00Z is older than the window" in refusal.reason


def test_a_gap_that_outgrows_max_gap_is_withdrawn_whole():
    driver = with_gap(max_gap=3)
    assert [driver.statuses("A", tick) for tick in (100, 102, 103)] == [
        ["provisional", "withdrawn"],
        ["provisional", "withdrawn"],
        [],
    ]
    assert "max_gap" in driver.last("imputations")["A", 100].reason
    assert "max_gap" in driver.last("gaps")["A", 100].reason
    assert with_gap(max_gap=5).statuses("A", 104) == ["provisional", "final"]


def test_a_series_retires_and_returns():
    driver = with_gap(100, 170, retire_after=20)
    assert driver.gaps() == [("A", 100, 119, "closed")]
    assert driver.statuses("A", 119) == ["provisional", "final"]
    assert driver.last("rankings")["A"].pcc[0].overlap == 130


def test_a_gap_longer_than_the_window_is_resolved_and_the_pair_ranked_again():
    driver = with_gap(100, 700, ticks=800, window=120)
    assert driver.gaps() == [("A", 100, 699, "closed")]
    assert "provisional" not in {last.status for last in driver.last("imputations").values()}
    assert [] in [ranking.pcc for ranking in driver.ever("rankings") if ranking.series == "A"]
    assert driver.last("rankings")["A"].pcc[0].overlap == 100


def test_a_late_reading_names_a_gap_whose_start_has_expired():
    driver = with_gap(100, 700, ticks=720, window=120).run([("A", at(690), 1.0)])
    assert driver.gaps() == [("A", 100, 689, "closed"), ("A", 691, 699, "closed")]
    assert driver.last("gaps")["A", 100].ticks == 590


def test_a_series_that_has_left_the_window_is_forgotten_and_its_ranking_emptied():
    driver = with_gap(100, 600, ticks=600, window=120, retire_after=20)
    assert driver.network.mender.window.names == ["B", "C"]
    assert driver.last("rankings")["A"].pcc == []


def test_excluded_readings_are_missing():
    exclude = [{"series": "B", "from": "2025-01-01T05:00Z", "to": "2025-01-01T06:00Z"}, "C"]
    driver = with_gap(exclude=exclude)
    assert driver.gaps() == [("A", 100, 104, "closed"), ("B", 30, 36, "closed")]
    assert driver.last("rankings").keys() == {"A", "B"}


def test_completed_holds_every_tick_of_every_series():
    driver = with_gap(publish_completed=True)
    completed = driver.last("completed")
    assert len(completed) == 600
    assert completed["A", 99].status == "observed"
    assert completed["A", 100].status == "estimated"
    assert completed["A", 100].value == driver.last("imputations")["A", 100].value


def test_series_past_the_limit_are_refused_until_others_have_left(monkeypatch):
    monkeypatch.setattr(roster, "MAX_SERIES", 2)
    driver = Driver(window=50, retire_after=5).run(readings_of(weather(3, 10)))
    assert {(each.series, each.cause) for each in driver.refusals} == {("C", "too-many-series")}
    values = weather(3, 400)
    values[:, 0] = values[:300, 2] = np.nan
    driver.run(readings_of(values[10:300], 10)).run(readings_of(values[300:], 300))
    assert driver.network.mender.window.names == ["B", "C"]


def test_an_absurd_value_is_refused():
    driver = with_gap().run([("A", at(101), 1e200), ("A", at(102), np.inf)])
    assert [refusal.cause for refusal in driver.refusals] == ["value", "value"]


def test_the_live_fill_of_a_table_is_what_the_stream_publishes():
    values = weather(4, 500)
    values[100:130, 0] = values[120:300, 2] = values[400:403] = values[:50, 3] = np.nan
    provisional = {
        (record.series, record.time): (record.value, record.lower, record.upper)
        for record in Driver(3).run(readings_of(values)).ever("imputations")
        if record.status == "provisional"
    }
    rows, series, live = fill_live(table_of(values), network_settings({}))
    assert len(rows) == len(provisional) == 222
    assert sorted(provisional.values()) == sorted(
        zip(live.value, live.lower, live.upper, strict=True)
    )
    assert np.isnan(values[rows, series]).all()


def test_readings_added_one_by_one_in_python():
    values = weather(3, 80)
    values[60:62, 1] = np.nan
    network = Network("air", step="10min")
    records = [record for reading in readings_of(values) for record in network.add(*reading)]
    finals = [each for each in records if each.topic == "imputations" and each.status == "final"]
    assert [(each.network, each.series) for each in finals] == [("air", "B")] * 2
    with pytest.raises(GapmendError, match="not a time"):
        network.add("A", "yesterday", 1)
    with pytest.raises(GapmendError, match="neither a number"):
        network.add("A", at(80), "warm")
