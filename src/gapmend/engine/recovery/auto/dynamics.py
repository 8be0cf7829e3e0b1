"""A vector autoregression that switches between regimes, such as the parts of the day."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.recovery.auto.moments import SPAN, Gaussian
from gapmend.engine.recovery.auto.solver import LAGS, Singles, Solution, smooth_rows
from gapmend.engine.recovery.auto.timeline import Timeline
from gapmend.models.arrays import Floats, Ints

# The smoother keeps this many singles at most, and takes longer tables in overlapping pieces.
_PIECE_SIZE = 48_000_000
_OVERLAP_SIZE = _PIECE_SIZE // 8
_OVERLAP_ROWS = 1000


@dataclass(frozen=True)
class Dynamics:
    """The first `LAGS` whiteners open a stretch, with too few rows before; the rest are regimes."""

    whiteners: Singles

    @classmethod
    def fit(cls, overall: Gaussian, regimes: Iterable[Gaussian]) -> "Dynamics":
        return cls(overall.whiteners(list(range(LAGS)))).with_regimes(regimes)

    def with_regimes(self, regimes: Iterable[Gaussian]) -> "Dynamics":
        whiteners = [regime.whiteners([LAGS]) for regime in regimes]
        return Dynamics(np.concatenate([self.whiteners[:LAGS], *whiteners]))

    @property
    def regime_count(self) -> int:
        return len(self.whiteners) - LAGS

    @cached_property
    def precisions(self) -> Floats:
        whiteners = self.whiteners.astype(np.float64)
        precisions = np.empty((len(whiteners), whiteners.shape[2], whiteners.shape[2]))
        for whitener, precision in zip(whiteners, precisions, strict=True):
            np.matmul(whitener.T, whitener, out=precision)
        return precisions

    def choose(self, depth: Ints, regimes: Ints) -> Ints:
        return np.where(depth < LAGS, depth, LAGS + regimes)

    def smooth(
        self,
        anomalies: Floats,
        timeline: Timeline,
        regimes: Ints,
        weight: Floats,
        variances: bool = False,
        tally: Floats | None = None,
    ) -> Solution:
        """As `smooth_rows`, in bounded memory."""
        solutions = []
        for rows, kept in _pieces(anomalies):
            chosen = self.choose(timeline[rows].depth, regimes[rows])
            counted = None
            if tally is not None:
                counted = np.zeros(len(chosen))
                counted[kept] = tally[rows][kept]
            piece = smooth_rows(
                anomalies[rows], self.precisions, chosen, weight[rows], variances, counted
            )
            solutions.append(Solution(piece.mean[kept], piece.variance[kept], piece.covariance))
        if len(solutions) == 1:
            return solutions[0]
        return Solution(
            np.concatenate([each.mean for each in solutions]),
            np.concatenate([each.variance for each in solutions]),
            np.sum([each.covariance for each in solutions], axis=0),
        )


def _pieces(anomalies: Floats) -> Iterator[tuple[slice, slice]]:
    """Rows to solve together, and which of those to keep."""
    count = len(anomalies)
    sizes = np.cumsum(SPAN * np.isnan(anomalies).sum(axis=1) ** 2)
    if sizes[-1] < _PIECE_SIZE:
        yield slice(None), slice(None)
        return
    start = 0
    while start < count:
        stop = int(np.searchsorted(sizes, sizes[start] + _PIECE_SIZE))
        first, end = np.searchsorted(
            sizes, sizes[[start, stop - 1]] + [-_OVERLAP_SIZE, _OVERLAP_SIZE]
        )
        first, end = max(first, start - _OVERLAP_ROWS), min(end, stop + _OVERLAP_ROWS)
        yield slice(first, end), slice(start - first, stop - first)
        start = stop
