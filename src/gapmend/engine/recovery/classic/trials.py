"""Readings that are treated as the inside of a gap, to learn how far off a method is."""

import numpy as np

from gapmend.engine.recovery.classic.queries import Queries
from gapmend.engine.recovery.edges import edge_rows
from gapmend.models.arrays import Floats, Ints

_PER_SERIES, _FEWEST, _MOST = 32, 2000, 12_000
_FURTHEST_EDGE = 256


def draw_trials(values: Floats, sample_rows: Ints, rarity: int, stream: bool) -> Queries:
    """Gaps of all lengths. In a stream half are still open, and the rest have only just closed."""
    row_count, series_count = values.shape
    random = np.random.default_rng(0)
    observed = np.flatnonzero(~np.isnan(values[sample_rows]))
    count = min(rarity * max(_PER_SERIES * series_count, _FEWEST), _MOST, len(observed) // 3)
    place, series = np.divmod(np.sort(random.choice(observed, count, replace=False)), series_count)
    rows = sample_rows[place]
    furthest = min(_FURTHEST_EDGE, row_count / 4)
    back, ahead = np.maximum(furthest ** random.random((2, count)) - 1, 0).astype(np.int64)
    first, last = np.maximum(rows - back, 0), np.minimum(rows + ahead, row_count - 1)
    left, _ = edge_rows(values, first, series, first)
    _, right = edge_rows(values, last, series, np.full(count, row_count))
    if stream:
        right[::2] = -1
    horizon = np.where(right < 0, 0, right + 1 if stream else row_count)
    return Queries(rows, series, left, right, horizon)
