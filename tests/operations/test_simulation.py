import numpy as np
import pytest

from gapmend.simulation import simulate


@pytest.fixture(scope="module")
def year():
    return simulate(12, 52_560)


def test_observed_is_the_truth_with_holes(year):
    truth, observed = year
    seen = ~np.isnan(observed.values)
    assert np.array_equal(observed.values[seen], truth.values[seen])
    assert np.array_equal(truth.values, truth.values.round(1))
    assert seen[[0, -1]].all()


def test_outages_are_blocks_of_mixed_lengths(year):
    edges = np.flatnonzero(np.diff(np.isnan(year[1].values.T).ravel()))
    lengths = edges[1::2] - edges[::2]
    assert lengths.min() == 1
    assert lengths.max() > 288


def test_summers_afternoons_and_valleys_are_warmer(year):
    truth = year[0]
    days = truth.values.reshape(365, 144, 12)
    assert days[180:240].mean() > days[:60].mean() + 10
    assert days[:, 14 * 6].mean() > days[:, 2 * 6].mean() + 3
    altitudes = [int(name.split("-")[1][:-1]) for name in truth.names]
    assert np.corrcoef(altitudes, truth.values.mean(axis=0))[0, 1] < -0.9


@pytest.mark.parametrize("missing", [0, 0.05, 1 / 3, 0.9])
def test_the_share_asked_for_is_missing(missing):
    _, observed = simulate(7, 1000, missing=missing)
    assert np.isnan(observed.values).mean() == pytest.approx(missing, abs=0.001)


def test_the_seed_decides_the_values_and_the_end_the_times():
    first, again, other = (simulate(3, 9, 1000, seed=s, end_ms=60_500)[0] for s in (1, 1, 2))
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)
    assert first.times_ms()[[0, -1]].tolist() == [52_000, 60_000]
