"""The lowest and highest value that an estimate may take.

A record is no bound. One is inferred only where readings pile up against it, time and again.
"""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.method import Estimates
from gapmend.models.arrays import Floats, Ints
from gapmend.models.network_settings import NetworkSettings

# Where amounts and percentages end. These need less evidence than any other value.
NATURAL_LIMITS = (0.0, 100.0)


def infer_bounds(readings: Floats, levels: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Each series' lower and upper bound, infinite where there is none.

    Both arrays are [series, sample]. `levels` has one entry for each run of equal readings,
    sorted, and `counts` of them in each series.
    """
    bounds = []
    for sign in (1, -1):
        piles, outermost = np.full((2, len(readings)), -np.inf)
        _find_piles(readings, levels, counts, sign, piles, outermost)
        found, stations = np.unique(piles[np.isfinite(piles)], return_counts=True)
        shared = found[(stations > 1) | np.isin(np.abs(found), NATURAL_LIMITS)]
        if len(shared):
            # A limit of the quantity also holds for the stations that have not reached it yet.
            piles[np.isinf(piles) & (outermost >= shared[0])] = shared[0]
        bounds.append(sign * piles)
    return bounds[0], bounds[1]


@kernel
def _find_piles(
    readings: Floats, levels: Floats, counts: Ints, sign: int, piles: Floats, outermost: Floats
) -> None:
    """Look at the low end of the values times `sign`."""
    for series in range(len(readings)):
        count = counts[series]
        if not count:
            continue
        start = 0 if sign > 0 else count - 1
        outermost[series] = sign * levels[series, start]
        # A few stray readings may lie beyond the pile.
        floor = nearest = inner = sign * levels[series, start + sign * (count // 200)]
        visits = distinct = 0
        for i in range(count):
            level = sign * levels[series, start + sign * i]
            visits += level == floor
            if level > inner and distinct < 3:
                nearest, inner, distinct = nearest if distinct else level, level, distinct + 1
            elif level > inner:
                break
        natural = abs(floor) in NATURAL_LIMITS
        if visits < (2 if natural else 4) or not distinct:
            continue
        # A code for no reading piles up too, but far from the readings.
        body = sign * levels[series, start + sign * (count * 9 // 10)] - inner
        if distinct == 3 and inner - floor > max(body / 4, 4 * (inner - nearest)):
            continue
        total = strays = at_floor = inside = 0
        for reading in readings[series]:
            total += not np.isnan(reading)
            strays += sign * reading < floor
            at_floor += sign * reading == floor
            inside += floor < sign * reading <= inner
        # Rounding makes every value common; a pile stands well above the next three.
        stands_out = at_floor * distinct >= (2 if natural else 4) * inside
        if stands_out and at_floor >= max(total / 100, 20 * strays, 4):
            piles[series] = floor


def confine(
    estimates: Estimates, lowest: Floats, highest: Floats, settings: NetworkSettings
) -> None:
    """Bring values and intervals within bounds. `lowest` and `highest` are inferred, per cell."""
    for column in (estimates.value, estimates.lower, estimates.upper):
        if settings.kind == "direction":
            # Twice, since a tiny negative angle rounds up to 360 the first time.
            column[:] = column % 360 % 360
        elif settings.kind == "precipitation":
            np.clip(column, *np.maximum(settings.bounds or (0, np.inf), 0), out=column)
        else:
            np.clip(column, lowest, highest, out=column)
            if settings.bounds:
                np.clip(column, *settings.bounds, out=column)
