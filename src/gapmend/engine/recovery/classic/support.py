"""Which references report at a cell, and how much that is worth."""

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.classic.learned import Learned
from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.method import NAMED_REFERENCES
from gapmend.models.arrays import Floats, Ints


def support(
    readings: Floats, series: Ints, learned: Learned, used: int
) -> tuple[Floats, NDArray[np.int16]]:
    """From the references' `readings` [cell, place]: a doubt that grows as they drop out, and
    the best that are left.
    """
    doubt, named = np.empty(len(series)), np.full((len(series), NAMED_REFERENCES), -1, np.int16)
    used = min(used, NAMED_REFERENCES)
    _weigh(readings, series, learned.references, learned.worth, used, doubt, named)
    return doubt, named


@kernel
def _weigh(
    readings: Floats,
    series: Ints,
    references: Ints,
    worth: Floats,
    used: int,
    doubt: Floats,
    named: NDArray[np.int16],
) -> None:
    for cell in range(len(series)):
        base, count, weight, precision = series[cell], 0, 0.5, 0.0
        for place in range(references.shape[1]):
            if not np.isnan(readings[cell, place]):
                named[cell, count] = references[base, place]
                # Each further reference mostly repeats what the better ones said.
                precision += weight * worth[base, place]
                count, weight = count + 1, weight * 0.5
                if count == used:
                    break
        doubt[cell] = 1 / precision if count else np.nan


def nearest_supported(
    values: Floats, queries: Queries, horizon: Ints, references: Ints, reach: int
) -> Ints:
    """[side, query]: the gap's nearest rows, within reach, at which a reference reports; or -1."""
    rows = queries.row
    first = np.maximum(queries.left + 1, rows - reach)
    last = np.minimum(np.where(queries.right < 0, horizon, queries.right) - 1, rows + reach)
    nearest = np.full((2, len(rows)), -1)
    _search(values, rows, queries.series, references, first, -1, nearest[0])
    _search(values, rows, queries.series, references, last, 1, nearest[1])
    return nearest


@kernel
def _search(
    values: Floats, rows: Ints, series: Ints, references: Ints, ends: Ints, step: int, found: Ints
) -> None:
    for cell in range(len(rows)):
        for row in range(rows[cell] + step, ends[cell] + step, step):
            for reference in references[series[cell]]:
                if reference >= 0 and not np.isnan(values[row, reference]):
                    found[cell] = row
            if found[cell] >= 0:
                break
