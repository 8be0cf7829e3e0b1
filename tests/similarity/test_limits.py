import numpy as np
import pytest

import gapmend
from gapmend.engine.similarity.pairs import PairState, measure_window
from tests.similarity import oracle


def test_a_huge_reading_costs_one_bucket():
    rows = np.random.default_rng(0).normal(size=(1000, 4))
    plain, spiked = PairState(4, 0.1, False), PairState(4, 0.1, False)
    plain.measure(rows, None)
    rows[5, 1] = 1e12
    spiked.measure(rows, None)
    assert spiked.nbytes < 1.02 * plain.nbytes


def test_state_stays_flat_under_a_trend():
    rows = np.arange(40_000.0)[:, None] + np.random.default_rng(0).normal(size=(40_000, 3))
    state, sizes = PairState(3, 10, False), []
    state.measure(rows[:1000], None)
    for start in range(0, 39_000, 500):
        state.remove(rows[start : start + 500])
        state.add(rows[start + 1000 : start + 1500])
        state.measure(rows[start + 500 : start + 1500], None)
        sizes.append(state.nbytes)
    assert max(sizes) < 1.05 * max(sizes[:5])


def test_the_budget_bounds_memory_and_not_the_result():
    rows = np.random.default_rng(0).normal(size=(2000, 20))
    ample, tight = PairState(20, None, False), PairState(20, None, False, budget_bytes=200_000)
    oracle.assert_identical(tight.measure(rows, None), ample.measure(rows, None))
    assert tight.nbytes < 300_000 < ample.nbytes / 2


def test_too_many_buckets_cost_a_stream_only_that_cms():
    rows = np.random.default_rng(0).normal(size=(2600, 100)).round(0)
    rows[:, 7] += np.arange(2600) * 1e-4
    state = PairState(100, 1e-6, False)
    assert not len(state.measure(rows[:1500], None).crowded)
    state.add(rows[1500:])
    found = state.measure(rows, None)
    oracle.assert_identical(found, measure_window(rows, 1e-6, False, None))
    oracle.assert_identical(found, state.measure(rows, None))
    assert found.crowded.tolist() == [7]
    assert np.isnan(found.cms[:, 7]).all()
    assert found.pcc[0, 7] == gapmend.pcc(rows[:, 0], rows[:, 7])
    with pytest.raises(gapmend.GapmendError, match="cuts '7' into more than 2,000 buckets"):
        gapmend.rank(rows, bucket_width=1e-6)


@pytest.mark.parametrize("width", [1e-12, 1e-300, 5e-324])
def test_one_pair_may_have_any_width(width):
    reference = np.random.default_rng(0).normal(size=5000)
    assert gapmend.cms(reference**2, reference, width) == 0


def test_a_result_too_large_is_refused():
    with pytest.raises(gapmend.GapmendError, match="limit"):
        gapmend.rolling_pcc(np.zeros((1001, 1000)), 10)


@pytest.mark.parametrize("shape", [(0, 0), (5, 0), (0, 3), (1, 1), (4, 2)])
def test_nothing_to_measure(shape):
    state, window = PairState(shape[1], None, False), np.full(shape, np.nan)
    for _ in range(2):
        state.remove(window)
        state.add(window)
        assert np.isnan(state.measure(window, None).pcc).all()
    assert len(state.save()) == shape[1]
