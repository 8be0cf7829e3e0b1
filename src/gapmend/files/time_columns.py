"""Which columns hold the time, what they say, and how to write other times into them."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from gapmend.files import vocabulary
from gapmend.files.dates import Parsed, UnclearOrderError, is_stamp, read_clocks, read_stamps
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import NoTableError, Sheet, listed, shown, spread
from gapmend.files.zones import parse_offset
from gapmend.models.errors import GapmendError
from gapmend.models.times import DAY_MS, EPOCH_SECONDS_BELOW, HOUR_MS, MINUTE_MS, SECOND_MS

_ISO = r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?"
_CLOCK = r"\d\d?[:h]\d\d.*"
_COMPACT_FORMATS = {
    6: ("%y%m%d", "%d%m%y", "%m%d%y"),
    7: ("%Y%j",),
    8: ("%y%m%d%H", "%d%m%Y", "%m%d%Y"),
    10: ("%y%m%d%H%M",),
    12: ("%y%m%d%H%M%S", "%d%m%Y%H%M"),
}
_PART_MS = {"hour": HOUR_MS, "minute": MINUTE_MS, "second": SECOND_MS}
# Spreadsheets count days from 1899-12-30. These are the years 1941 to 2064.
_SERIAL_DAYS, _SERIAL_1970 = (15_000, 60_000), 25_569


class UnclearDatesError(GapmendError):
    """Another file of the same set may settle whether the day or the month comes first."""


class _CompactDatesError(Exception):
    """The arguments are an example and a format that fits."""


@dataclass(frozen=True)
class TimeColumn:
    name: str
    role: str  # "stamp", "epoch", "date", "clock", or one of vocabulary.TIME_PARTS
    dtype: pl.DataType
    iso_format: str | None = None  # of the user's own text, without the zone
    unit_ms: float = 1  # of an epoch, or of a clock that shows whole hours


def find_time_columns(sheet: Sheet, options: ReadOptions) -> list[TimeColumn]:
    frame = sheet.frame
    names = [sheet.column(name, "--time") for name in options.time] or frame.columns
    main = _stamp_column(sheet, names, options)
    if (main is None or len(options.time) > 2) and (parts := _part_columns(frame, names, options)):
        return parts
    main = names[0] if options.time else main or _epoch_column(frame)
    if main is None:
        raise NoTableError(
            f"{sheet.label}: none of the columns {listed(frame.columns)} holds dates; "
            "name the time column with --time, and if need be its --time-format"
        )
    others = names[1:] if options.time else _clock_columns(frame, main)
    roles = ["date", "clock"] if others else ["stamp"]
    if len(others) > 1:
        roles[1:] = _PART_MS
    return [TimeColumn(n, r, frame.schema[n]) for n, r in zip([main, *others], roles, strict=False)]


def _texts(column: pl.Series) -> list[str]:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return []
    cells = _as_text(spread(column, 100)).str.strip_chars()
    return [cell for cell in cells.to_list() if cell]


def _as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _stamp_column(sheet: Sheet, names: list[str], options: ReadOptions) -> str | None:
    """Of several, one that changes and is called the time; then the finest; then the first."""
    fitness = {}
    for name in names:
        column, named = sheet.frame[name], vocabulary.mentions_time(name)
        if column.dtype.is_float() and not named:
            continue
        cells = _texts(column)
        if options.time_format and column.dtype == pl.String and not options.time:
            stamps = _by_format(pl.Series(cells, dtype=pl.String), options.time_format).count()
        else:
            stamps = 0
        if 2 * max(stamps, sum(map(is_stamp, cells))) < max(len(cells), 1):
            continue
        distinct = len(set(cells))
        if named or not cells[0].isdigit() or (distinct > 1 and not vocabulary.is_station(name)):
            is_date = not all(re.fullmatch(r"[0-2]?\d\.[0-5]\d\.00", cell) for cell in cells)
            fitness[name] = is_date, distinct > 1, vocabulary.is_time(name), distinct.bit_length()
    return max(fitness, key=fitness.__getitem__, default=None)


def _part_columns(frame: pl.DataFrame, names: list[str], options: ReadOptions) -> list[TimeColumn]:
    """Year, month, day and so on, each in a column of its own."""
    found: dict[str, str] = {}
    for role, is_named in vocabulary.TIME_PARTS.items():
        free = [name for name in names if name not in found.values() and is_named(name)]
        free = [name for name in free if _could_be_part(_texts(frame[name]), role)]
        if role in ("minute", "second"):  # "min" and "mm" mean other things elsewhere
            before = found.get("hour" if role == "minute" else "minute", "")
            free = [name for name in free if (before, name) in pairwise(names)]
        if free and not (role == "day of year" and "day" in found):
            found[role] = free[0]
    if len(options.time) > max(2, len(found)) and not is_stamp(str(frame[names[0]][0])):
        roles = [role for role in vocabulary.TIME_PARTS if role != "day of year"]
        found = dict(zip(roles, names, strict=False))
    if "year" not in found:
        return []
    if "day" in found and "month" not in found:
        found["day of year"] = found.pop("day")
    if "hour" in found and "minute" not in found:
        found["clock"] = found.pop("hour")
    return [TimeColumn(name, role, frame.schema[name]) for role, name in found.items()]


def _could_be_part(cells: list[str], role: str) -> bool:
    if role != "hour" or not cells:
        return 2 * sum(cell.isdigit() and len(cell) <= 4 for cell in cells) > len(cells)
    clocks = pl.Series([cell for cell in cells if cell[0].isdigit()], dtype=pl.String)
    return len(clocks) > 0 and read_clocks(clocks).wall_ms.count() > 0.9 * len(clocks)


def _epoch_column(frame: pl.DataFrame) -> str | None:
    named = [name for name in frame.columns if vocabulary.is_time(name)]
    for name in [*named, *filter(vocabulary.mentions_time, frame.columns), frame.columns[0]]:
        numbers = pl.Series(_texts(frame[name]), dtype=pl.String).cast(pl.Float64, strict=False)
        typical = numbers.drop_nulls().to_numpy()
        if name in named or (len(typical) and 1e8 < typical.min() > typical.max() / 2):
            return name
    return None


def _clock_columns(frame: pl.DataFrame, main: str) -> list[str]:
    """The time of day that belongs to a column of dates."""
    if any(re.search(r"[1-9]\d?:\d\d|:[1-9]|^\d{10}", cell) for cell in _texts(frame[main])):
        return []
    names, at = frame.columns, frame.columns.index(main)
    dates_repeat = frame[main].head(100_000).drop_nulls().is_duplicated().any()
    for position in sorted(range(len(names)), key=lambda j: (abs(j - at), j < at))[1:]:
        name = names[position]
        named = vocabulary.is_clock(name)
        if not named and (abs(position - at) > 1 or vocabulary.is_moment_of_event(name)):
            continue
        cells = _texts(frame[name])
        spelled = 2 * sum(bool(re.fullmatch(_CLOCK, cell)) for cell in cells) > len(cells)
        # A bare number is only the hour if dates repeat: HR is also a humidity.
        counted = (named or "0100" in cells) and abs(position - at) <= 2 and dates_repeat
        if spelled or (counted and _could_be_part(cells, "hour")):
            following = names[position + 1 : position + 2]
            whole_hours = all(cell.isdigit() and len(cell) < 3 for cell in cells)
            return [name, *filter(vocabulary.TIME_PARTS["minute"], following * whole_hours)]
    return []


def read_time(
    sheet: Sheet, columns: list[TimeColumn], options: ReadOptions, order: str | None
) -> tuple[Parsed, list[TimeColumn]]:
    """Each row's stamp, and the columns with what was learnt about their spelling."""
    cells = {column.role: sheet.frame[column.name] for column in columns}
    first = columns[0]
    if options.time_format:
        parsed = _read_formatted(sheet, columns, options.time_format)
        if parsed is not None:
            return parsed, columns
    if "year" in cells:
        parsed = _read_date_parts(cells)
    else:
        try:
            parsed, first = _read_main(cells[first.role], first, order, len(columns) > 1)
        except _CompactDatesError as error:
            raise GapmendError(
                f"{sheet.place(0)}: {shown(error.args[0])} could be a date or count seconds; "
                f"pass --time-format {error.args[1]}, another that fits, or %s for seconds"
            ) from None
        except UnclearOrderError as error:
            row = int(
                _as_text(cells[first.role]).str.contains(str(error), literal=True).arg_true()[0]
            )
            raise UnclearDatesError(
                f"{sheet.place(row)}: in {shown(error)}, either the day or the month could come "
                "first; pass --day-first or --month-first (or --time-format, if the year does)"
            ) from None
    wall_ms, offset_ms = parsed.wall_ms, parsed.offset_ms
    for role in cells.keys() & _PART_MS.keys():
        amount = _as_text(cells[role]).str.strip_chars().cast(pl.Int64, strict=False)
        wall_ms += amount.set(~amount.is_between(0, 60).fill_null(True), None) * _PART_MS[role]
    if "clock" in cells:
        clocks = read_clocks(_as_text(cells["clock"]).fill_null(""))
        wall_ms, offset_ms = wall_ms + clocks.wall_ms, clocks.offset_ms
        if all(re.fullmatch(r"\d\d?", cell) for cell in _texts(cells["clock"])):
            columns = [replace(c, unit_ms=HOUR_MS) if c.role == "clock" else c for c in columns]
    return Parsed(wall_ms, offset_ms, parsed.order), [first, *columns[1:]]


def _naive(wall_ms: pl.Series) -> Parsed:
    return Parsed(wall_ms, pl.repeat(None, len(wall_ms), dtype=pl.Int64, eager=True))


def _by_format(text: pl.Series, time_format: str) -> pl.Series:
    """Milliseconds; in UTC if the format has an offset."""
    # Python's spelling of fractions, and of stamps that end with the hour, differs from Polars'.
    time_format = re.sub(r"\.%f", "%.f", time_format)
    if re.search("%[HI]", time_format) and "%M" not in time_format:
        text, time_format = text + " 00", f"{time_format} %M"
    try:
        return text.str.to_datetime(time_format, time_unit="ms", strict=False).dt.epoch("ms")
    except pl.exceptions.PolarsError:
        raise GapmendError(
            f'--time-format {time_format!r} is not a format like "%d.%m.%Y %H:%M"'
        ) from None


def _read_formatted(sheet: Sheet, columns: list[TimeColumn], time_format: str) -> Parsed | None:
    """The format covers the time columns joined by spaces, or else the first one alone."""
    if columns[0].dtype.is_temporal():
        return None
    texts = [_as_text(sheet.frame[column.name]).str.strip_chars() for column in columns]
    if len(texts) == 2 and not re.search("%[HIRT]", time_format):
        clocks = read_clocks(texts[1].fill_null(""))
        return replace(clocks, wall_ms=_by_format(texts[0], time_format) + clocks.wall_ms)
    time_ms = _by_format(pl.select(pl.concat_str(texts, separator=" ")).to_series(), time_format)
    return Parsed(time_ms, time_ms * 0) if re.search("%:?z", time_format) else _naive(time_ms)


def _read_date_parts(cells: dict[str, pl.Series]) -> Parsed:
    def part(role: str) -> pl.Series | int:
        return _as_text(cells[role]).str.strip_chars().str.zfill(2) if role in cells else 1

    text = pl.select(pl.format("{}-{}-{}", *map(part, ("year", "month", "day")))).to_series()
    wall_ms = read_stamps(text, "year").wall_ms
    if "day of year" in cells:
        day = _as_text(cells["day of year"]).str.strip_chars().cast(pl.Int64, strict=False)
        wall_ms += (day.set(~day.is_between(1, 366).fill_null(True), None) - 1) * DAY_MS
    return _naive(wall_ms)


def _read_main(
    cells: pl.Series, column: TimeColumn, order: str | None, has_clock: bool
) -> tuple[Parsed, TimeColumn]:
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        time_ms = cells.dt.epoch("ms")
        wall_ms = cells.dt.replace_time_zone(None).dt.epoch("ms")
        return Parsed(wall_ms, wall_ms - time_ms), column
    if cells.dtype in (pl.Datetime, pl.Date):
        return _naive(cells.dt.epoch("ms")), column
    sample = _texts(cells)
    if not sample:
        return _naive(pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)), column
    text = _as_text(cells)
    numbers = [cell for cell in sample if re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", cell)]
    if numbers and all(re.fullmatch(r"1[0-8]\d{8}", n) and int(n) % 60 == 0 for n in numbers):
        return _read_counts(text, column)  # whole minutes since 1970, though some look like dates
    if 2 * len(numbers) > len(sample) and sum(map(is_stamp, numbers)) < 0.9 * len(numbers):
        if all(re.fullmatch(r"(1[89]|20)\d\d(0[1-9]|1[0-2])", number) for number in numbers):
            return read_stamps(text.str.strip_chars() + "01", None), column
        _check_not_compact(numbers)
        return _read_counts(text, column)
    iso = re.fullmatch(_ISO, sample[0])
    if iso is None:
        return read_stamps(text, order, has_clock), column

    # Rows spelled exactly like the first are read at once, and any others one by one.
    clock = f"{iso[1]}%H:%M{':%S' * bool(iso[2])}{'%.f' * bool(iso[3])}" if iso[1] else ""
    column = replace(column, iso_format=f"%Y-%m-%d{clock}{'Z' * (iso[4] == 'Z')}")
    wall_ms = _by_format(text, f"%Y-%m-%d{clock}{iso[4] or ''}")
    offset = parse_offset(iso[4]) if iso[4] else None
    offset_ms = pl.repeat(offset, len(text), dtype=pl.Int64, eager=True)
    rest = (wall_ms.is_null() | (text.str.len_bytes() != len(sample[0]))).arg_true()
    if not len(rest):
        return Parsed(wall_ms, offset_ms), column
    others = read_stamps(text.gather(rest), order, has_clock)
    wall_ms, offset_ms = (
        wall_ms.scatter(rest, others.wall_ms),
        offset_ms.scatter(rest, others.offset_ms),
    )
    return Parsed(wall_ms, offset_ms, others.order), column


def _check_not_compact(numbers: list[str]) -> None:
    """Digits that are all dates in some spelling are unlikely to count seconds."""
    distinct = pl.Series(list(dict.fromkeys(numbers)))
    length = max(map(len, numbers))
    for time_format in _COMPACT_FORMATS.get(length, ()) if len(distinct) >= 10 else ():
        if not _by_format(distinct.str.zfill(length), time_format).null_count():
            raise _CompactDatesError(numbers[0], time_format)


def _read_counts(text: pl.Series, column: TimeColumn) -> tuple[Parsed, TimeColumn]:
    """Time as one number: a spreadsheet's days, or seconds and less since 1970."""
    text = text.str.strip_chars()
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
    known = numbers.drop_nulls().to_numpy()
    typical, lowest = float(np.median(np.abs(known))), float(np.quantile(known, 0.01))
    if lowest >= _SERIAL_DAYS[0] and typical <= _SERIAL_DAYS[1]:
        seconds = ((numbers - _SERIAL_1970) * (DAY_MS // SECOND_MS)).round()
        return _naive((seconds * SECOND_MS).cast(pl.Int64, strict=False)), column
    if typical < 1e8:  # elapsed seconds; with fractions it could be hours, days or years
        numbers = numbers.set((numbers % 1 != 0).fill_null(True), None)
    unit_ms = 1000.0
    while typical * unit_ms >= EPOCH_SECONDS_BELOW * SECOND_MS and unit_ms > 1e-5:
        unit_ms /= 1000
    time_ms = (numbers * unit_ms).round().cast(pl.Int64, strict=False)
    return Parsed(time_ms, time_ms * 0), replace(column, role="epoch", unit_ms=unit_ms)
