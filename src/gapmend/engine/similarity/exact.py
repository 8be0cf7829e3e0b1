"""Sums that never drift: readings become integers, so removing one undoes adding it exactly.

A series' readings are mapped to integers of at most `unit` in size, normally 2**43. A sum of their
products needs up to 106 bits, and is kept as two words: `low` is the sum modulo 2**64, and `high`
is the sum of the products divided by `unit` and rounded, which tells how often `low` wrapped.

The scalar functions here are inlined into other files' kernels. Numba notices changes per file,
so delete this folder's `__pycache__` after editing them.
"""

import math

import numpy as np

from gapmend.engine.compiled import Whole, kernel

# Rounding moves a PCC by at most half a step over each series' standard deviation. With this many
# steps to a standard deviation, both measures stay within 1e-9.
STEPS_NEEDED = 1.2e9
_WRAP = 2.0**64


def unit_for(rows: int) -> float:
    """The largest size of integer of which a 64-bit word can add up this many."""
    return 2.0 ** (63 - max(rows.bit_length(), 20))


@kernel
def scale(lowest: float, highest: float, unit: float) -> tuple[float, float]:
    """The centre and gain that map this range into `-unit` to `unit`.

    Sums must be rebuilt when they change, so the span that they cover moves by factors of 16. One
    of its steps, 4 to 64, holds the range of air temperatures from a day to a decade.
    """
    if not lowest < highest:
        return lowest, 2.0**1000
    exponent = max(4 * math.ceil((math.frexp(highest - lowest)[1] - 2) / 4) + 2, -978)
    span = math.ldexp(1.0, exponent)
    return np.rint((lowest + highest) / 2 / span) * span, unit / span


@kernel
def to_integer(value: float, centre: float, gain: float, unit: float) -> int:
    """Zero for NaN and for a value that the scale does not cover."""
    steps = np.rint((value - centre) * gain)
    return np.int64(steps if abs(steps) <= unit else 0.0)  # type: ignore[return-value]


@kernel
def product(x: int, y: int, unit: float) -> tuple[np.uint64, np.uint64]:
    """What `x * y` adds to the low and the high word. Unsigned, so that sums may wrap."""
    high = np.int64(np.rint(float(x) * (1 / unit) * float(y)))
    return np.uint64(x) * np.uint64(y), np.uint64(high)


@kernel
def comoment(
    count: Whole, sum_x: np.uint64, sum_y: np.uint64, low: np.uint64, high: np.uint64, unit: float
) -> float:
    """`n Σxy - Σx Σy` (equation 37), free of cancellation. With y = x it is `(n σ)²`."""  # noqa: RUF002
    n = max(float(count), 1.0)
    mean_x, mean_y = np.rint(np.int64(sum_x) * (1 / n)), np.rint(np.int64(sum_y) * (1 / n))
    whole_x, whole_y = np.uint64(np.int64(mean_x)), np.uint64(np.int64(mean_y))
    rest_x, rest_y = sum_x - whole_x * np.uint64(count), sum_y - whole_y * np.uint64(count)
    # The products about the rounded means: exactly but wrapped, then roughly but whole.
    wrapped = float(np.int64(low - whole_x * sum_y - whole_y * rest_x))
    rough = np.int64(high) * unit - mean_x * np.int64(sum_y) - mean_y * np.int64(rest_x)
    centred = wrapped + _WRAP * np.rint((rough - wrapped) / _WRAP)
    return float(n * centred - float(np.int64(rest_x)) * float(np.int64(rest_y)))


@kernel
def pearson(covariation: float, spread_x: float, spread_y: float) -> float:
    """Equation 38 from three comoments. NaN if either series is constant."""
    # The last digits are noise, and dropping them lets exact linear relations tie at 1.
    value = np.rint(1e12 * covariation / np.sqrt(spread_x * spread_y)) / 1e12
    return float(value)
