"""Dates and times of day in text. Each spelling is read once, however many rows have it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from gapmend.files.sheet import factorize
from gapmend.files.zones import parse_offset
from gapmend.models.times import DAY_MS, HOUR_MS, MINUTE_MS

_NUMERIC = r"\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}[.日]?"
_COMPACT = r"(?:1[89]|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_MONTH = r"(?:1[6-9]|2[01])\d\d[-/](?:0?[1-9]|1[0-2])"
_WORD = r"[^\W\d_]{3,10}\.?"
_WORDED = (
    rf"(?:{_WORD},? )?(?:\d\d?(?:st|nd|rd|th|\.)?[-/ ]?(?:de )?{_WORD}[-/, ]*(?:de )?\d\d(?:\d\d)?"
    rf"|{_WORD}[- ]\d\d?(?:st|nd|rd|th)?[-, ]+(?:[\d:]+ (?:[A-Z]+ )?)?\d{{4}}"
    rf"|\d{{4}}-{_WORD}-\d\d?)"
)
_CLOCK = (
    r"(?i)(\d{1,2}?)(?:[:.h時]?(\d\d)(?:[:.分]?(\d\d(?:[.,]\d+)?))?|[h時])?分?"
    r"\s*(?:([ap])(?:\.? ?m)?\b\.?)?\s*([a-z(+-].*)?"
)
_STAMP = re.compile(
    rf"(?:\d\d?:[\d:]+ )?(?:(?:{_WORD},? )?{_NUMERIC}|{_WORDED})"
    r"(?:(?:[\sTt_:]|, |(?<=日))[^,;|\t]*)?"
    rf"|{_COMPACT}(?:[T_ :]?\d\d:?[\d:]*Z?)?|{_MONTH}"
)
_SPLIT = rf"^(?:{_WORD},? )?({_NUMERIC}|{_COMPACT}|{_MONTH}$)[\sTt_:,-]*(.*)$"
_CLOCK_INSIDE = (
    r"(?:^|[ T:,])(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[AaPp]\.?[Mm]\b\.?)?"
    r"\s*(?:(?:Z|UTC|GMT|[A-Z]{1,3}[TZ])\b)?(?:[-+]\d\d?:?(?:\d\d)?)?)"
)
_ORDERS = {"day": (2, 1, 0), "month": (2, 0, 1), "year": (0, 1, 2)}  # where year, month, day stand
_EPOCH_DAY = date(1970, 1, 1).toordinal()


class UnclearOrderError(Exception):
    """The dates fit more than one order of day, month and year. The argument is an example."""


@dataclass(frozen=True)
class Parsed:
    wall_ms: pl.Series  # as the clock showed it; null where unreadable
    offset_ms: pl.Series  # from UTC; null where the stamp states none
    order: str | None = None  # what the dates begin with, where that had to be worked out


def is_stamp(cell: str) -> bool:
    """Whether a cell has the shape of a date, with or without a time of day."""
    return len(cell) > 5 and _STAMP.fullmatch(cell) is not None


def read_stamps(text: pl.Series, order: str | None, has_clock: bool = False) -> Parsed:
    """`order` is "day" or "month" if known. `has_clock`: another column holds times of day."""
    text = text.str.strip_chars().str.replace_all(r"\s+", " ")
    parts = text.str.extract_groups(_SPLIT).struct.unnest()
    dates = parts["1"].fill_null(text.str.replace(_CLOCK_INSIDE, " "))
    clocks = read_clocks(parts["2"].fill_null(text.str.extract(_CLOCK_INSIDE)).replace("", None))
    codes, spellings = factorize(dates, str.strip)
    within_days = has_clock or clocks.wall_ms.n_unique() > 1
    days, order = _read_dates(spellings, order, within_days)
    wall_ms = pl.Series(days, dtype=pl.Int64).gather(codes) * DAY_MS + clocks.wall_ms
    return Parsed(wall_ms, clocks.offset_ms, order)


def read_clocks(text: pl.Series) -> Parsed:
    """Times of day. Null is midnight."""
    codes, spellings = factorize(text.fill_null("0"), str.strip)
    if all(re.fullmatch(r"0?\.\d+|0|", spelling) for spelling in spellings):  # fractions of a day
        clocks = [(round(float(s) * 86_400) * 1000 if s else None, None) for s in spellings]
        return _per_row(clocks, codes)
    if _are_decimal_hours(spellings):
        hours = [float(spelling.replace(",", ".") or "nan") for spelling in spellings]
        return _per_row(
            [(round(h * 60) * MINUTE_MS if h <= 24 else None, None) for h in hours], codes
        )
    spellings = _without_period_ends(spellings)
    # In a column that runs 0, 30, 100, 130, the 30 is half past midnight.
    digits = [spelling for spelling in spellings if spelling.isdecimal()]
    highest = max(map(int, digits), default=0)
    width = 6 if highest > 2400 else 4 if highest > 24 and len(digits) > len(spellings) / 2 else 0
    return _per_row([_read_clock(s.zfill(width) if s.isdecimal() else s) for s in spellings], codes)


def _are_decimal_hours(clocks: list[str]) -> bool:
    """8.30 is half past eight, unless it stands among such as 8.5 or 8.75."""
    numbers = all(re.fullmatch(r"(\d\d?([.,]\d+)?)?", clock) for clock in clocks)
    return numbers and any(re.search(r"[.,](\d|[6-9]\d|\d{3,})$", clock) for clock in clocks)


def _without_period_ends(clocks: list[str]) -> list[str]:
    """08:00-09:00 is a period if its neighbours are as long, and otherwise a time and an offset."""
    periods = [re.fullmatch(r"((\d\d?):\d\d) ?- ?(\d\d?):\d\d", clock) for clock in clocks]
    found = [period for period in periods if period]
    hours = {(int(period[3]) - int(period[2])) % 24 for period in found}
    if len(hours) > 2 or len({period[3] for period in found}) <= len(hours):
        return clocks
    return [period[1] if period else clock for period, clock in zip(periods, clocks, strict=True)]


def _per_row(clocks: Sequence[tuple[int | None, int | None]], codes: np.ndarray) -> Parsed:
    frame = pl.DataFrame(clocks, {"wall": pl.Int64, "offset": pl.Int64}, orient="row")[codes]
    return Parsed(frame["wall"], frame["offset"])


def _read_clock(text: str) -> tuple[int | None, int | None]:
    """
    >>> _read_clock("12:30 AM"), _read_clock("0100 UTC"), _read_clock("25:00")
    ((1800000, None), (3600000, 0), (None, None))
    """
    match = re.fullmatch(_CLOCK, text)
    if match is None:
        return None, None
    hour, minute, second = int(match[1]), int(match[2] or 0), (match[3] or "0").replace(",", ".")
    if match[4] and hour <= 12:
        hour = hour % 12 + 12 * (match[4].lower() == "p")
    clock_ms = hour * HOUR_MS + minute * MINUTE_MS + round(float(second) * 1000)
    offset_ms = parse_offset(match[5]) if match[5] else None
    if clock_ms > DAY_MS or minute > 59 or float(second) >= 61 or (match[5] and offset_ms is None):
        return None, None
    return clock_ms, offset_ms


def _read_dates(
    spellings: list[str], order: str | None, within_days: bool
) -> tuple[list[int | None], str | None]:
    """Days since 1970."""
    days: dict[str, int | None] = {}
    open_ended: dict[str, list[str]] = {}
    worded = []
    for text in spellings:
        numbers = re.findall(r"\d+", text)
        if re.fullmatch(_COMPACT, text):
            days[text] = _day([text[:4], text[4:6], text[6:]], "year")
        elif re.fullmatch(_MONTH, text):
            days[text] = _day([*numbers, "1"], "year")
        elif not re.fullmatch(_NUMERIC, text):
            worded += [text] if re.search(_WORDED, text) else []
        elif len(numbers[0]) > 2:
            days[text] = _day(numbers, "year")
        else:
            open_ended[text] = numbers
    if worded:
        days |= _read_worded(worded)
    if not open_ended:
        return [days.get(text) for text in spellings], None
    order = order or _likeliest_order(open_ended, within_days)
    days |= {text: _day(numbers, order) for text, numbers in open_ended.items()}
    return [days.get(text) for text in spellings], order


def _day(numbers: list[str], order: str) -> int | None:
    year, month, day = (numbers[position] for position in _ORDERS[order])
    with suppress(ValueError):
        if len(year) in (2, 4) and len(day) <= 2:
            return date(full_year(int(year)), int(month), int(day)).toordinal() - _EPOCH_DAY
    return None


def full_year(year: int) -> int:
    """Two digits stand for 1950 to 2049."""
    return year if year >= 100 else 1950 + (year - 50) % 100


def _likeliest_order(dates: dict[str, list[str]], within_days: bool) -> str:
    """The order in which most dates exist; of several, the one in which they form a record."""
    readings = {
        order: [day for numbers in dates.values() if (day := _day(numbers, order)) is not None]
        for order in _ORDERS
    }
    most = max(map(len, readings.values()))
    possible = {order: days for order, days in readings.items() if len(days) == most}
    if len({tuple(days) for days in possible.values()}) == 1:
        return next(iter(possible))
    span = {order: int(np.ptp(days)) for order, days in possible.items()}
    if "year" in span and span["year"] >= min(span[order] for order in span if order != "year"):
        del span["year"]
    best, *others = sorted(span, key=span.__getitem__)
    if all(possible[other] == possible[best] for other in others):
        return best
    # A few daily values could as well be monthly ones, but a record of hours has no such twin.
    if (within_days or most > 12) and 5 * span[best] < span[others[0]]:
        return best
    dotted = all(re.fullmatch(r"\d+\. ?\d+\. ?\d{4}\.?", text) for text in dates)
    if dotted and span.get("day") == span[best]:
        return "day"
    raise UnclearOrderError(
        next(t for t, n in dates.items() if _day(n, "day") != _day(n, "month") or "year" in span)
    )


def _read_worded(spellings: list[str]) -> dict[str, int | None]:
    """Dates with a month's name, in any language."""
    from dateparser.date import DateDataParser

    days: dict[str, int | None] = {}
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    parser = DateDataParser(try_previous_locales=True, settings=settings)
    for text in spellings:
        spaced = re.sub(r"(?<=\d)(?=[^\W\d]{3})|(?<=[^\W\d])(?=\d)", " ", text)
        found = parser.get_date_data(spaced).date_obj
        days[text] = found and found.toordinal() - _EPOCH_DAY
    return days
