"""The tests for spikes and stuck sensors.

`observed` and `trusted` are [tick, series]. Rows are judged in order, since a verdict rests on
the ones before it. Without hindsight nothing after the row is read.
"""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.habits import SATURATED_TO, Habits
from gapmend.models.arrays import Floats

# Rows searched for the reading before or after one.
_REACH = 512
# Readings after which a new level is believed: an unusual one, and one that is out of all range.
_PATIENCE, _WILD_PATIENCE = 3, 36
_WILD_SPREADS = 10
_WITNESSES = 12


@kernel
def judge_rows(
    observed: Floats, trusted: Floats, habits: Habits, first: int, stop: int, revise_from: int
) -> None:
    """Copy readings into `trusted`, with NaN for faults.

    A `revise_from` below `stop` grants hindsight, and says how far back a stuck run is erased.
    """
    hindsight = revise_from < stop
    for row in range(first, stop):
        for series in range(len(habits)):
            value, habit = observed[row, series], habits[series]
            if not habit["least"] <= value <= habit["most"]:
                trusted[row, series] = np.nan
                continue
            trusted[row, series] = value
            if value == habit["floor"] or value == habit["highest"]:
                continue
            # Nearly all readings end here: close to the last one, and not part of a long run.
            close = row > 2 and abs(value - trusted[row - 1, series]) <= habit["jump"] / 2
            if close and abs(value - observed[row - 3, series]) > 0:
                continue
            if not _repeats(observed, row, series):
                if _is_spike(observed, trusted, habits, row, series, hindsight):
                    trusted[row, series] = np.nan
            elif np.isnan(trusted[_previous(observed, row, series), series]):
                trusted[row, series] = np.nan
            elif value != habit["constant"] and is_stuck(observed, habits, row, series):
                trusted[row, series] = np.nan
                for earlier in range(row - 1, revise_from - 1, -1):
                    if abs(observed[earlier, series] - value) > 0:
                        break
                    trusted[earlier, series] = np.nan


@kernel
def _previous(values: Floats, row: int, series: int) -> int:
    for earlier in range(row - 1, max(row - _REACH, 0) - 1, -1):
        if not np.isnan(values[earlier, series]):
            return earlier
    return -1


@kernel
def _repeats(observed: Floats, row: int, series: int) -> bool:
    before = _previous(observed, row, series)
    return before >= 0 and bool(observed[before, series] == observed[row, series])


@kernel
def is_stuck(observed: Floats, habits: Habits, row: int, series: int) -> bool:
    """Whether this reading has come too often in a row, while most other series moved."""
    value, habit = observed[row, series], habits[series]
    if value == habit["floor"] or value == habit["highest"] or np.isinf(habit["run"]):
        return False
    if habit["saturated"] <= value <= SATURATED_TO:
        return False
    start, run = row, 1
    while run < habit["run"]:
        start, run = _previous(observed, start, series), run + 1
        if start < 0 or observed[start, series] != value:
            return False
    asked = moved = 0
    for offset in range(1, len(habits)):
        other = (series + offset) % len(habits)
        low, high = np.inf, -np.inf
        for earlier in range(start, row + 1 if habits[other]["step"] > 0 else 0):
            if not np.isnan(observed[earlier, other]):
                low, high = min(low, observed[earlier, other]), max(high, observed[earlier, other])
        asked += high >= low
        moved += high - low > habits[other]["step"]
        if asked == _WITNESSES:
            break
    return moved > 0 and 2 * moved >= asked


@kernel
def _is_spike(
    observed: Floats, trusted: Floats, habits: Habits, row: int, series: int, hindsight: bool
) -> bool:
    """A leap that nothing led up to, that no other series shares, and that does not last."""
    value, habit = observed[row, series], habits[series]
    if np.isinf(habit["jump"]) or habit["saturated"] <= value <= SATURATED_TO:
        return False
    anchor = _previous(trusted, row, series)
    level = trusted[anchor, series] if anchor >= 0 else habit["middle"]
    leap = value - level
    onset, doubted = row, 0
    for earlier in range(row - 1, max(anchor, row - _REACH, -1), -1):
        if not np.isnan(observed[earlier, series]):
            onset, doubted = earlier, doubted + 1
    rows = onset - anchor if anchor >= 0 else _REACH
    # The further a series already is from its usual range, as in a flood, the faster it moves.
    unusual = max(abs(level - habit["middle"]) - habit["spread"], 0)
    size = abs(leap) / (_allowance(habits, series, rows) + 2 * unusual)
    if size <= (0.5 if hindsight and rows <= habit["spacing"] else 1):
        return False
    wild = size > 3 and abs(value - habit["middle"]) > _WILD_SPREADS * habit["spread"]
    if _is_shared(observed, trusted, habits, anchor, row, rows, series, size, wild):
        return False
    patience = _WILD_PATIENCE if wild else _PATIENCE if size > 1 else 1

    if hindsight:
        ahead, last = 0, value
        for later in range(row + 1, min(row + _REACH, len(observed))):
            reading = observed[later, series]
            if np.isnan(reading):
                continue
            drift = 2 * habit["step"] * np.sqrt(1 + doubted + ahead)
            if abs(reading - level) < max(abs(leap) / 10, min(abs(leap) / 2, drift)):
                # A fault ends as abruptly as it began, while a flood recedes.
                return bool(abs(reading - last) > 0.6 * abs(leap))
            ahead, last = ahead + (reading != last), reading
            if ahead >= (2 * patience if size > 1 else 1):
                return False

    before = _previous(trusted, anchor, series)
    if before >= 0 and row - before <= 3 * habit["spacing"]:
        lead_up = level - trusted[before, series]
        if lead_up / leap > 0.2:
            return False
    return bool(size > 1) and doubted < patience


@kernel
def _allowance(habits: Habits, series: int, rows: int) -> float:
    """The largest change over this many rows that is not suspect."""
    habit = habits[series]
    widened = habit["jump"] * np.sqrt(max(rows / habit["spacing"], 1))
    return float(min(widened, habit["jump"] + 1.5 * habit["spread"]))


@kernel
def _is_shared(
    observed: Floats,
    trusted: Floats,
    habits: Habits,
    anchor: int,
    row: int,
    rows: int,
    series: int,
    size: float,
    wild: bool,
) -> bool:
    """Whether other series made a comparable move since `anchor`, as they do in a front."""
    reporting = leaping = 0
    for other in range(len(habits)):
        value = observed[row, other]
        if other == series or np.isnan(value) or np.isinf(habits[other]["jump"]):
            continue
        # A front takes time to travel, so the others may have moved a little earlier.
        since = _previous(trusted, anchor - 1, other)
        level = trusted[since, other] if since >= 0 else habits[other]["middle"]
        reporting += 1
        leaping += abs(value - level) > 0.5 * size * _allowance(habits, other, rows)
    return leaping > (reporting // 2 if wild else reporting // 20)
