from typing import get_args

import numpy as np
import pytest

from gapmend.engine.downsampling import gaps_of, status_map, trace
from gapmend.engine.recovery.method import Estimates, Withheld
from gapmend.engine.selfcheck import SelfCheck
from gapmend.engine.views import Snapshot
from gapmend.models.network_settings import MethodName
from tests.engine.driver import Driver, readings_of, weather


def exhaust(check, driver):
    steps = 0
    while check.step(driver.network.mender):
        steps += 1
    return steps


def look_at_everything(network):
    view = Snapshot(network).window
    rows = slice(0, len(view.observed))
    view.series(), view.open_gaps(), view.rank_recent(network.settings), status_map(view, rows, 9)
    trace(view, 0, rows, 16), gaps_of(view, 0, 5)


@pytest.mark.parametrize("method", get_args(MethodName))
def test_watching_alters_neither_outputs_nor_saved_state(method):
    values = weather(5, 420)
    values[np.random.default_rng(1).random(values.shape) < 0.03] = np.nan
    values[130:150, 0] = values[330:345, 2] = np.nan
    watched, alone = (Driver(step="10min", window=250, method=method) for _ in range(2))
    check = SelfCheck()
    for start in range(0, len(values), 70):
        for driver in (watched, alone):
            driver.run(readings_of(values[start : start + 70], start))
        assert exhaust(check, watched) > 0
        look_at_everything(watched.network)
        for driver in (watched, alone):
            driver.checkpoint()
        assert watched.store == alone.store
    assert watched.records == alone.records
    assert check.scores.keys() == set("ABCDE")


def test_it_tells_a_series_that_others_explain_from_one_that_they_do_not():
    values = weather(6, 1200)
    values[:, 5] += np.random.default_rng(2).normal(0, 3, len(values)).round(1)
    check = SelfCheck()
    exhaust(check, Driver(step="10min").run(readings_of(values)))
    # The noise alone, of 0.3 and 3, leaves mean errors of 0.24 and 2.4.
    assert all(0.15 < check.scores[name].mae < 1 for name in "ABCDE")
    assert 1.8 < check.scores["F"].mae < 4
    assert check.overall.readings == sum(each.readings for each in check.scores.values())


@pytest.mark.parametrize("kind", ["continuous", "direction"])
def test_scores_follow_from_estimates_of_readings_that_were_hidden(kind, monkeypatch):
    values = weather(3, 300) % 360 if kind == "direction" else weather(3, 300)
    driver = Driver(step="10min", kind=kind).run(readings_of(values))
    wrap = (lambda x: x % 360) if kind == "direction" else (lambda x: x)

    def final(frame, blocks, horizon):
        """Off by 2 for A and by 6 for B, with an interval of 5 to either side. None for C."""
        rows, series = blocks.cells()
        assert np.isnan(frame.values[rows, series]).all()
        found = Estimates.empty(len(rows), Withheld.NO)
        guess = values[rows, series] + np.array([2, -6, np.nan])[series]
        found.value[:], found.lower[:], found.upper[:] = (wrap(guess + x) for x in (0, -5, 5))
        return found

    monkeypatch.setattr(driver.network.mender.ledger.recovery, "final", final)
    check = SelfCheck()
    exhaust(check, driver)
    scores = {n: (s.mae, s.rmse, s.coverage, s.interval_width) for n, s in check.scores.items()}
    assert scores == {"A": pytest.approx((2, 2, 1, 10)), "B": pytest.approx((6, 6, 0, 10))}


def test_it_rests_until_there_are_new_readings():
    values, check = weather(4, 400), SelfCheck()
    driver = Driver(step="10min").run(readings_of(values[:10]))
    assert (exhaust(check, driver), check.overall) == (0, None)
    assert exhaust(check, driver.run(readings_of(values[10:300], 10))) > 0
    assert exhaust(check, driver.run()) == 0
    assert exhaust(check, driver.run(readings_of(values[300:], 300))) > 0
