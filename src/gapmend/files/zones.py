"""Between the clock on the wall and UTC."""

import re
from dataclasses import dataclass
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from gapmend.models.arrays import Bools, Ints
from gapmend.models.errors import GapmendError
from gapmend.models.times import DAY_MS, HOUR_MS, MINUTE_MS

# Left out are those with several meanings, such as CST and IST.
_HOURS = {
    **dict.fromkeys(["", "Z", "UT", "UTC", "GMT", "WET"], 0),
    **dict.fromkeys(["CET", "MEZ", "BST", "WEST"], 1),
    **dict.fromkeys(["CEST", "MESZ", "EET"], 2),
    "EEST": 3,
    "JST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EDT": -4,
    "EST": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
}


def parse_offset(text: str) -> int | None:
    """
    >>> parse_offset("+01:00"), parse_offset("UTC-3"), parse_offset("Paris")
    (3600000, -10800000, None)
    """
    match = re.fullmatch(r"\(?([A-Z]*) ?(?:([-+]) ?(\d\d?)(?::?([0-5]\d))?)?\)?", text.upper())
    if match is None or match[1] not in _HOURS:
        return None
    if not match[2]:
        return _HOURS[match[1]] * HOUR_MS
    offset_ms = int(match[3]) * HOUR_MS + int(match[4] or 0) * MINUTE_MS
    return None if offset_ms > 14 * HOUR_MS else -offset_ms if match[2] == "-" else offset_ms


@dataclass(frozen=True)
class Zone:
    """A named zone, or else the offsets that a table's stamps state, each from an instant on."""

    name: str | None = None
    since_ms: tuple[int, ...] = (0,)
    offsets_ms: tuple[int, ...] = (0,)

    @classmethod
    def parse(cls, text: str) -> "Zone":
        try:
            if "/" in text or parse_offset(text) is None or text.upper() in ("CET", "EET", "WET"):
                return cls(ZoneInfo(text).key)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise GapmendError(
                f"--timezone {text} is not known; write it like Europe/Zurich or +01:00"
            ) from None
        return cls(offsets_ms=(parse_offset(text) or 0,))

    @classmethod
    def stated(cls, time_ms: Ints, offset_ms: Ints) -> "Zone":
        if offset_ms.min() == offset_ms.max():
            return cls(offsets_ms=(int(offset_ms[0]),))
        since_ms, first = np.unique(time_ms, return_index=True)
        changes = np.flatnonzero(np.diff(offset_ms[first], prepend=DAY_MS))
        return cls(
            None, tuple(since_ms[changes].tolist()), tuple(offset_ms[first][changes].tolist())
        )

    @property
    def is_fixed(self) -> bool:
        return self.name is None and len(self.offsets_ms) == 1

    def wall_ms(self, time_ms: Ints) -> Ints:
        if self.name:
            local = pl.Series(time_ms).cast(pl.Datetime("ms", self.name))
            return local.dt.replace_time_zone(None).dt.epoch("ms").to_numpy()
        period = np.searchsorted(self.since_ms[1:], time_ms, side="right")
        return time_ms + np.array(self.offsets_ms, np.int64)[period]

    def instants_ms(self, wall_ms: Ints, group: Ints) -> tuple[Ints, Bools]:
        """Each stamp's instant, and which stamps the clocks skipped.

        In an hour that occurs twice, a group's second pass begins where its stamps step back.
        """
        if not self.name:
            return wall_ms - self.offsets_ms[0], np.zeros(len(wall_ms), np.bool_)
        stamps = pl.Series(wall_ms).cast(pl.Datetime("ms")).dt
        passes: tuple[Literal["earliest", "latest"], ...] = ("earliest", "latest")
        early, late = (
            stamps.replace_time_zone(self.name, ambiguous=pass_, non_existent="null").dt.epoch("ms")
            for pass_ in passes
        )
        time_ms = early.fill_null(0).to_numpy(writable=True)
        twice = np.flatnonzero((early != late).fill_null(False).to_numpy())
        steps = np.diff(wall_ms)
        if (steps < 0).sum() > (steps > 0).sum():
            twice = twice[::-1]
        reached: dict[tuple[int, int], int] = {}
        for row in twice.tolist():
            night = int(group[row]), int(wall_ms[row] + DAY_MS // 2) // DAY_MS
            if night in reached and wall_ms[row] <= reached[night]:
                time_ms[row] = late[row]
            else:
                reached[night] = int(wall_ms[row])
        return time_ms, early.is_null().to_numpy()


def is_night_of_clock_change(wall_ms: Ints) -> Bools:
    """Whether clocks somewhere may go back at this time: on an autumn night into a Sunday."""
    evening_ms = wall_ms + HOUR_MS
    month = evening_ms.astype("datetime64[ms]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    sunday = evening_ms // DAY_MS % 7 == 3
    found: Bools = (
        sunday & (evening_ms % DAY_MS <= 5 * HOUR_MS) & np.isin(month, (2, 3, 4, 9, 10, 11))
    )
    return found
