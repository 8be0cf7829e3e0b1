from itertools import combinations, pairwise

import numpy as np
import pytest

from gapmend.engine.recovery.classic import tkcm
from gapmend.engine.recovery.classic.channel import Channel, Wave
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.method import Frame
from gapmend.engine.similarity.pairs import measure_window
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.times import HOUR_MS
from tests.recovery.scenes import fill, hide


def brute_force(values, ranking, row, usable, anchors, length):
    """The mean of column 0 at the best of all sets of anchors."""
    references = [series for series in ranking if not np.isnan(values[row, series])][:3]
    if not references:
        return np.nan
    query = values[row - length + 1 : row + 1, references]
    distance = {}
    for anchor in usable:
        rows = range(anchor - length + 1, anchor + 1)
        if set(rows) <= set(usable) and abs(anchor - row) >= length:
            differences = (values[rows][:, references] - query)[~np.isnan(query)]
            if not np.isnan([*differences, values[anchor, 0]]).any():
                distance[anchor] = np.linalg.norm(differences)
    for count in range(anchors, 0, -1):
        sets = combinations(distance, count)
        if apart := [s for s in sets if all(b - a >= length for a, b in pairwise(s))]:
            return values[list(min(apart, key=lambda s: sum(map(distance.get, s)))), 0].mean()
    return np.nan


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(("anchors", "length"), [(1, 1), (3, 1), (3, 2), (4, 3), (5, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_every_cell_of_a_block_equals_brute_force(monkeypatch, seed, anchors, length, closed):
    monkeypatch.setattr(tkcm, "ANCHORS", anchors)
    monkeypatch.setattr(tkcm, "PATTERN", length)
    random = np.random.default_rng(seed)
    values = random.normal(size=(30, 6))
    values[random.random(values.shape) < 0.08] = np.nan
    values[14:21, 0] = np.nan
    method = tkcm.Tkcm(NetworkSettings(), HOUR_MS, 6)
    method.learn(Frame(values, 0, HOUR_MS), lambda: measure_window(values, None, False, None))
    similarities = measure_window(values, None, False, None)
    ranking = np.argsort(similarities.cms[0], kind="stable")[:5]

    rows = np.arange(14, 21)
    gap = (0, 13, 21, 30) if closed else (0, 13, -1, 0)
    queries = Queries(rows, *(np.full(7, number) for number in gap))
    channel = Channel(values, Wave.PLAIN, np.zeros(6), np.ones(6))
    guesses, _ = method.guess(
        channel, np.empty(0), queries, channel.take(rows, method.references[0])
    )
    usable = [*range(13), *range(22, 30 * closed)]
    expected = [brute_force(values, ranking, row, usable, anchors, length) for row in rows]
    np.testing.assert_allclose(guesses, expected)


def test_the_choice_of_anchors_is_not_greedy():
    # The nearest pattern ends at row 2, but taking it would rule out both of its neighbours.
    history = np.array([[0.0, 10, 99, 30, 99, 99], [1, 0.1, 0.1, 1, 9, 9]])
    guess, doubt = np.empty(1), np.empty(1)
    tkcm.match(history, np.arange(6), np.zeros((1, 2, 1)), np.array([50]), 2, guess, doubt)
    assert guess[0] == 20


def test_a_relation_that_correlation_cannot_see_is_recovered():
    wave = np.sin(np.arange(1500) * 0.13)
    truth = np.column_stack([wave**2, wave])
    observed = hide(truth, slice(700, 760))
    assert fill(observed, method="tkcm").rmse(truth) < 0.02
    assert fill(observed, method="cd").rmse(truth) > 0.2
