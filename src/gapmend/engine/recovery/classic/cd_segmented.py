"""`cd-segmented`: centroid decomposition of only the best-correlated segment around each gap."""

import numpy as np

from gapmend.engine.recovery.classic.cd import ROUNDS, TOLERANCE, Cd
from gapmend.engine.recovery.classic.centroid import predict, recover
from gapmend.engine.recovery.classic.channel import Channel
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.classic.segmentation import gap_segment
from gapmend.models.arrays import Floats

MIN_SIZE = 48  # the paper's minS
SENSITIVITY = 10.0  # the paper's d
_REACH = 384


class CdSegmented(Cd):
    """Where a segment has nothing to go by, the decomposition of the whole window stands in."""

    def guess(
        self, channel: Channel, model: Floats, queries: Queries, references: Floats
    ) -> tuple[Floats, Floats]:
        guesses, doubts = super().guess(channel, model, queries, references)
        rank = min(self.settings.cd_rank or 1, references.shape[1])
        best = np.ascontiguousarray(references[:, : rank + 3])
        for gap in queries.gaps():
            base = queries.series[gap.start]
            series = np.append(base, self.references[base, : rank + 3])
            before, after = queries.context(gap, _REACH)
            matrix = channel.take(np.concatenate([before, after]), series)
            observed = ~np.isnan(matrix[:, 0])
            matrix, position = matrix[observed], int(observed[: len(before)].sum())
            if len(matrix) < MIN_SIZE:
                continue
            first, stop, _ = gap_segment(matrix, position, MIN_SIZE, SENSITIVITY)
            factors = recover(matrix[first:stop].T.copy(), rank, ROUNDS, TOLERANCE)
            local = predict(factors[None], np.zeros(gap.stop - gap.start, np.int64), best[gap])
            np.copyto(guesses[gap], local, where=~np.isnan(local))
        return guesses, doubts
