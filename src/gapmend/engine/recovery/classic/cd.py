"""`cd`: centroid decomposition of each base with its best references by PCC."""

import numpy as np

from gapmend.engine.recovery.classic.centroid import LOADINGS, NOISE, predict, recover
from gapmend.engine.recovery.classic.channel import Channel
from gapmend.engine.recovery.classic.classic import Classic
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.models.arrays import Floats, Ints

_HIGHEST_RANK = 5
_FIT_ROWS = 1024
_HELD_OUT_BLOCKS = 8
# The factors settle long before the filled values do, and `predict` solves for those exactly.
ROUNDS, TOLERANCE = 12, 0.01


class Cd(Classic):
    def reference_count(self) -> int:
        return max(10, 2 * (self.settings.cd_rank or 0))

    def fit(self, sample: Floats, references: Ints) -> Floats:
        rank = min(self.settings.cd_rank or _HIGHEST_RANK, references.shape[1])
        factors = np.zeros((len(references), LOADINGS + rank, 1 + references.shape[1]))
        factors[:, NOISE] = np.inf
        for base, ranked in enumerate(references):
            rows = np.flatnonzero(~np.isnan(sample[:, base]))
            columns = np.array([base, *ranked[ranked >= 0]])
            if len(rows) < 2 or len(columns) < 2:
                continue
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _FIT_ROWS)).astype(np.int64)]
            matrix = sample[np.ix_(rows, columns)]
            chosen = rank if self.settings.cd_rank else choose_rank(matrix, rank)
            own = recover(matrix, chosen, ROUNDS, TOLERANCE)
            factors[base, : len(own), : len(columns)] = own
        return factors

    def guess(self, channel: Channel, model: Floats, queries: Queries) -> tuple[Floats, Floats]:
        references = channel.take(queries.row, self.references[queries.series])
        return predict(model, queries.series, references), np.zeros(len(queries))


def choose_rank(matrix: Floats, highest: int) -> int:
    """The rank that best recovers column 0 in blocks of rows that the fit has not seen."""
    held_out = np.arange(len(matrix)) * 4 * _HELD_OUT_BLOCKS // len(matrix) % 4 == 2
    truth, references = matrix[held_out, 0], np.ascontiguousarray(matrix[held_out, 1:])
    errors: list[float] = []
    for rank in range(1, min(highest, matrix.shape[1] - 1) + 1):
        factors = recover(matrix[~held_out], rank, ROUNDS, TOLERANCE)
        guesses = predict(factors[None], np.zeros(len(truth), np.int64), references)
        errors.append(np.nansum((guesses - truth) ** 2))
        if rank > np.argmin(errors) + 2:
            break
    return int(np.argmin(errors)) + 1
