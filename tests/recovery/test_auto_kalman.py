"""The drifting terms' filter and smoother against one dense Gaussian over all rows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gapmend.engine.recovery.auto import kalman
from gapmend.engine.recovery.auto.kalman import TERMS

NOISE, SPREAD = 0.1, 0.7
UNREST_TERM, ESTIMATE_TERM = 0, 7


def pace_of(kept, variance):
    pace = np.zeros((kalman.FRESH + TERMS, TERMS))
    pace[kalman.KEPT], pace[kalman.VARIANCE] = kept, variance
    pace[kalman.RENEWED] = variance * (1 - kept**2)
    pace[kalman.SCALARS, :2] = NOISE, SPREAD
    pace[kalman.FADING : kalman.FRESH] = np.outer(kept, kept)
    pace[kalman.FRESH :] = np.diag(pace[kalman.RENEWED])
    return pace


def dense(values, known, terms, kept, variance):
    apart = np.abs(np.arange(len(values)) - np.arange(len(values))[:, None])
    covariance = np.einsum("at,bt,abt->ab", terms, terms, variance * kept ** apart[..., None])
    noisy = covariance + np.diag(NOISE * terms[:, UNREST_TERM] ** 2)
    residuals = (values - terms[:, ESTIMATE_TERM])[known]
    pulls = np.linalg.solve(noisy[np.ix_(known, known)], residuals)
    return terms[:, ESTIMATE_TERM] + covariance[:, known] @ pulls


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_estimates_are_conditional_means(seed, count):
    rng = np.random.default_rng(seed)
    kept, variance = rng.uniform(0.1, 1, (2, TERMS))
    values, observed = rng.normal(size=count), rng.random(count) < 0.6
    terms, rows = rng.normal(size=(count, TERMS)), np.arange(count)
    state, pace = np.zeros((TERMS + 2, TERMS)), pace_of(kept, variance)
    state[:TERMS] = np.diag(variance)
    gains, notes, found = np.empty((count, TERMS)), np.empty((count, 3)), np.empty((count, 6))
    series, slots = (values[:, None], observed[:, None], 0), rows

    kalman.filter_terms(*series, terms, pace, state, slots, gains, notes, found)
    past = [dense(values, observed & (rows < row), terms, kept, variance)[row] for row in rows]
    np.testing.assert_allclose(found[:, kalman.ESTIMATE], past, atol=1e-8)

    kalman.smooth_terms(terms, gains, notes, pace, slots, found)
    whole = dense(values, observed, terms, kept, variance)
    np.testing.assert_allclose(found[:, kalman.ESTIMATE], whole, atol=1e-8)
