"""`cd`: centroid decomposition of each base with its best references by PCC."""

import numpy as np

from gapmend.engine.recovery.classic.centroid import LOADINGS, NOISE, predict, recover
from gapmend.engine.recovery.classic.channel import Channel
from gapmend.engine.recovery.classic.classic import Classic
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.method import Rank
from gapmend.engine.similarity.result import default_overlap
from gapmend.models.arrays import Floats, Ints

_REFERENCES = 10
_HIGHEST_RANK = 5
_FIT_TICKS = 512
_HELD_OUT_BLOCKS = 8
# The factors settle long before the filled values do, and `predict` solves for those exactly.
ROUNDS, TOLERANCE = 12, 0.02


class Cd(Classic):
    def choose_references(self, samples: Floats, rank: Rank) -> tuple[Ints, Floats]:
        pcc = _sample_correlations(samples)
        count = max(_REFERENCES, 2 * (self.settings.cd_rank or 0))
        best = np.argsort(-np.abs(pcc), axis=1, kind="stable")[:, :count]
        return np.where(np.isnan(np.take_along_axis(pcc, best, axis=1)), -1, best), pcc

    def fit(self, sample: Floats, references: Ints) -> Floats:
        rank = min(self.settings.cd_rank or _HIGHEST_RANK, references.shape[1])
        factors = np.zeros((len(references), LOADINGS + rank, 1 + references.shape[1]))
        factors[:, NOISE] = np.inf
        by_series, wanted = sample.T.copy(), np.arange(_FIT_TICKS * self.rarity**2)
        present, starts = ~np.isnan(by_series), np.arange(len(references)) * len(sample)
        for base, ranked in enumerate(references.tolist()):
            chosen = [base, *(series for series in ranked if series >= 0)]
            if len(chosen) < 2:
                continue
            ticks = present[base].nonzero()[0]
            if len(ticks) > len(wanted):
                ticks = ticks[wanted * len(ticks) // len(wanted)]
            matrix = by_series.take(starts[chosen][:, None] + ticks)
            own_rank = rank if self.settings.cd_rank else choose_rank(matrix, rank)
            own = recover(matrix, own_rank, ROUNDS, TOLERANCE)
            factors[base, : len(own), : len(chosen)] = own
        return factors

    def guess(
        self, channel: Channel, model: Floats, queries: Queries, references: Floats
    ) -> tuple[Floats, Floats]:
        return predict(model, queries.series, references), np.zeros(len(queries))


def choose_rank(matrix: Floats, highest: int) -> int:
    """The rank that best recovers series 0 in blocks of ticks that the fit has not seen."""
    count, ticks = matrix.shape
    held_out = np.arange(ticks) * 4 * _HELD_OUT_BLOCKS // ticks % 4 == 2
    truth, references = matrix[0, held_out], matrix[1:, held_out].T.copy()
    errors: list[float] = []
    for rank in range(1, min(highest, count - 1) + 1):
        factors = recover(matrix.compress(~held_out, axis=1), rank, ROUNDS, TOLERANCE)
        guesses = predict(factors[None], np.zeros(len(truth), np.int64), references)
        errors.append(np.fmax((guesses - truth) ** 2, 0).sum())
        if min(errors[-2:]) > min(errors):
            break
    return int(np.argmin(errors)) + 1


def _sample_correlations(samples: Floats) -> Floats:
    """PCC of the very rows that are decomposed, NaN where it cannot be ranked.

    The window's exact rankings would cost several times as much as all the rest of the method.
    """
    present = ~np.isnan(samples[0])
    mask = present.astype(np.float32)
    overlap = mask.T @ mask
    products, squares = np.zeros((2, *overlap.shape))
    with np.errstate(divide="ignore", invalid="ignore"):
        for sample in samples:
            values = np.where(present, sample.astype(np.float32), 0)
            sums = values.T @ mask
            products += values.T @ values - sums * sums.T / overlap
            squares += (values * values).T @ mask - sums * sums / overlap
        varies = squares > 1e-4 * overlap
        ranked = varies & varies.T & (overlap >= default_overlap(int(overlap.max())))
        np.fill_diagonal(ranked, False)
        return np.where(ranked, products / np.sqrt(squares * squares.T), np.nan)
