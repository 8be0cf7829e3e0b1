"""Segments of even correlation, and the best one around a gap (Nagel 2013, algorithms 3 and 4).

A matrix is [row, column], with the base in column 0 and only rows at which it was observed.
"""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.models.arrays import Floats, Ints


def gap_segment(
    matrix: Floats, gap: int, min_size: int, sensitivity: float
) -> tuple[int, int, float]:
    """The first row, stop row and correlation of the segment for a gap just before row `gap`."""
    sums = running_sums(matrix)
    cuts = sliding_windows(sums, min_size, sensitivity)
    # The gap's own segment has readings on both sides of it, where there are any.
    margin = min_size // 4
    first = max(int(cuts.searchsorted(gap - margin, "right")) - 1, 0)
    stop = min(int(cuts.searchsorted(gap + margin)), len(cuts) - 1)
    return bottom_up(sums, cuts, first, stop)


@kernel
def running_sums(matrix: Floats) -> Floats:
    """[row + 1, reference, sum]: over the rows before, the sums of 1, x, y, x², y² and xy."""
    rows, columns = matrix.shape
    sums = np.zeros((rows + 1, columns - 1, 6))
    for i in range(rows):
        for j in range(columns - 1):
            x, y = matrix[i, 0], matrix[i, j + 1]
            for k, term in enumerate((1.0, x, y, x * x, y * y, x * y)):
                sums[i + 1, j, k] = sums[i, j, k] + (0.0 if np.isnan(y) else term)
    return sums


@kernel
def correlation(sums: Floats, first: int, stop: int) -> float:
    """The mean absolute correlation of the base with its references over these rows."""
    total, counted = 0.0, 0
    for j in range(sums.shape[1]):
        a, b = sums[first, j], sums[stop, j]
        n, x, y = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        xx, yy, xy = b[3] - a[3] - x * x / n, b[4] - a[4] - y * y / n, b[5] - a[5] - x * y / n
        # Variation that is lost in the rounding of the sums counts as none.
        if n >= 3 and xx > 1e-12 * b[3] and yy > 1e-12 * b[4]:
            total, counted = total + abs(xy) / np.sqrt(xx * yy), counted + 1
    return total / counted if counted else 0.0


@kernel
def sliding_windows(sums: Floats, min_size: int, sensitivity: float) -> Ints:
    """Algorithm 3: the rows at which segments start, and last the row count.

    A segment grows while its correlation stays within `1 / sensitivity` of the initial one.
    """
    rows = len(sums) - 1
    cuts = np.zeros(rows // min_size + 2, np.int64)
    count = 0
    while cuts[count] < rows:
        first = cuts[count]
        stop = min(first + min_size, rows)
        initial = correlation(sums, first, stop)
        slack = initial / sensitivity
        while stop < rows and abs(correlation(sums, first, stop + 1) - initial) <= slack:
            stop += 1
        count += 1
        cuts[count] = stop if rows - stop >= min_size else rows
    return cuts[: count + 1]


@kernel
def bottom_up(sums: Floats, cuts: Ints, first: int, stop: int) -> tuple[int, int, float]:
    """Algorithm 4: from `cuts[first]` to `cuts[stop]`, take in neighbours while that helps."""
    best = correlation(sums, cuts[first], cuts[stop])
    while True:
        left = correlation(sums, cuts[first - 1], cuts[stop]) if first > 0 else -1.0
        right = correlation(sums, cuts[first], cuts[stop + 1]) if stop + 1 < len(cuts) else -1.0
        if max(left, right) <= best:
            return cuts[first], cuts[stop], best
        best = max(left, right)
        first, stop = (first - 1, stop) if left > right else (first, stop + 1)
