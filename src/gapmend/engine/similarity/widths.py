"""Bucket widths (equation 36), and bucket edges that follow the decimals people wrote."""

from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from gapmend.engine.compiled import intrinsic, kernel
from gapmend.models.arrays import Floats, Ints

VALUES_PER_BUCKET = 3
BUCKETS_IN_RANGE = 64
# Wider than any reading: for a reference whose buckets are of no use.
WIDEST = 1e101
_LADDER = np.array([float(f"{digit}e{power}") for power in range(-307, 103) for digit in (1, 2, 5)])
# A range such as 2.3 - 0.3 must count as the 2 that it was written as.
_SLACK = 1e-9


def width_interval(value_range: Floats, count: Ints) -> tuple[Floats, Floats]:
    """Equation 36: wide enough for three values a bucket, narrow enough for two buckets."""
    return VALUES_PER_BUCKET * value_range / np.maximum(count - 1, 1), value_range / 2


def default_widths(value_range: Floats, count: Ints) -> Floats:
    """The narrowest 1, 2 or 5 times a power of ten that equation 36 and the bucket cap allow.

    Where the equation leaves none, two buckets matter more than three values in each.
    """
    lower, upper = width_interval(value_range, count)
    lower = np.maximum(lower, value_range / (BUCKETS_IN_RANGE - 1))
    narrowest = np.searchsorted(_LADDER, lower * (1 - _SLACK))
    widest = np.searchsorted(_LADDER, upper * (1 + _SLACK), "right") - 1
    return np.where(value_range > 0, _LADDER[np.minimum(narrowest, widest).clip(0)], WIDEST)


def next_wider(widths: Floats) -> Floats:
    """The default width that follows each of these."""
    wider: Floats = _LADDER[np.searchsorted(_LADDER, widths, "right").clip(max=len(_LADDER) - 1)]
    return wider


@lru_cache(maxsize=1024)
def decimal(width: float) -> tuple[float, float]:
    """The width, and what its decimal spelling has beyond that double."""
    return width, float(Fraction(repr(float(width))) - Fraction(width))


def lower_edges(values: Floats, width: float) -> Floats:
    """The lower edge of each value's bucket (equation 33). NaN stays NaN.

    >>> lower_edges(np.array([0.6, -0.1]), 0.2)
    array([ 0.6, -0.2])
    """
    widths = np.array([decimal(width) * 2])
    return cell_edges(np.array(values, np.float64, ndmin=2), widths)[0]  # type: ignore[no-any-return]


def cell_edges(values: Floats, widths: Floats) -> Floats:
    """[reference, tick]: lower edges when each reference is cut at two `decimal` widths at once."""
    edges = np.empty_like(values)
    _cell_edges(values, widths, edges)
    return edges


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` with one rounding. Python has `math.fma` only from 3.13, and Numba not at all."""
    return a(a, b, c), lambda _, builder, __, arguments: builder.fma(*arguments)


@kernel
def lower_edge(value: float, width: float, excess: float) -> float:
    """An edge is the double nearest to a whole number of decimal widths: 3 times 0.2 is 0.6."""
    nearest = np.rint(value / width)
    edge: float = _multiply_add(nearest, width, nearest * excess)
    below: float = _multiply_add(nearest - 1, width, (nearest - 1) * excess)
    # Buckets finer than doubles hold one value each.
    return (below if value < edge else edge) if abs(nearest) < 2.0**53 else value


@kernel
def _cell_edges(values: Floats, widths: Floats, edges: Floats) -> None:
    for reference in range(len(values)):
        fine, fine_excess = widths[reference, 0], widths[reference, 1]
        coarse, coarse_excess = widths[reference, 2], widths[reference, 3]
        for tick in range(values.shape[1]):
            value = values[reference, tick]
            first = lower_edge(value, fine, fine_excess)
            second = lower_edge(value, coarse, coarse_excess)
            edges[reference, tick] = second if second > first else first
