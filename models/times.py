"""Instants and durations. Inside gapmend both are whole milliseconds, instants since 1970 UTC."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Self

from gapmend.models.errors import GapmendError

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

_UNITS_MS = {
    "w": 7 * DAY_MS,
    "d": DAY_MS,
    "h": HOUR_MS,
    "min": MINUTE_MS,
    "s": SECOND_MS,
    "ms": 1,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Read as seconds this is the year 5138, and as milliseconds 1973.
EPOCH_SECONDS_BELOW = 100_000_000_000


def parse_duration(text: str) -> int:
    """
    >>> parse_duration("10min")
    600000
    """
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([a-z]+)", text.strip().lower())
    if match is None or match[2] not in _UNITS_MS:
        raise GapmendError(f'{text!r} is not a duration; write it like "10min", "6h" or "450d"')
    return round(float(match[1]) * _UNITS_MS[match[2]])


def format_duration(ms: int) -> str:
    """
    >>> format_duration(5_400_000)
    '90min'
    """
    unit = next(unit for unit, size in _UNITS_MS.items() if unit != "w" and ms % size == 0)
    return f"{ms // _UNITS_MS[unit]}{unit}"


def parse_time(stamp: str | float | date) -> int:
    """ISO 8601 (UTC unless it says otherwise), or seconds or milliseconds since 1970."""
    try:
        if isinstance(stamp, int | float):
            return round(stamp * SECOND_MS if abs(stamp) < EPOCH_SECONDS_BELOW else stamp)
        moment = datetime.fromisoformat(stamp if isinstance(stamp, str) else stamp.isoformat())
    except (ValueError, OverflowError):
        raise GapmendError(
            f"{str(stamp)[:40]!r} is not a time; write it like 2025-01-01T00:10:00Z"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def format_time(ms: int) -> str:
    """
    >>> format_time(600_000)
    '1970-01-01T00:10:00Z'
    """
    day, ms_of_day = divmod(ms, DAY_MS)
    return _format_day(day) + _format_time_of_day(ms_of_day)


# Every output record spells a time, and on a grid the same halves recur.
@lru_cache(1024)
def _format_day(day: int) -> str:
    return (_EPOCH + timedelta(days=day)).date().isoformat()


@lru_cache(2048)
def _format_time_of_day(ms: int) -> str:
    precision = "milliseconds" if ms % SECOND_MS else "seconds"
    return f"T{(_EPOCH + timedelta(milliseconds=ms)).time().isoformat(precision)}Z"


class Span:
    """A length of time, written as a duration ("6h") or as a number of ticks (36)."""

    # Not a dataclass, which msgspec would expect to read from a table rather than from a word.
    def __init__(self, amount: int, in_ticks: bool = False) -> None:
        self.amount = amount
        self.in_ticks = in_ticks

    @classmethod
    def parse(cls, written: str | int | timedelta) -> Self:
        if isinstance(written, timedelta):
            written = f"{written // timedelta(milliseconds=1)}ms"
        if str(written).isdecimal():
            return cls(int(written), in_ticks=True)
        return cls(parse_duration(str(written)))

    def ticks(self, step_ms: int) -> int:
        """The whole ticks that fit in the span."""
        return self.amount if self.in_ticks else self.amount // step_ms

    def __str__(self) -> str:
        return str(self.amount) if self.in_ticks else format_duration(self.amount)

    def __repr__(self) -> str:
        return f"Span.parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))
