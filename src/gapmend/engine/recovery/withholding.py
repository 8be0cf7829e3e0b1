"""Rules that overrule any method: for rain that nobody measured, and for constant series."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.edges import edge_rows, is_silent
from gapmend.engine.recovery.habits import Habits
from gapmend.engine.recovery.method import Estimates, Frame, Withheld
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.times import HOUR_MS

# How long the whole network may be silent before its rain is anyone's guess. While the silence
# lasts, its length is unknown.
_ENDED_SILENCE_MS, _OPEN_SILENCE_MS = 3 * HOUR_MS, HOUR_MS


def withhold_unmeasured_rain(estimates: Estimates, frame: Frame, rows: Ints, horizon: Ints) -> None:
    if not len(rows):
        return
    ended, still_open = _ENDED_SILENCE_MS // frame.step_ms, _OPEN_SILENCE_MS // frame.step_ms
    unmeasured = np.empty(len(rows), np.bool_)
    _mark_silences(frame.values, rows, horizon, ended, still_open, unmeasured)
    estimates.withhold(unmeasured, Withheld.NO_SUPPORT)


@kernel
def _mark_silences(
    values: Floats, rows: Ints, horizon: Ints, ended: int, still_open: int, marks: Bools
) -> None:
    for cell in range(len(rows)):
        before = after = rows[cell]
        while before >= 0 and after - before <= ended and is_silent(values, before):
            before -= 1
        while after < horizon[cell] and after - before <= ended + 1 and is_silent(values, after):
            after += 1
        marks[cell] = after - before - 1 > (ended if after < horizon[cell] else still_open)


def hold_constants(
    estimates: Estimates, frame: Frame, rows: Ints, series: Ints, horizon: Ints, habits: Habits
) -> None:
    """A series that has only ever shown one value keeps it, for as long again as it was seen to."""
    cells = np.flatnonzero(~np.isnan(habits["constant"])[series])
    if not len(cells):
        return
    cells = cells[np.argsort(series[cells], kind="stable")]
    rows, series = rows[cells], series[cells]
    constant, reach = habits["constant"][series], (habits["readings"] * habits["spacing"])[series]
    agrees, near = np.ones(len(cells), np.bool_), np.zeros(len(cells), np.bool_)
    for edge in edge_rows(frame.values, rows, series, horizon[cells]):
        agrees &= (edge < 0) | (frame.values[edge, series] == constant)
        near |= (edge >= 0) & (np.abs(edge - rows) <= reach)
    held = Estimates.empty(len(cells), Withheld.NO)
    held.value[:] = held.lower[:] = held.upper[:] = constant
    held.withhold(~near, Withheld.NO_READINGS)
    estimates[cells[agrees]] = held[agrees]
