"""What is usual for each series: the yardsticks of screening and bounds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.bounds import infer_bounds
from gapmend.engine.recovery.sampling import stretch_rows
from gapmend.models.arrays import Floats, Ints
from gapmend.models.network_settings import Kind
from gapmend.models.times import HOUR_MS

Habits = NDArray[Any]  # [series], records with the fields below

# Each field, with the value under which nothing is flagged or bounded.
_UNKNOWN = {
    "readings": 0.0,  # how many the habits were learned from
    "spacing": 1.0,  # rows from one reading to the next
    "middle": np.nan,
    "spread": np.nan,  # from the 2nd to the 98th percentile
    "step": np.nan,  # the 95th percentile of the changes between readings
    "jump": np.inf,  # a larger change is suspect
    "run": np.inf,  # so are this many equal readings in a row
    "least": -np.inf,  # a reading beyond these two cannot be a measurement
    "most": np.inf,
    "lowest": -np.inf,  # inferred bounds
    "highest": np.inf,
    "floor": np.nan,  # a reading may rest here for any length of time, as sunshine does at night,
    "saturated": np.inf,  # or from here to SATURATED_TO, as humidity does in fog
    "constant": np.nan,  # the only value that the series has shown
}
SATURATED_FROM, SATURATED_TO = 95.0, 103.0
_FEWEST_STEPS = 6


def unknown_habits(count: int) -> Habits:
    habits = np.empty(count, [(name, np.float64) for name in _UNKNOWN])
    habits[:] = tuple(_UNKNOWN.values())
    return habits


def learn_habits(observed: Floats, step_ms: int, kind: Kind) -> Habits:
    """From a sample of the raw window, by statistics that a few faults cannot move."""
    rows = stretch_rows(len(observed))
    readings = np.ascontiguousarray(observed[rows].T)
    levels, steps = np.full((2, *readings.shape), np.nan)
    habits = unknown_habits(len(readings))
    period, counts = 360.0 if kind == "direction" else np.inf, np.zeros((2, len(habits)), np.int64)
    _walk(readings, rows, period, levels, steps, counts, habits)
    level_count, step_count = counts
    levels.sort(axis=1)
    steps.sort(axis=1)

    shares = 0.02, 0.25, 0.5, 0.75, 0.98
    bottom, low, habits["middle"], high, top = (_quantile(levels, level_count, q) for q in shares)
    # Faults may be too common for the outer quantiles, so the inner ones fence them in.
    bottom, top = (
        np.maximum(bottom, low - 8 * (high - low)),
        np.minimum(top, high + 8 * (high - low)),
    )
    step = np.minimum(_quantile(steps, step_count, 0.95), 30 * _quantile(steps, step_count, 0.5))
    habits["spread"] = top - bottom
    enough = step_count >= _FEWEST_STEPS
    habits["step"][enough] = step[enough]
    only = (habits["readings"] >= 2) & (level_count == 1)
    habits["constant"][only] = levels[only, 0]
    in_six_hours = 6 * HOUR_MS / (step_ms * habits["spacing"])
    habits["run"] = np.maximum(3 * habits["run"], in_six_hours.clip(12, 36))
    if kind == "direction":
        habits["least"], habits["most"], habits["floor"] = -720, 720, 0
        return habits

    habits["lowest"], habits["highest"] = infer_bounds(readings, levels, level_count)
    near_zero = (levels[:, 0] >= 0) & ~(bottom > habits["step"])
    habits["floor"] = np.where(near_zero | (kind == "precipitation"), 0, habits["lowest"])
    habits["saturated"][(bottom >= 0) & (top >= 60) & (top <= SATURATED_TO)] = SATURATED_FROM

    # A shower comes from nothing and leaves nothing, so only its size can give a fault away.
    at_rest = (readings == habits["floor"][:, None]).sum(axis=1)
    showery = (at_rest > 0.7 * habits["readings"]) | (kind == "precipitation")
    habits["most"][showery] = np.fmax(15 * np.fmax.reduce(np.abs(top)), 200)
    if kind == "precipitation":
        habits["least"] = 0
    smooth = ~showery & enough
    caution = 1 + 24 / np.maximum(step_count, 1)
    habits["jump"][smooth] = (caution * np.maximum(6 * habits["step"], (top - bottom) / 2))[smooth]
    return habits


def _quantile(ordered: Floats, counts: Ints, share: float) -> Floats:
    """Per series. Even in a small sample it stays clear of the few outermost values."""
    last = np.maximum(counts - 1, 0)
    margin = np.minimum(last // 3, 4)
    place = np.clip((share * last).astype(np.int64), margin, last - margin)
    return np.take_along_axis(ordered, place[:, None], axis=1)[:, 0]


@kernel
def _walk(
    readings: Floats,
    rows: Ints,
    period: float,
    levels: Floats,
    steps: Floats,
    counts: Ints,
    habits: Habits,
) -> None:
    """List and count each run's level and the step into it. Note spacing and usual longest run.

    That is the third longest among runs at different levels, so one stuck spell does not count.
    """
    for series in range(len(readings)):
        longest, longest_at = np.zeros(3), np.full(3, np.nan)
        count = run = 0
        last, spacing = -1, len(rows) + 1
        for i in range(len(rows)):
            value = readings[series, i]
            if np.isnan(value):
                continue
            count += 1
            change = abs(value - readings[series, last]) if last >= 0 else np.nan
            if last >= 0 and rows[i] - rows[last] == i - last:
                spacing = min(spacing, i - last)
                if change > 0:
                    steps[series, counts[1, series]] = min(change, abs(period - change))
                    counts[1, series] += 1
            last = i
            run = run + 1 if change == 0 else 1
            if run == 1:
                levels[series, counts[0, series]] = value
                counts[0, series] += 1
                continue
            place = 0
            for other in range(3):
                if longest_at[other] == value:
                    place = other
                    break
                if longest[other] < longest[place]:
                    place = other
            if run > longest[place]:
                longest[place], longest_at[place] = run, value
        habit = habits[series]
        habit["readings"], habit["spacing"] = count, spacing if spacing <= len(rows) else 1
        habit["run"] = min(longest[0], longest[1], longest[2])
