from itertools import pairwise

import numpy as np
import pytest

from gapmend.engine.recovery.classic.segmentation import (
    bottom_up,
    correlation,
    gap_segment,
    running_sums,
    sliding_windows,
)
from tests.recovery.scenes import drift, fill, hide

seeds = pytest.mark.parametrize("seed", range(4))


def changing(seed):
    random = np.random.default_rng(seed)
    base = drift(random, 200, 1, 5)
    matrix = np.hstack([base, base * drift(random, 200, 2, 60) + 0.5 * drift(random, 200, 2, 2)])
    matrix[random.random(200) < 0.1, 1] = np.nan
    return matrix


def plain_correlation(matrix):
    pairs = (matrix[~np.isnan(matrix[:, j])][:, [0, j]] for j in range(1, matrix.shape[1]))
    return np.mean([abs(np.corrcoef(pair.T)[0, 1]) for pair in pairs])


@seeds
def test_correlation_is_absolute_and_on_observed_values(seed):
    matrix = changing(seed)
    found = correlation(running_sums(matrix), 20, 90)
    assert found == pytest.approx(plain_correlation(matrix[20:90]))


@seeds
def test_a_segment_grows_until_its_correlation_strays(seed):
    matrix = changing(seed)
    cuts = sliding_windows(running_sums(matrix), 12, 8.0).tolist()
    assert (cuts[0], cuts[-1]) == (0, 200)
    assert len(cuts) > 3
    assert min(np.diff(cuts)) >= 12
    for first, stop in pairwise(cuts[:-1]):
        grown = [plain_correlation(matrix[first:end]) for end in range(first + 12, stop + 2)]
        strayed = np.abs(np.array(grown) - grown[0]) > grown[0] / 8
        assert strayed.tolist() == [False] * (len(grown) - 1) + [True]


@seeds
def test_merging_takes_the_better_neighbour_until_neither_helps(seed):
    matrix, cuts = changing(seed), np.arange(0, 201, 20)
    for own in range(10):
        span = (cuts[own], cuts[own + 1])
        while True:
            choices = [span, (max(span[0] - 20, 0), span[1]), (span[0], min(span[1] + 20, 200))]
            best = max(choices, key=lambda rows: plain_correlation(matrix[slice(*rows)]))
            if best == span:
                break
            span = best
        assert bottom_up(running_sums(matrix), cuts, own, own + 1)[:2] == span


@seeds
def test_the_segment_has_readings_on_both_sides_of_its_gap(seed):
    for gap in range(0, 201, 10):
        first, stop, _ = gap_segment(changing(seed), gap, 12, 8.0)
        assert first <= max(gap - 3, 0)
        assert stop >= min(gap + 3, 200)


def test_segments_follow_a_relation_that_changes():
    reference = drift(np.random.default_rng(0), 1200, 1, 5)[:, 0]
    truth = np.column_stack([reference * np.where(np.arange(1200) < 600, 1, -1), reference])
    observed = hide(truth, np.r_[150:190, 1000:1040])
    errors = {name: fill(observed, method=name).rmse(truth) for name in ("cd", "cd-segmented")}
    assert errors["cd-segmented"] < 0.1 * errors["cd"]
