"""The lowest and highest value that an estimate may take.

A record is no bound. One is inferred only where readings pile up against it, time and again.
"""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.method import Estimates
from gapmend.models.arrays import Floats
from gapmend.models.network_settings import NetworkSettings

# Where amounts and percentages end. These need less evidence than any other value.
NATURAL_LIMITS = (0.0, 100.0)


def infer_floors(readings: Floats, levels: Floats) -> Floats:
    """Each series' lower bound, or -inf. For the upper one, negate all that goes in and out.

    Both arrays are [series, sample], sorted, NaN last. `levels` has one entry for each run of
    equal readings.
    """
    floors = np.array([_pile(*sample) for sample in zip(readings, levels, strict=True)])
    piles, counts = np.unique(floors[np.isfinite(floors)], return_counts=True)
    shared = piles[(counts > 1) | np.isin(np.abs(piles), NATURAL_LIMITS)]
    if len(shared):
        # A limit of the quantity also holds for the stations that have not reached it yet.
        floors[np.isinf(floors) & (readings[:, 0] >= shared[0])] = shared[0]
    return floors


@kernel
def _pile(readings: Floats, levels: Floats) -> float:
    count = 0
    while count < len(readings) and not np.isnan(readings[count]):
        count += 1
    # A few stray readings may lie beyond the pile.
    floor = readings[count // 400]
    strays = at_floor = inside = distinct = visits = 0
    for i in range(count):
        if readings[i] < floor:
            strays += 1
        elif readings[i] == floor:
            at_floor += 1
        else:
            distinct += readings[i] != readings[i - 1]
            if distinct > 3:
                break
            inside += 1
    for level in levels:
        if not level <= floor:
            break
        visits += level == floor
    natural = abs(floor) in NATURAL_LIMITS
    often = visits >= (2 if natural else 4) and at_floor >= max(count / 100, 20 * strays, 4)
    # Rounding makes every value common; a pile stands well above the next three.
    stands_out = distinct > 0 and at_floor * min(distinct, 3) >= (2 if natural else 4) * inside
    return floor if often and stands_out else -np.inf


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
