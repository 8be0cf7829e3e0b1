"""Second moments of three consecutive rows, and the autoregressions that they imply."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.solver import LAGS, Singles
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.models.arrays import Floats, Ints

SPAN = LAGS + 1
# How hard the moments are pulled towards series that are independent but alike in time.
_INDEPENDENCE = 15.0
_STRONGEST_PULL = 1.2
# Rows of the whole history, per series, that every regime is given.
_SHARED_ROWS = 0.5
# How quickly the parts of the day lose their likeness, per day between them.
_DAY_SHARPNESS = 12.0
_JITTER = 1e-8
_ROWS_AT_ONCE = 2000


def persistence(kept: float) -> Floats:
    """[lag, lag] correlations of a series that keeps this share of itself from tick to tick."""
    lags = np.arange(SPAN)
    correlations: Floats = kept ** np.abs(lags[:, None] - lags)
    return correlations


def lagged(anomalies: Floats, rows: Ints, factors: Floats, dtype: DTypeLike) -> NDArray[Any]:
    """The solver's v of these rows, times their factors. Row 0 stands in for those before it."""
    stacked = np.empty((len(rows), SPAN * anomalies.shape[1] + 1), dtype)
    _stack(anomalies, rows, factors, stacked)
    return stacked


@kernel
def _stack(anomalies: Floats, rows: Ints, factors: Floats, stacked: NDArray[Any]) -> None:
    width = anomalies.shape[1]
    for place, row in enumerate(rows):
        factor = stacked[place, -1] = factors[row]
        for lag in range(SPAN):
            for series in range(width):
                value = factor * anomalies[max(row - lag, 0), series]
                stacked[place, np.uint64(lag * width + series)] = value


class Gaussian:
    """The mean and covariance of three consecutive rows, newest first, from `count` rows."""

    def __init__(self, products: Floats, count: float) -> None:
        self.mean = products[-1, :-1] / products[-1, -1]
        self.covariance = products[:-1, :-1] / products[-1, -1] - np.outer(self.mean, self.mean)
        self.count, self.width = count, len(self.mean) // SPAN
        self.blocks = self.covariance.reshape(SPAN, self.width, SPAN, self.width)

    @cached_property
    def precision(self) -> Floats:
        """Of one row. The ridge stands for what a short history cannot rule out."""
        ridge = 1e-5 + 0.02 * (self.width / self.count) ** 2
        precision: Floats = np.linalg.inv(self.blocks[0, :, 0] + ridge * np.eye(self.width))
        return precision

    @cached_property
    def rhythm(self) -> Floats:
        """[lag, lag] correlations of the part of a series that the others do not explain."""
        rhythm: Floats = np.einsum("ij,aibj->ab", self.precision, self.blocks)
        return rhythm * (SPAN / float(np.trace(rhythm)))

    def whiteners(self, depths: list[int]) -> Singles:
        """For each number of lags, the matrix that turns v into independent unit shocks."""
        width = self.width
        own = 1 / self.precision.diagonal()
        share = width / self.count
        pull = 1 / (1 / (_INDEPENDENCE * share) + 1 / _STRONGEST_PULL)
        prior = np.diag(pull * np.sqrt(own * np.median(own)))
        shrunk = self.blocks + self.rhythm[:, None, :, None] * prior[:, None]
        shrunk = shrunk.reshape(self.covariance.shape)
        shrunk.flat[:: len(shrunk) + 1] += _JITTER
        whiteners = np.zeros((len(depths), width, SPAN * width + 1))
        for whitener, depth in zip(whiteners, depths, strict=True):
            now, before = slice(width), slice(width, (depth + 1) * width)
            carry = np.linalg.solve(shrunk[before, before], shrunk[before, now]).T
            shocks = shrunk[now, now] - carry @ shrunk[before, now]
            whitener[:, now] = np.linalg.inv(np.linalg.cholesky(shocks))
            whitener[:, before] = -whitener[:, now] @ carry
            whitener[:, -1] = -whitener[:, :-1] @ self.mean
        return whiteners.astype(np.float32)


class Moments:
    """Weighted rows whose gaps were filled with expected values.

    `doubt` is the weighted sum of the covariances that those values leave out.
    """

    def __init__(self, anomalies: Floats, weight: Floats, doubt: Floats) -> None:
        self._anomalies = anomalies
        self._total: Floats | None = None  # the sum of all rows' products, once it is known
        self._weight, self._doubt, self._width = weight, doubt, anomalies.shape[1]
        # Before any data, series are taken to move slowly and together. This fades quickly.
        count = float(np.count_nonzero(weight))
        belief = np.zeros_like(doubt)
        belief[:-1, :-1] = np.kron(persistence(0.95), 0.6 + 0.4 * np.eye(self._width))
        belief[-1, -1] = 1
        believed = 10 / (1 + count / 20) ** 1.5
        self._count = count + believed
        self._unseen = (doubt + believed * belief) / (weight.sum() + believed)

    def of(self, anomalies: Floats) -> "Moments":
        """The same rows, measured from another mean."""
        return Moments(anomalies, self._weight, self._doubt)

    def _products(self, labels: Ints, count: int) -> Floats:
        """[label, v, v]: weighted sums."""
        products, factors = np.zeros((count, *self._unseen.shape)), np.sqrt(self._weight)
        for label, product in enumerate(products):
            rows = np.flatnonzero(labels == label)
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                chosen = rows[start : start + _ROWS_AT_ONCE]
                stacked = lagged(self._anomalies, chosen, factors, np.float64)
                product += stacked.T @ stacked
        if self._total is None:
            self._total = products.sum(axis=0)
        return products

    def _with_unseen(self, products: Floats, weight: float) -> Floats:
        seen = 1 - self._unseen[-1, -1]
        mean: Floats = products * (seen / max(weight, 1e-9)) + self._unseen
        return mean

    def overall(self) -> Gaussian:
        total = self._total
        if total is None:
            (total,) = self._products(np.zeros(len(self._weight), np.int64), 1)
        return Gaussian(self._with_unseen(total, self._weight.sum()), self._count)

    def local(self, labels: Ints, kinship: Floats) -> Iterator[Gaussian]:
        """One Gaussian for each label. Rows labelled b count `kinship[a, b]` times for label a."""
        products = self._products(labels, len(kinship))
        shared = _SHARED_ROWS * self._width / self._count
        for blended in np.tensordot(kinship + shared, products, 1):
            yield Gaussian(self._with_unseen(blended, blended[-1, -1]), self._count)

    def by_day_part(self, timeline: Timeline, count: int) -> list[Gaussian]:
        apart = np.abs(np.arange(count)[:, None] - np.arange(count))
        kinship = np.exp(-_DAY_SHARPNESS * np.minimum(apart, count - apart) / count)
        return list(self.local(timeline.day_parts(count), kinship))
