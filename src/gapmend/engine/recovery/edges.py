"""The readings on either side of a cell, and the rows that have none."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.models.arrays import Floats, Ints


def edge_rows(values: Floats, rows: Ints, series: Ints, horizon: Ints) -> tuple[Ints, Ints]:
    """The nearest reading before each cell, and after it but before its horizon; -1 if none.

    If the cells come by series and then by row, each gap is searched only once.
    """
    left, right = np.empty_like(rows), np.empty_like(rows)
    _search(values, rows, series, horizon, left, right)
    return left, right


@kernel
def is_silent(values: Floats, row: int) -> bool:
    series = 0
    while series < values.shape[1] and np.isnan(values[row, series]):
        series += 1
    return bool(series == values.shape[1])


@kernel
def _search(
    values: Floats, rows: Ints, series: Ints, horizon: Ints, left: Ints, right: Ints
) -> None:
    after = 0
    for cell in range(len(rows)):
        row, column = rows[cell], series[cell]
        goes_on = cell > 0 and column == series[cell - 1] and row > rows[cell - 1]
        left[cell] = left[cell - 1] if goes_on else -1
        for before in range(row - 1, (rows[cell - 1] if goes_on else 0) - 1, -1):
            if not np.isnan(values[before, column]):
                left[cell] = before
                break
        after = max(after, row + 1) if goes_on else row + 1
        while after < horizon[cell] and np.isnan(values[after, column]):
            after += 1
        right[cell] = after if after < horizon[cell] else -1
