"""`tkcm`: top-k case matching (Wellenzohn and others, EDBT 2017), with references by CMS."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.classic.channel import Channel
from gapmend.engine.recovery.classic.classic import Classic
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.method import Rank
from gapmend.engine.similarity.ranking import best_references
from gapmend.models.arrays import Floats, Ints

# The paper's d, k and l.
REFERENCES, ANCHORS, PATTERN = 3, 5, 2
# Rows searched on either side of a gap.
REACH = 2048
# How far down the ranking a reference is looked for.
_RANKED = 10


class Tkcm(Classic):
    references_used = REFERENCES

    def choose_references(self, samples: Floats, rank: Rank) -> tuple[Ints, Floats]:
        similarities = rank()
        return best_references(similarities, "cms", _RANKED), similarities.pcc

    def guess(
        self, channel: Channel, model: Floats, queries: Queries, references: Floats
    ) -> tuple[Floats, Floats]:
        guesses, doubts = np.empty(len(queries)), np.empty(len(queries))
        for gap in queries.gaps():
            base, rows = queries.series[gap.start], queries.row[gap]
            pattern_rows = (rows[:, None] + np.arange(1 - PATTERN, 1)).ravel()
            patterns = channel.take(pattern_rows, self.references[base])
            patterns = patterns.reshape(len(rows), PATTERN, -1)
            present = ~np.isnan(references[gap])
            chosen = present & (present.cumsum(axis=1) <= REFERENCES)
            needed = chosen.any(axis=0)
            patterns = np.where(chosen[:, None], patterns, np.nan).compress(needed, axis=2)
            context = np.concatenate(queries.context(gap, REACH))
            history = channel.take(context, np.append(base, self.references[base, needed])).T.copy()
            match(history, context, patterns, rows, ANCHORS, guesses[gap], doubts[gap])
        return guesses, doubts


@kernel
def match(
    history: Floats,
    history_rows: Ints,
    patterns: Floats,
    rows: Ints,
    anchors: int,
    guesses: Floats,
    doubts: Floats,
) -> None:
    """Write the mean of the base at the anchors, and their mean squared distance per value.

    `history` is [base and references, row], and `patterns` is [query, tick, reference], with NaN
    for what is not to be compared.
    """
    size, length = len(history_rows), patterns.shape[1]
    distance, least = np.empty(size), np.empty((size + length, anchors + 1))
    for query in range(len(rows)):
        for j in range(size):
            whole = j >= length - 1 and history_rows[j] - history_rows[j - length + 1] == length - 1
            apart = abs(history_rows[j] - rows[query]) >= length
            distance[j] = 0.0 if whole and apart and not np.isnan(history[0, j]) else np.nan
        compared = 0
        for back in range(length):
            for reference in range(patterns.shape[2]):
                wanted = patterns[query, length - 1 - back, reference]
                if not np.isnan(wanted):
                    compared += 1
                    past, sums = history[1 + reference], distance[back:]
                    for j in range(len(sums)):
                        sums[j] += (past[j] - wanted) ** 2
        for j in range(size):
            distance[j] = np.sqrt(distance[j])

        count = _least_sums(distance, length, least) if compared else 0
        total, j = 0.0, size + length - 1
        doubts[query] = (least[j, count] / count) ** 2 / compared
        for remaining in range(count, 0, -1):
            while least[j, remaining] == least[j - 1, remaining]:
                j -= 1
            total, j = total + history[0, j - length], j - length
        guesses[query] = total / count


@kernel
def _least_sums(distance: Floats, length: int, least: Floats) -> int:
    """Write the least sum of c distances, `length` apart, up to j as `least[j + length, c]`.

    Returns the largest c that is possible. A greedy choice would not be optimal.
    """
    anchors = least.shape[1] - 1
    for j in range(len(least)):
        least[j, 0] = 0.0
        for c in range(1, anchors + 1):
            without = least[j - 1, c] if j else np.inf
            including = distance[j - length] + least[j - length, c - 1] if j >= length else np.inf
            least[j, c] = including if including < without else without
    while np.isinf(least[-1, anchors]):
        anchors -= 1
    return int(anchors)
