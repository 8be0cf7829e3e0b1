"""Each series' own rhythm: an hourly series on a 10-minute grid is not due in between."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.models.arrays import Bools, Floats, Ints

# A rhythm is one row of integers: the period in ticks (0 while unknown), how many intervals
# between reports were seen, and the latest MEMORY of them.
PERIOD, SEEN, INTERVALS = 0, 1, 2
MEMORY = 16


def new_rhythms(count: int) -> Ints:
    return np.zeros((count, INTERVALS + MEMORY), np.int64)


@kernel
def judge_period(rhythms: Ints, series: int) -> None:
    """Take the shortest common interval as the period, if nearly all intervals keep to it."""
    current, young = rhythms[series, PERIOD], rhythms[series, SEEN] <= MEMORY
    known = min(rhythms[series, SEEN], MEMORY)
    intervals = rhythms[series, INTERVALS : INTERVALS + known]
    on_current = _count(intervals, current)
    if current == 1 and on_current > 1:
        return
    most = 0
    for interval in intervals:
        most = max(most, _count(intervals, interval))
    period = np.iinfo(np.int64).max
    for interval in intervals:
        if 2 * _count(intervals, interval) >= most:
            period = min(period, interval)
    on_beat = 0
    for interval in intervals:
        on_beat += interval % period == 0
    repeats = _count(intervals, period)
    # Every other reading is easily lost by chance, so a period of two needs more evidence.
    if period > 1 and (4 * on_beat < 3 * known or repeats < (3 if period == 2 else 2)):
        if young and known >= 4:
            rhythms[series, PERIOD] = 1
        return
    slowed_down = repeats >= MEMORY // 2 and on_current <= (1 if young else 0)
    # A flaky link often drops one or two readings at a time, but it does not keep to a beat.
    slowed_down &= period > 3 or on_beat == known
    if current == 0 or period < current or slowed_down:
        rhythms[series, PERIOD] = period


@kernel
def _count(intervals: Ints, length: int) -> int:
    found = 0
    for interval in intervals:
        found += interval == length
    return found


@kernel
def note_interval(rhythms: Ints, series: int, interval: int) -> None:
    rhythms[series, INTERVALS + rhythms[series, SEEN] % MEMORY] = interval
    rhythms[series, SEEN] += 1
    if interval != rhythms[series, PERIOD]:
        judge_period(rhythms, series)


@kernel
def mark_due(reported: Bools, due: Bools, rhythms: Ints, series: int, fallback: int) -> None:
    """Learn one series' rhythm afresh from `reported`, and mark the ticks at which it was due.

    The first intervals are judged with hindsight. `fallback` stands in for an unknown period.
    """
    rhythms[series] = 0
    reports = np.flatnonzero(reported)
    if not len(reports):
        due[:] = fallback > 0
        return
    for i in range(1, min(len(reports), MEMORY + 1)):
        note_interval(rhythms, series, reports[i] - reports[i - 1])
    if period := rhythms[series, PERIOD] or fallback:
        for row in range(reports[0], -1, -period):
            due[row] = True
    for i in range(len(reports)):
        if i > MEMORY:
            note_interval(rhythms, series, reports[i] - reports[i - 1])
        due[reports[i]] = True
        if period := rhythms[series, PERIOD] or fallback:
            stop = reports[i + 1] if i + 1 < len(reports) else len(reported)
            for row in range(reports[i] + period, stop, period):
                due[row] = True


def due_cells(values: Floats) -> Bools:
    """Where each series of a whole table [tick, series] was due."""
    reported = np.ascontiguousarray(~np.isnan(values).T)
    due = np.zeros_like(reported)
    rhythms = new_rhythms(len(reported))
    for series in range(len(reported)):
        mark_due(reported[series], due[series], rhythms, series, 1)
    # A short table whose rows no series keeps to has lost readings, not a slower rhythm.
    if (rhythms[:, PERIOD] != 1).all() and (rhythms[:, SEEN] < MEMORY).all():
        due[:] = True
    return due.T
