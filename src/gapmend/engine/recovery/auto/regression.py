"""Each series as a weighted sum of its best references at three ticks, by time of day."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.recovery.auto.lanes import LANES
from gapmend.engine.recovery.auto.moments import SPAN, Gaussian
from gapmend.engine.recovery.auto.solver import Singles
from gapmend.models.arrays import Floats, Ints

_MOST_REFERENCES = 16
_RIDGE = 10.0


@dataclass(frozen=True)
class Regression:
    """References are padded, to whole vectors, with the series itself at weight 0."""

    references: Ints  # [series, reference], the most important first
    # [series, lead, day part, weight]: the references at three ticks, oldest first, and then a
    # constant. The newest of these ticks is `lead` after the one that is estimated.
    weights: Singles
    # What is left unexplained: its standard deviation, and its correlation from tick to tick.
    spread: Floats
    memory: Floats
    # [series, LANES, LANES]: turns the first references' departures from the estimate into
    # uncorrelated signs of the weather's type, such as an inversion.
    contrasts: Singles

    @classmethod
    def fit(cls, overall: Gaussian, day_parts: list[Gaussian]) -> "Regression":
        width = overall.width
        own = 1 / overall.precision.diagonal()
        references, slopes, ridge = _select(overall, own)
        count = references.shape[1]
        padded = np.tile(np.arange(width)[:, None], max(-(-count // LANES), 1) * LANES)
        padded[:, :count] = references

        weights = np.zeros((width, 2, len(day_parts), SPAN * padded.shape[1] + 1), np.float32)
        inputs = (np.arange(SPAN)[::-1, None] * width + references[:, None]).reshape(width, -1)
        targets = np.arange(width)[:, None] + np.arange(2) * width
        places = (np.arange(SPAN)[:, None] * padded.shape[1] + np.arange(count)).ravel()
        penalty = overall.rhythm[::-1, None, ::-1, None] * _diagonals(ridge)[:, None, :, None]
        penalty = penalty.reshape(width, SPAN * count, SPAN * count) + 1e-8 * np.eye(SPAN * count)
        pairs = inputs[:, :, None] * SPAN * width + inputs[:, None]
        for part, gaussian in enumerate(day_parts):
            wanted = gaussian.covariance[inputs[:, :, None], targets[:, None]]
            solved = np.linalg.solve(gaussian.covariance.take(pairs) + penalty, wanted).mT
            weights[:, :, part, places] = solved
            explained = np.einsum("sli,si->sl", solved, gaussian.mean[inputs])
            weights[:, :, part, -1] = gaussian.mean[targets] - explained

        fitted = np.zeros((width, width))
        np.put_along_axis(fitted, references, slopes, axis=1)
        left = np.eye(width) - fitted
        now, before, across = (
            ((left @ overall.blocks[a, :, b]) * left).sum(axis=1) + 1e-12
            for a, b in ((0, 0), (1, 1), (0, 1))
        )
        contrasts = _contrasts(overall.blocks[0, :, 0], fitted, padded[:, :LANES])
        return cls(padded, weights, np.sqrt(now), across / np.sqrt(now * before), contrasts)


def _diagonals(rows: Floats) -> Floats:
    return rows[:, :, None] * np.eye(rows.shape[1])


def _select(overall: Gaussian, own: Floats) -> tuple[Ints, Floats, Floats]:
    """The references that add most to all the others, their slopes and their ridges.

    A reference that matters little gets a strong ridge, which makes it matter less: a few rounds
    of that sort the useful ones from those that only chance made look so.
    """
    width, covariance = overall.width, overall.blocks[0, :, 0]
    strength = _RIDGE / overall.count
    pull = min(strength * width, 3) * np.sqrt(own * np.median(own))
    precision = np.linalg.inv(covariance + np.diag(pull))
    ratio = np.sqrt(own / own[:, None])
    importance = np.abs(precision / precision.diagonal()[:, None]) * ratio
    np.fill_diagonal(importance, -1)
    references = np.tile(np.arange(width), (width, 1))
    for most in (2 * _MOST_REFERENCES, _MOST_REFERENCES, _MOST_REFERENCES):
        order = np.argsort(-importance, axis=1, kind="stable")[:, : min(most, width - 1)]
        references = np.take_along_axis(references, order, axis=1)
        ridge = strength * own[references] / (0.1 * np.take_along_axis(importance, order, 1) + 1e-5)
        products = covariance[references[:, :, None], references[:, None]] + _diagonals(ridge)
        wanted = np.take_along_axis(covariance, references, axis=1)
        slopes = np.linalg.solve(products, wanted[:, :, None])[:, :, 0]
        importance = np.abs(slopes) * np.take_along_axis(ratio, references, axis=1)
    return references, slopes, ridge


def _contrasts(covariance: Floats, fitted: Floats, references: Ints) -> Singles:
    real = references != np.arange(len(references))[:, None]
    departures = (np.eye(len(fitted))[references] - fitted[:, None]) * real[:, :, None]
    variances, axes = np.linalg.eigh(departures @ covariance @ departures.mT)
    variances = variances.clip(0) + 1e-4
    # Half way to equal variances, as the larger patterns are also the more telling ones.
    scales = variances**-0.25 / np.sqrt(np.sqrt(variances).sum(axis=1, keepdims=True))
    contrasts: Singles = (axes * scales[:, None] * real[:, :, None]).astype(np.float32)
    return contrasts
