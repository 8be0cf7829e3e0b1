"""The banded solver against the dense Gaussian that it stands for."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gapmend.engine.recovery.auto.solver import LAGS, Past, filter_rows, smooth_rows


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(1, 12)), draw(st.integers(1, 14))
    roots = rng.normal(0, 0.3 / np.sqrt(width), (3, width, (LAGS + 1) * width + 1))
    roots[:, :, :width] += np.eye(width)
    values = rng.normal(size=(rows, width))
    values[rng.random(values.shape) < draw(st.sampled_from([0, 0.2, 0.7, 1]))] = np.nan
    return values, roots.mT @ roots, rng.integers(3, size=rows), rng.uniform(0.2, 3, rows)


def dense(values, precisions, chosen, weight):
    """Mean, variance and summed covariance, from one matrix over all cells."""
    width = values.shape[1]
    cells = np.concatenate([np.zeros(LAGS * width), values.ravel(), [1]])
    energy, windows = np.zeros((len(cells), len(cells))), []
    for row in range(len(values)):
        starts = (row + LAGS - np.arange(LAGS + 1)) * width
        window = np.append(starts[:, None] + np.arange(width), -1)
        windows.append(np.ix_(window, window))
        energy[windows[-1]] += weight[row] * precisions[chosen[row]]
    unknown = np.isnan(cells)
    covariance = np.zeros_like(energy)
    covariance[np.ix_(unknown, unknown)] = np.linalg.inv(energy[np.ix_(unknown, unknown)])
    mean = np.nan_to_num(cells) - covariance @ energy @ np.nan_to_num(cells)
    summed = sum(w * covariance[window] for w, window in zip(weight, windows, strict=True))
    table = slice(LAGS * width, -1)
    return mean[table].reshape(-1, width), covariance.diagonal()[table].reshape(-1, width), summed


@given(problems())
def test_smoothing_is_the_conditional_gaussian(problem):
    solution = smooth_rows(*problem, variances=True, tally=problem[-1])
    for found, exact in zip(vars(solution).values(), dense(*problem), strict=True):
        np.testing.assert_allclose(found, exact, atol=1e-4, rtol=1e-4)
    np.testing.assert_array_equal(smooth_rows(*problem).mean, solution.mean)


@given(problems())
def test_filtering_is_smoothing_of_the_rows_so_far_however_they_are_grouped(problem):
    values, precisions, chosen, _ = problem
    past = Past.none(values.shape[1])
    whole, _ = filter_rows(values, precisions, chosen, past)
    for row in range(len(values)):
        one, past = filter_rows(values[row : row + 1], precisions, chosen[row : row + 1], past)
        np.testing.assert_array_equal(one.mean[0], whole.mean[row])
        np.testing.assert_array_equal(one.variance[0], whole.variance[row])
        mean, variance, _ = dense(values[: row + 1], precisions, chosen, np.ones(row + 1))
        np.testing.assert_allclose(one.mean[0], mean[-1], atol=1e-9)
        np.testing.assert_allclose(one.variance[0], variance[-1], atol=1e-9)
