"""One sheet, understood: each row's time and station, and which columns are measurements."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from gapmend.files import columns as roles
from gapmend.files import vocabulary
from gapmend.files.dates import Parsed, is_stamp
from gapmend.files.numbers import Numbers, decimal_marks, is_number, read_numbers
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import NoTableError, Sheet, counted, listed, matching, shown, spread
from gapmend.files.stamp_checks import check_repeated_hour, stray_stamps
from gapmend.files.time_columns import TimeColumn, find_time_columns, read_time
from gapmend.files.time_style import TimeStyle
from gapmend.files.zones import Zone, parse_offset
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.errors import GapmendError

_DROP = "--drop-invalid to go on without"


@dataclass(frozen=True)
class Part:
    sheet: Sheet  # without the rows that hold no readings
    source_rows: Ints | None  # where these stood in the sheet as it was given, if some are gone
    time_ms: Ints
    style: TimeStyle
    series: list[str]  # the columns that name the station
    quantity: str | None  # the column that names what was measured
    group: Ints  # each row's position in `groups`
    groups: list[tuple[str, str | None]]  # station and quantity
    numbers: dict[str, Floats]  # of the columns that are measurements or empty
    left_out: dict[str, str]  # why, for each column that is none
    date_order: str | None
    warnings: list[str]


def understand(sheet: Sheet, options: ReadOptions, date_order: str | None = None) -> Part:
    if options.day_first is not None:
        date_order = "day" if options.day_first else "month"
    parsed, time_columns = read_time(sheet, find_time_columns(sheet, options), options, date_order)
    warnings = list(sheet.notes)
    usable = _usable_rows(sheet, parsed, time_columns, options, warnings)
    wall_ms, offset_ms = parsed.wall_ms, parsed.offset_ms
    if not usable.all():
        sheet, wall_ms, offset_ms = (
            sheet.keep(usable),
            wall_ms.filter(usable),
            offset_ms.filter(usable),
        )
    unnamed = [name for name in sheet.frame.columns if re.fullmatch(r"column \d+", name)]
    frame = sheet.frame.drop(name for name in unnamed if not sheet.frame[name].count())
    sheet = replace(sheet, frame=frame)

    names = [name for name in frame.columns if all(name != time.name for time in time_columns)]
    if not options.time:
        _check_one_table(sheet, time_columns[0].name, names)
    series, quantity = roles.find_keys(sheet, names, wall_ms.to_numpy(), options)
    keys = [*series, *filter(None, [quantity])]
    group, cells = roles.group_codes(frame, keys)
    _check_named(sheet, keys, group, cells)
    groups = [("/".join(key[: len(series)]), key[-1] if quantity else None) for key in cells]
    time_ms, style = _instants(sheet, wall_ms.to_numpy(), offset_ms, group, time_columns, options)
    if not (style.states_zone or options.timezone):
        warnings += _zone_hint(sheet, time_columns)
    names = [name for name in names if name not in keys]
    numbers, left_out = _measurements(
        sheet, names, time_columns[0], bool(keys), quantity, options, warnings
    )
    return Part(
        sheet,
        None if usable.all() else np.flatnonzero(usable),
        time_ms,
        style,
        series,
        quantity,
        group,
        groups,
        numbers,
        left_out,
        parsed.order,
        warnings,
    )


def _usable_rows(
    sheet: Sheet,
    parsed: Parsed,
    time_columns: list[TimeColumn],
    options: ReadOptions,
    warnings: list[str],
) -> Bools:
    """Rows with a sound stamp. Any other that holds a reading is reported."""
    names = [column.name for column in time_columns]

    def refuse(rows: list[int], cause: str, way_out: str) -> None:
        stamp = " ".join(str(sheet.frame[name][rows[0]] or "") for name in names)
        more = f" (and {counted(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
        fault = f"{sheet.place(rows[0])}: {shown(stamp)} {cause}{more}"
        if not options.drop_invalid or not usable.any():
            raise GapmendError(f"{fault}; {way_out} such rows")
        warnings.append(f"{fault}; left out")

    usable = parsed.wall_ms.is_not_null().to_numpy(writable=True)
    if not usable.all():
        spoilt, summaries = _rows_with_readings(sheet, usable, names)
        if spoilt:
            expected = f"a time like {options.time_format!r}" if options.time_format else "a time"
            refuse(
                spoilt, f"is not {expected}", f"mend it, name the --time-format, or pass {_DROP}"
            )
        if summaries:
            warnings.append(f"{sheet.place(*summaries[:5])}: no time, so taken for a summary")
        if not usable.any():
            raise NoTableError(f"{sheet.label} has no rows with a time; see --time")
    strays = stray_stamps(parsed.wall_ms.drop_nulls().to_numpy())
    if len(strays):
        strays = np.flatnonzero(usable)[strays]
        usable[strays] = False
        refuse(strays.tolist(), "is far from all other stamps", f"correct it, or pass {_DROP}")
    return usable


def _rows_with_readings(
    sheet: Sheet, usable: Bools, time: list[str]
) -> tuple[list[int], list[int]]:
    """Of the rows without a stamp: those that hold numbers, and those that sum up the table."""
    names = sheet.frame.columns
    first, last = names.index(time[0]), len(usable) - 1 - int(usable[::-1].argmax())
    rows = np.flatnonzero(~usable)
    unstamped = sheet.frame[rows]
    filled = unstamped.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    spoilt: list[int] = []
    summaries: list[int] = []
    for row, values in zip(
        rows[filled].tolist(), unstamped.filter(filled).iter_rows(), strict=True
    ):
        cells = ["" if value is None else str(value).strip() for value in values]
        written = [(cell, name) for cell, name in zip(cells, names, strict=True) if cell]
        same = [name.startswith(cell.lstrip("# ")) or cell == f"{name}.0" for cell, name in written]
        if all(same) or (cells[0].startswith("#") and not re.fullmatch(r"#[#A-Z/0!?]+", cells[0])):
            continue
        if time[0] in cells and len(written) > 1:
            raise GapmendError(
                f"{sheet.place(row)}: a second header names other columns, or the same in another "
                "order; save each table as a file of its own"
            )
        if any(is_number(cell) for cell, name in written if name not in time):
            labelled = any(re.match(r"[^\W\d]\D*$", cell) for cell in (cells[0], cells[first]))
            (summaries if row > last and labelled and not sheet.typed else spoilt).append(row)
        elif is_stamp(cells[first]) or not usable.any():
            spoilt.append(row)
    return spoilt, summaries


def _check_one_table(sheet: Sheet, time: str, names: list[str]) -> None:
    """Tables side by side each have a time column, and all of them the same name for it."""

    def stem(name: str) -> str:
        return re.sub(r"\(column \d+\)|[\W\d_]", "", name)

    for name in names:
        if stem(name) == stem(time) and stem(time) != "column" and vocabulary.mentions_time(name):
            own, other = (sheet.frame[column].cast(pl.String) for column in (time, name))
            if len(differing := (own != other).arg_true()) and is_stamp(
                other[differing[0]].strip()
            ):
                raise GapmendError(
                    f"{sheet.place(differing[0])}: columns {listed([time, name])} hold different "
                    "times; choose one with --time, and its measurements with --value"
                )


def _check_named(sheet: Sheet, keys: list[str], group: Ints, cells: list[tuple[str, ...]]) -> None:
    for position, key in enumerate(cells):
        if "" in key:
            raise GapmendError(
                f"{sheet.place(int((group == position).argmax()))}: column "
                f"{shown(keys[key.index('')])} is empty, so the row belongs to no series; "
                "fill it in, or --ignore that column"
            )


def _instants(
    sheet: Sheet,
    wall_ms: Ints,
    offset_ms: pl.Series,
    group: Ints,
    time_columns: list[TimeColumn],
    options: ReadOptions,
) -> tuple[Ints, TimeStyle]:
    zone = Zone.parse(options.timezone) if options.timezone else Zone()
    stated = offset_ms.is_not_null().to_numpy()
    if stated.all():
        offsets = offset_ms.to_numpy()
        time_ms = wall_ms - offsets
        name = getattr(time_columns[0].dtype, "time_zone", None)
        zone = Zone(name) if name not in (None, "UTC") else Zone.stated(time_ms, offsets)
        return time_ms, TimeStyle(time_columns, zone, True, sheet.typed)
    if not options.timezone:
        if stated.any() and (offset_ms != 0).any():
            raise GapmendError(
                f"{sheet.place(int(stated.argmin()))}: this stamp states no offset from UTC, but "
                "others do; name its zone with --timezone"
            )
        check_repeated_hour(sheet, wall_ms, group)
        return wall_ms, TimeStyle(time_columns, zone, False, sheet.typed)
    time_ms, skipped = zone.instants_ms(wall_ms, group)
    if (skipped := skipped & ~stated).any():
        row = int(skipped.argmax())
        raise GapmendError(
            f"{sheet.place(row)}: clocks in {options.timezone} skipped "
            f"{np.datetime64(int(wall_ms[row]) // 60_000, 'm')}; if the logger keeps standard time "
            "all year, give its offset, like --timezone +01:00"
        )
    time_ms = np.where(stated, wall_ms - offset_ms.fill_null(0).to_numpy(), time_ms)
    return time_ms, TimeStyle(time_columns, zone, False, sheet.typed)


def _zone_hint(sheet: Sheet, time_columns: list[TimeColumn]) -> list[str]:
    header = " ".join(f"{time.name} {sheet.units.get(time.name, '')}" for time in time_columns)
    found = re.search(r"(?:UTC|GMT) ?([-+] ?\d\d?(?::\d\d)?)", header)
    if found is None or not parse_offset(found[1]):
        return []
    return [
        f"{sheet.label} mentions {found[0]}, but its stamps are taken as written; to compare "
        f"them with other sources, pass --timezone {found[1].replace(' ', '')}"
    ]


def _measurements(
    sheet: Sheet,
    names: list[str],
    time: TimeColumn,
    is_long: bool,
    quantity: str | None,
    options: ReadOptions,
    warnings: list[str],
) -> tuple[dict[str, Floats], dict[str, str]]:
    asked = matching(options.values, names)
    ignored = matching(options.ignore, names)
    # With a column of quantities, --value may name those instead.
    if options.values and (asked or quantity is None):
        ignored += [name for name in names if name not in asked]
    left_out = dict.fromkeys(ignored, roles.NOT_ASKED)
    values = [name for name in names if vocabulary.is_value(name) and sheet.frame[name].count()]
    if values and is_long and not asked:
        left_out = {name: roles.NOT_THE_VALUE for name in names if name not in values} | left_out
    candidates = [name for name in names if name not in left_out]
    marks = decimal_marks(sheet, candidates, options, warnings)
    everything = sheet.frame.columns
    numbers = {}
    for name in candidates:
        column = sheet.frame[name]
        column = column.cast(pl.String) if column.dtype == pl.Enum else column
        read = read_numbers(column, marks.get(name, "."), options.missing)
        before_time = everything.index(name) < everything.index(time.name) < len(everything) - 1
        if name in asked and (column.dtype == pl.String or not read.is_text):
            reason = None
        elif read.is_text and not _are_spoilt_numbers(column, read):
            reason = roles.TIME if column.dtype.is_temporal() else roles.TEXT
        else:
            reason = roles.why_unmeasured(name, read.values, everything, before_time)
        if reason is not None:
            left_out[name] = reason
        if reason in (None, roles.EMPTY):
            numbers[name] = read.values
            warnings += _report_bad_cells(sheet, name, read, options)
    return numbers, left_out


def _are_spoilt_numbers(column: pl.Series, read: Numbers) -> bool:
    """Such as "<0.5" or "12.1*" throughout, which must not pass for a column of remarks."""
    if column.dtype != pl.String or vocabulary.is_flag(column.name):
        return False
    cells = spread(column.gather(read.bad_rows))
    return bool(
        2 * cells.str.contains(r"^\s*[<>~]?\s*-?\d+[.,]\d+\s*[^\d\s]?\s*$").sum() > len(cells)
    )


def _report_bad_cells(sheet: Sheet, name: str, read: Numbers, options: ReadOptions) -> list[str]:
    if not len(read.bad_rows):
        return []
    cells = sheet.frame[name].gather(read.bad_rows).cast(pl.String).str.strip_chars()
    more = f" (and {counted(len(cells) - 1, 'more cell')})" if len(cells) > 1 else ""
    fault = (
        f"{sheet.place(read.bad_rows[0])}: {shown(cells[0])} in column {shown(name)} "
        f"is not a number{more}"
    )
    if options.drop_invalid:
        return [f"{fault}; taken as missing"]
    raise GapmendError(
        f"{fault}; if it means no value, pass --missing {listed([cells[0]])}, "
        "or --drop-invalid to treat all such cells as missing"
    )
