"""Stamps that are well formed and still cannot be taken at their word."""

import numpy as np

from gapmend.files.sheet import Sheet
from gapmend.files.zones import is_night_of_clock_change
from gapmend.models.arrays import Ints
from gapmend.models.errors import GapmendError
from gapmend.models.times import DAY_MS, HOUR_MS

_YEAR_MS = 365 * DAY_MS
_POSSIBLE_MS = (-290 * _YEAR_MS, 290 * _YEAR_MS)  # what nanoseconds since 1970 can express


def stray_stamps(time_ms: Ints) -> Ints:
    """The positions of stamps that lie far from the rest, as those of a reset clock do."""
    first, last = int(time_ms.min()), int(time_ms.max())
    if last - first < 90 * DAY_MS and _POSSIBLE_MS[0] < first < _POSSIBLE_MS[1]:
        return np.empty(0, np.int64)
    day = time_ms.clip(*_POSSIBLE_MS) // DAY_MS - _POSSIBLE_MS[0] // DAY_MS
    per_day = np.bincount(day)
    per_day[[0, -1]] *= np.array([first > _POSSIBLE_MS[0], last < _POSSIBLE_MS[1]])
    days = np.flatnonzero(per_day)
    while len(days) > 1:
        jumps = np.diff(days)
        cut = int(jumps.argmax()) + 1
        few, most = sorted((days[:cut], days[cut:]), key=lambda side: per_day[side].sum())
        jump, span = int(jumps[cut - 1]), int(most[-1] - most[0]) + 1
        rare = per_day[few].sum() <= max(per_day[most].sum() / 20, 1)
        decades = jump > 3650 and (len(few) <= 3 or jump > 10 * span)
        unusual = jump > 20 * span / len(most) and per_day[most].sum() > 1
        if not unusual or not (decades or (rare and jump > max(90, 3 * span))):
            break
        days = most
    if not len(days):
        return np.arange(len(time_ms))
    return np.flatnonzero((day < days[0]) | (day > days[-1]))


def check_repeated_hour(sheet: Sheet, wall_ms: Ints, group: Ints) -> None:
    """Refuse stamps without a zone in which the clocks seem to go back."""
    rows = np.flatnonzero((wall_ms + 3 * HOUR_MS) % (7 * DAY_MS) // (9 * HOUR_MS) == 8)
    rows = rows[np.lexsort((wall_ms[rows], group[rows]))]
    again = np.flatnonzero((np.diff(wall_ms[rows]) == 0) & (np.diff(group[rows]) == 0))
    stamps, stations = wall_ms[rows[again]], group[rows[again]]
    for position in np.flatnonzero(is_night_of_clock_change(stamps))[:1000].tolist():
        night = (stations == stations[position]) & (np.abs(stamps - stamps[position]) < DAY_MS)
        # Rows that are repeated all night are duplicates, and daily ones tell nothing.
        others = wall_ms[rows][group[rows] == stations[position]] - stamps[position]
        if np.ptp(stamps[night]) <= HOUR_MS and (np.abs(others[others != 0]) < DAY_MS).any():
            pair = rows[again[position] : again[position] + 2].tolist()
            raise GapmendError(
                f"{sheet.place(*pair)}: {np.datetime64(int(stamps[position]) // 60_000, 'm')} "
                "occurs twice, as when clocks go back; name the zone, like --timezone "
                "Europe/Zurich, or pass --timezone UTC if the rows are mere duplicates"
            )
