"""Samples of a window, so that learning costs the same however long the window is."""

import numpy as np

from gapmend.models.arrays import Ints

SAMPLE_ROWS = 2048
STRETCH_ROWS = 128
# Learning grows rarer with age. A new series quickens it again, but not to its first pace.
AGE_AFTER_A_JOIN = 256


def scattered_rows(row_count: int, count: int = SAMPLE_ROWS, recent: bool = False) -> Ints:
    """Rows in order, irregularly spaced so that they keep to no rhythm of the data.

    With `recent` they thin out with age: half of them lie in the last quarter.
    """
    if row_count <= count:
        return np.arange(row_count)
    age = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    return np.unique(row_count - 1 - (age * (age if recent else 1) * row_count).astype(np.int64))


def stretch_rows(row_count: int) -> Ints:
    """Rows in order, in evenly spread stretches of consecutive ones. The last row is among them."""
    if row_count <= SAMPLE_ROWS:
        return np.arange(row_count)
    starts = np.linspace(0, row_count - STRETCH_ROWS, SAMPLE_ROWS // STRETCH_ROWS).astype(np.int64)
    return (starts[:, None] + np.arange(STRETCH_ROWS)).ravel()


def doubling_interval(age: int, longest: int) -> int:
    """Ticks until something of this age is worth learning again: a power of two, up to half."""
    return min(1 << max(age // 2, 2).bit_length() - 1, longest)
