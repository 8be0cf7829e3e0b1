"""The running sums against exact fractions, whatever has passed through the window."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapmend
from gapmend.engine.similarity.one_base import measure_base
from gapmend.engine.similarity.pairs import PairState, measure_window
from gapmend.engine.similarity.ranking import rankings
from gapmend.simulation import simulate
from tests.similarity import oracle

seeds = st.integers(0, 2**32)


def awkward_rows(rng, ticks, series):
    """Decimals, full doubles, offsets, rain, steps and copies, with gaps and spikes."""
    walk = rng.normal(size=(ticks, series)).cumsum(axis=0)
    shapes = [
        lambda x: x,
        lambda x: x.round(1),
        lambda x: 1e9 + x.round(2),
        lambda x: 1e-9 * x,
        lambda x: np.maximum(x - 2, 0).round(1),
        lambda x: np.floor(x / 4) * 0.1,
        lambda x: 0.7 * np.floor(walk[:, 0]),
    ]
    rows = np.column_stack([shapes[rng.integers(len(shapes))](x) for x in walk.T])
    for _ in range(rng.integers(2 + ticks // 25)):
        rows[rng.integers(ticks), rng.integers(series)] = rng.choice([1e4, -1e7, 1e12, 1e100])
    for _ in range(rng.integers(4)):
        start = rng.integers(ticks)
        rows[start : start + rng.integers(ticks // 2 + 1), rng.integers(series)] = np.nan
    rows[rng.random(rows.shape) < rng.choice([0, 0.2])] = np.nan
    return rows


def restarted(state, *arguments, **options):
    fresh = PairState(0, *arguments, **options)
    fresh.load([{key: array.copy() for key, array in one.items()} for one in state.save()])
    return fresh


def history(rng, rows, length, *arguments, **options):
    """Batches of any size with late readings, restarts, joins and retirements in between."""
    state, stop, spare = PairState(rows.shape[1], *arguments, **options), 0, rows.copy()
    while stop < len(rows):
        start, stop = stop, min(stop + rng.integers(1, length + len(rows) // 8), len(rows))
        first = max(stop - length, 0)
        state.add(rows[start:stop])
        state.remove(rows[max(start - length, 0) : first])
        for late in rng.integers(first, stop, rng.integers(3)):
            state.remove(rows[late : late + 1])
            rows[late, rng.integers(rows.shape[1])] = rng.choice(spare.ravel())
            state.add(rows[late : late + 1])
        if rng.random() < 0.2:
            state = restarted(state, *arguments, **options)
        for _ in range(rng.choice([0, 0, 0, 0, 1, 2])):
            old = rng.permutation(rows.shape[1])
            rows = rows[:, old]
            old[0], rows[:stop, 0] = -1, np.nan
            state.reindex(old)
        if rng.random() < 0.8:
            yield state, rows[first:stop]


@given(seeds, st.sampled_from([2, 3, 8, 40]), st.sampled_from([None, None, 0.1, 0.25, 3.0]))
def test_precision_whatever_passed_through(seed, length, width):
    rng = np.random.default_rng(seed)
    for state, window in history(rng, awkward_rows(rng, 90, 3), length, width, False):
        oracle.assert_exact(state.measure(window, 2), window, 2)


@given(seeds, st.sampled_from([5, 150, 700]), st.sampled_from([None, None, 0.5]), st.booleans())
def test_results_depend_on_the_window_alone(seed, length, width, circular):
    rng = np.random.default_rng(seed)
    rows, budget = awkward_rows(rng, 1500, rng.choice([4, 11])), rng.choice([30_000, 10**9])
    rows = rows[: 20 * length] * (0.5 if width or circular else 1)
    for state, window in history(rng, rows, length, width, circular, budget_bytes=budget):
        wanted = measure_window(rng.permutation(window), width, circular, None)
        oracle.assert_identical(state.measure(window, None), wanted)


def test_widths_that_hover_at_a_step_match_a_fresh_start():
    swing = 1 + 0.1 * np.sin(np.arange(12_000) / 500)
    rows = np.random.default_rng(0).uniform(-0.5, 0.5, (12_000, 3)) * swing[:, None] * [32, 64, 128]
    state, widths = PairState(3, None, False), set()
    state.measure(rows[:1000], None)
    for start in range(0, 11_000, 100):
        state.remove(rows[start : start + 100])
        state.add(rows[start + 1000 : start + 1100])
        window = rows[start + 100 : start + 1100]
        found = state.measure(window, None)
        oracle.assert_identical(found, measure_window(window, None, False, None))
        widths.add(found.bucket_width[2])
    assert widths == {2, 5}
    oracle.assert_exact(found, window, 64)


def test_one_call_may_bring_many_chunks():
    rows = simulate(12, 40_000)[1].values
    state = PairState(12, None, False)
    state.measure(rows[:9000], None)
    state.add(rows[9000:])
    state.remove(rows[:30_000])
    wanted = measure_window(rows[30_000:], None, False, None)
    oracle.assert_identical(state.measure(rows[30_000:], None), wanted)


def test_a_long_window_with_a_spike_that_one_pair_misses():
    rows = np.array(simulate(3, 5000)[1].values)
    rows[700] = 1e12, np.nan, 3.0
    state = PairState(3, None, False)
    state.measure(rows[:4500], 2)
    state.remove(rows[:500])
    state.add(rows[4500:])
    oracle.assert_exact(state.measure(rows[500:], 2), rows[500:], 2)


def test_more_rows_than_a_stream_may_hold():
    # Values at the ends of their scales bring the words closest to overflowing.
    x = np.tile([-0.5, 63.4, 63.4, 63.4], 1_100_000)
    y = np.tile([0.0, 63.9, 0.0, 63.9], 1_100_000)
    assert gapmend.pcc(x, y) == pytest.approx(oracle.pcc(x[:4], y[:4]), abs=1e-9)


def test_constant_buckets_give_exactly_zero():
    reference = np.random.default_rng(0).integers(0, 9, 5000) / 10
    assert gapmend.cms(1e3 + np.cos(reference), reference, 0.1) == 0


def test_one_base_equals_its_row():
    rows = awkward_rows(np.random.default_rng(5), 300, 50)
    one, whole = measure_base(rows, 30, None, False, None), measure_window(rows, None, False, None)
    names = [str(series) for series in range(50)]
    assert rankings(one, names, 50)[30] == rankings(whole, names, 50)[30] != ([], [])


@given(seeds, st.sampled_from([2, 3, 20, 200]))
def test_pcc_at_every_tick(seed, length):
    rng = np.random.default_rng(seed)
    rows = awkward_rows(rng, 3 * length + 30, 3)
    found = gapmend.rolling_pcc(rows, length, min_overlap=2)
    for tick in rng.integers(len(rows), size=6):
        window = rows[max(tick + 1 - length, 0) : tick + 1].T
        wanted = [[oracle.pcc(s, r) for r in window] for s in window]
        np.testing.assert_allclose(found[tick], wanted, rtol=0, atol=1e-9)
