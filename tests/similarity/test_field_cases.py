"""Inputs on which other tools were reported to fail."""

import numpy as np
import pytest

import gapmend
from gapmend.engine.similarity.pairs import PairState, measure_window
from gapmend.engine.similarity.ranking import best_references, rankings
from tests.similarity import oracle

_ = np.nan


def slide(rows, length, every=1, min_overlap=None):
    """What a stream measures after each batch of rows."""
    state = PairState(rows.shape[1], None, False)
    for start in range(0, len(rows), every):
        stop = min(start + every, len(rows))
        state.add(rows[start:stop])
        state.remove(rows[max(start - length, 0) : max(stop - length, 0)])
        yield state.measure(rows[max(stop - length, 0) : stop], min_overlap)


def test_spikes_leave_no_trace():
    rows = np.array([[1, 2, 1e12, 1e7, 6, 5, 8, 7], [2, 1, 3, -1e12, 4, 7, 6, 9]]).T
    *_, last = slide(rows, 3)
    assert last.pcc[0, 1] == pytest.approx(-1 / 7, abs=1e-11)
    assert gapmend.rolling_pcc(rows, 3)[-1, 0, 1] == pytest.approx(-1 / 7, abs=1e-11)


@pytest.mark.parametrize(("offset", "factor"), [(1e9, 1), (0, 1e-9), (0, 2e99), (0, 1e-200)])
def test_no_absolute_epsilon(offset, factor):
    x, y = offset + factor * np.array([[0, 1, 2, 3], [1, 3, 2, 4]])
    assert gapmend.pcc(x, y) == pytest.approx(0.8, abs=1e-11)


def test_constants_are_not_ranked():
    rows = np.column_stack([np.full(1448, 1.81), np.full(1448, 0.576), np.arange(1448)])
    found = measure_window(rows, None, False, None)
    assert np.isnan(gapmend.pcc(rows[:, 0], rows[:, 1]))
    assert rankings(found, list("abc"), 20) == [([], [])] * 3
    assert (best_references(found, "cms", 2) == -1).all()


def test_only_shared_ticks_count():
    rows = np.array([[1, 1.06, 1.07, 0.93, 0.78, 0.85], [_, 1, 1.06, 1.07, 0.93, 0.78]]).T
    found = measure_window(rows, None, False, None)
    assert found.pcc[0, 1] == pytest.approx(0.622047, abs=1e-6)
    assert found.overlap[0, 1] == 5


def test_earlier_rows_change_nothing():
    rows = np.random.default_rng(1).normal(size=(14_300, 3)).cumsum(axis=0)
    rows[:14_000] *= np.geomspace(1e9, 1, 14_000)[:, None]
    *_, last = slide(rows, 300, every=144)
    oracle.assert_identical(last, measure_window(rows[-300:], None, False, None))
    oracle.assert_exact(last, rows[-300:], 35)


def test_a_pair_returns_after_a_gap_longer_than_the_window():
    rows = np.random.default_rng(2).normal(size=(60, 2))
    rows[20:45, 1] = _
    ranked = [not np.isnan(found.pcc[0, 1]) for found in slide(rows, 10, min_overlap=4)]
    assert ranked == [False] * 3 + [True] * 23 + [False] * 22 + [True] * 12


def test_a_few_shared_points_do_not_top_a_long_window():
    rng = np.random.default_rng(3)
    base = rng.normal(size=10_000)
    brief = np.where(np.arange(10_000) < 50, base, _)
    found = measure_window(
        np.column_stack([base, brief, base + rng.normal(size=10_000)]), None, False, None
    )
    assert best_references(found, "pcc", 2)[0].tolist() == [2, -1]
    assert best_references(found, "cms", 2)[0].tolist() == [2, -1]
