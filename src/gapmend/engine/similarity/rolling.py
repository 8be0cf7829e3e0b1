"""PCC of all pairs at every tick of a moving window.

Each pair has scales of its own here, fitted again to its shared ticks whenever a reading leaves
them or they have become too coarse, so no pair ever needs a repair.
"""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.similarity.exact import (
    STEPS_NEEDED,
    comoment,
    pearson,
    product,
    scale,
    to_integer,
    unit_for,
)
from gapmend.engine.similarity.layout import Words
from gapmend.models.arrays import Floats

# Ticks go through in blocks, so that all but the running total vectorises. A block holds each of
# these sums for each of its ticks; a sum of products is followed by its high word.
_BLOCK = 128
_COUNT, _X, _Y, _XX, _YY, _XY, _END = (_BLOCK * place for place in (0, 1, 2, 3, 5, 7, 9))


def rolling_correlations(values: Floats, window: int, min_overlap: int) -> Floats:
    """[tick, series, series], each over the `window` rows that end at the tick.

    In memory each pair's ticks lie together. The diagonal is 1 where the series varies.
    """
    columns = np.array(values.T, np.float64, order="C")
    pcc = np.empty((len(columns), len(columns), len(values)))
    unit = unit_for(min(window, len(values)) + 1)
    for first, column in enumerate(columns):
        _roll(column, columns[: first + 1], window, min_overlap, unit, pcc[first])
        pcc[:first, first] = pcc[first, :first]
    return pcc.transpose(2, 0, 1)


@kernel
def _roll(xs: Floats, others: Floats, window: int, least: int, unit: float, pcc: Floats) -> None:
    for other in range(len(others)):
        tick = len(xs[:0])  # not a literal, for which Numba would compile once more
        while tick < len(xs):
            tick = _roll_on_one_scale(xs, others[other], tick, window, least, unit, pcc[other])


@kernel
def _roll_on_one_scale(
    xs: Floats, ys: Floats, start: int, window: int, least: int, unit: float, pcc: Floats
) -> int:
    """Fit scales to the window that ends at `start`. Returns the first tick that they fail."""
    first = max(start - window + 1, 0)
    scales = _fit(xs[first : start + 1], ys[first : start + 1], unit)
    sums, carried = np.empty(_END, np.uint64), np.zeros(_END // _BLOCK, np.uint64)
    variances, nothing = np.empty(2 * _BLOCK), np.empty(_BLOCK)
    for row in range(_BLOCK):
        nothing[row] = np.nan
    needed_x = needed_y = 0.0
    tick, end = first, len(xs)
    while tick < end:
        # Blocks break where results start, and where rows start to leave.
        stop = start if tick < start else first + window if tick < first + window else end
        stop = min(stop, tick + _BLOCK, end)
        old = tick - window
        old_xs, old_ys = (xs[old:], ys[old:]) if old >= first else (nothing, nothing)
        covered = _changes(xs[tick:stop], ys[tick:stop], old_xs, old_ys, scales, unit, sums)
        if tick + covered < stop:
            stop = end = tick + covered
        _accumulate(sums, stop - tick, carried)
        if tick >= start:
            _correlate(sums, least, unit, variances, pcc[tick:stop])
            if tick == start:
                # Never ask for more than a fresh fit gives: nothing, of a constant series.
                needed_x = min(STEPS_NEEDED**2, variances[0] / 2)
                needed_y = min(STEPS_NEEDED**2, variances[_BLOCK] / 2)
            fine = _BLOCK
            for row in range(stop - tick):
                coarse = (variances[row] < needed_x) | (variances[_BLOCK + row] < needed_y)
                fine = min(fine, row if coarse else _BLOCK)
            if fine < _BLOCK:
                return tick + fine
        tick = stop
    return end


@kernel
def _fit(xs: Floats, ys: Floats, unit: float) -> tuple[float, float, float, float]:
    low_x = low_y = np.inf
    high_x = high_y = -np.inf
    for tick in range(len(xs)):
        if not np.isnan(xs[tick] + ys[tick]):
            low_x, high_x = min(low_x, xs[tick]), max(high_x, xs[tick])
            low_y, high_y = min(low_y, ys[tick]), max(high_y, ys[tick])
    return scale(low_x, high_x, unit) + scale(low_y, high_y, unit)


@kernel
def _changes(
    xs: Floats,
    ys: Floats,
    old_xs: Floats,
    old_ys: Floats,
    scales: tuple[float, float, float, float],
    unit: float,
    sums: Words,
) -> int:
    """Write what each tick changes. Returns how many ticks in a row the scales cover."""
    centre_x, gain_x, centre_y, gain_y = scales

    def terms(raw_x: float, raw_y: float) -> tuple[np.uint64, ...]:
        # Adding zero times the other makes both NaN if either is.
        x = to_integer(raw_x + 0 * raw_y, centre_x, gain_x, unit)
        y = to_integer(raw_y + 0 * raw_x, centre_y, gain_y, unit)
        plain = np.uint64(raw_x + raw_y < np.inf), np.uint64(x), np.uint64(y)
        return plain + product(x, x, unit) + product(y, y, unit) + product(x, y, unit)

    covered = len(xs)
    for row in range(min(len(xs), _BLOCK)):
        x, y = xs[row] + 0 * ys[row], ys[row] + 0 * xs[row]
        beyond = (abs(x - centre_x) * gain_x > unit) | (abs(y - centre_y) * gain_y > unit)
        covered = min(covered, row if beyond else _BLOCK)
        new, old = terms(xs[row], ys[row]), terms(old_xs[row], old_ys[row])
        for place in range(len(new)):
            sums[place * _BLOCK + row] = new[place] - old[place]
    return covered


@kernel
def _accumulate(sums: Words, rows: int, carried: Words) -> None:
    for place in range(len(carried)):
        total, part = carried[place], sums[place * _BLOCK :]
        for row in range(rows):
            total += part[row]
            part[row] = total
        carried[place] = total


@kernel
def _correlate(sums: Words, least: int, unit: float, variances: Floats, pcc: Floats) -> None:
    for row in range(min(len(pcc), _BLOCK)):
        count, x, y = np.int64(sums[_COUNT + row]), sums[_X + row], sums[_Y + row]
        xx = comoment(count, x, x, sums[_XX + row], sums[_XX + _BLOCK + row], unit)
        yy = comoment(count, y, y, sums[_YY + row], sums[_YY + _BLOCK + row], unit)
        xy = comoment(count, x, y, sums[_XY + row], sums[_XY + _BLOCK + row], unit)
        weight = (1 / max(float(count), 1.0)) ** 2
        variances[row], variances[_BLOCK + row] = xx * weight, yy * weight
        value = pearson(xy, xx, yy)
        pcc[row] = value if count >= least else np.nan
