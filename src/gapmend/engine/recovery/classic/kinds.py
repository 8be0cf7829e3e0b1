"""From a method's channels back to the quantity: a number, an amount of rain or a direction."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.classic.channel import Wave
from gapmend.models.arrays import Floats
from gapmend.models.network_settings import Kind
from gapmend.models.times import DAY_MS, HOUR_MS

# The least estimate that counts as rain, and the factor for those that do.
UNFITTED_RAIN = (0.0, 1.0)
_FEWEST_WET = 20


def waves(kind: Kind) -> tuple[Wave, ...]:
    return (Wave.SINE, Wave.COSINE) if kind == "direction" else (Wave.PLAIN,)


def line_reach(kind: Kind, step_ms: int) -> int:
    """How many ticks from its ends a straight line still says something."""
    return 3 * HOUR_MS // step_ms if kind == "precipitation" else max(DAY_MS // step_ms, 3)


def to_quantity(
    kind: Kind, standard: Floats, mean: Floats, scale: Floats, rain: Floats
) -> tuple[Floats, Floats, Floats]:
    """Values, the scale of their errors, and how unusual they are. All input is [channel, cell]."""
    values = mean + scale * standard
    if kind == "direction":
        # The sine and cosine of an uncertain direction shrink towards the centre.
        length = np.sqrt(values[0] ** 2 + values[1] ** 2).clip(0.1, 1)
        spread = np.sqrt((scale[0] ** 2 + scale[1] ** 2) / 2) / length * (180 / np.pi)
        return _bearings(values), spread, np.zeros(len(length))
    if kind == "precipitation":
        amount = np.where(values[0] <= rain[0], 0, values[0] * rain[1])
        return amount, scale[0], amount / scale[0]
    return values[0], scale[0], np.maximum(np.abs(standard[0]) - 1, 0)


@kernel
def _bearings(values: Floats) -> Floats:
    # NumPy's arctan2 may round differently from one array length to the next.
    bearings = np.empty(values.shape[1])
    for cell in range(len(bearings)):
        bearings[cell] = np.degrees(np.arctan2(values[0, cell], values[1, cell]))
    return bearings


def absolute_errors(kind: Kind, estimates: Floats, truth: Floats) -> Floats:
    miss = estimates - truth
    return np.abs((miss + 180) % 360 - 180 if kind == "direction" else miss)


def fit_rain(estimates: Floats, truth: Floats) -> tuple[float, float]:
    """Averaging spreads rain into drizzle. Restore the share of dry ticks, and then the total."""
    wet = int((truth > 0).sum())
    if not 0 < wet < len(truth):
        return UNFITTED_RAIN
    threshold = max(float(np.sort(estimates)[-wet - 1]), 0.0)
    kept = estimates[estimates > threshold].sum()
    if wet < _FEWEST_WET or kept <= 0:
        return threshold, 1.0
    return threshold, float(np.clip(truth.sum() / kept, 0.5, 3))
