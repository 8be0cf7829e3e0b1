from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gapmend.engine.recovery.classic.cd import choose_rank
from gapmend.engine.recovery.classic.centroid import (
    LOADINGS,
    MEAN,
    NOISE,
    decompose,
    improve_signs,
    predict,
    recover,
)

# Whole numbers, so that the oracles are exact and ties are common.
matrices = arrays(
    np.float64, st.tuples(st.integers(1, 8), st.integers(1, 4)), elements=st.integers(-9, 9)
)


def signs_of(matrix):
    signs, centroid = np.ones(len(matrix)), np.empty(matrix.shape[1])
    improve_signs(matrix.T.copy(), signs, centroid, np.empty(len(matrix)))
    return signs, centroid


def squared_lengths(matrix):
    """|Aᵀz|² for every sign vector."""
    return {z: ((z @ matrix) ** 2).sum() for z in product((-1, 1), repeat=len(matrix))}


def low_rank(rank, rows=400, columns=9, noise=0.0):
    random = np.random.default_rng(rank)
    matrix = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    return matrix + noise * random.normal(size=matrix.shape)


@given(matrices)
def test_no_single_flip_lengthens_the_centroid(matrix):
    signs, centroid = signs_of(matrix)
    lengths = squared_lengths(matrix)
    assert centroid.tolist() == (signs @ matrix).tolist()
    rivals = [length for z, length in lengths.items() if (z != signs).sum() == 1]
    assert lengths[tuple(signs)] >= max(rivals)


@given(matrices)
def test_the_signs_of_a_matrix_of_rank_one_are_the_best_of_all(matrix):
    matrix = np.outer(matrix[:, 0], matrix[0])
    assert (signs_of(matrix)[1] ** 2).sum() == max(squared_lengths(matrix).values())


@given(matrices)
def test_the_decomposition_gives_the_matrix_back(matrix):
    rows, columns = matrix.shape
    left, right = np.empty((columns, rows)), np.empty((columns, columns))
    decompose(matrix.T.copy(), np.ones((columns, rows)), left, right)
    np.testing.assert_allclose(left.T @ right, matrix, atol=1e-9)
    np.testing.assert_allclose(right @ right.T, np.diag(right.any(axis=1)), atol=1e-9)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_block_of_a_low_rank_matrix_is_recovered(rank):
    truth = low_rank(rank)
    matrix = truth.T.copy()
    matrix[0, 100:140] = matrix[1, 120:130] = np.nan
    recover(matrix, rank, rounds=1000)
    np.testing.assert_allclose(matrix.T, truth, atol=1e-3)


def test_an_unrelated_reference_does_not_make_recovery_diverge():
    angle = np.arange(720) * np.pi / 90
    matrix = np.stack([np.sin(angle), np.cos(angle)])
    matrix[0, 200:250] = np.nan
    recover(matrix, 1, rounds=300, tolerance=0.0)
    assert np.abs(matrix[0]).max() <= 1


def test_a_prediction_is_the_conditional_mean_under_the_factors():
    matrix = low_rank(3, noise=0.3)
    factors = recover(matrix.T.copy(), 3)
    covariance = factors[LOADINGS:].T @ factors[LOADINGS:] + np.diag(factors[NOISE] ** 2)
    references = np.where(np.random.default_rng(0).random((60, 8)) < 0.6, np.nan, matrix[:60, 1:])
    references[0] = np.nan
    expected = np.full(60, np.nan)
    for i, row in enumerate(references):
        if len(known := 1 + np.flatnonzero(~np.isnan(row))):
            weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[0, known])
            expected[i] = factors[MEAN, 0] + weights @ (row[known - 1] - factors[MEAN, known])
    np.testing.assert_allclose(predict(factors[None], np.zeros(60, int), references), expected)


@pytest.mark.parametrize("rank", [2, 3, 4])
def test_held_out_blocks_ask_for_at_least_the_true_rank(rank):
    assert rank <= choose_rank(low_rank(rank, noise=0.05).T.copy(), 5)
