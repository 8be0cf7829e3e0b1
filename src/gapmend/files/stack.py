"""Several sheets as one table: periods that continue each other, more columns, or more stations."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gapmend.files import columns as roles
from gapmend.files import vocabulary
from gapmend.files.options import ReadOptions
from gapmend.files.parts import Part, understand
from gapmend.files.sheet import NoTableError, Sheet, listed, matching, unknown_name
from gapmend.files.time_columns import UnclearDatesError
from gapmend.files.time_style import TimeStyle
from gapmend.files.zones import Zone
from gapmend.models.arrays import Floats, Ints
from gapmend.models.errors import GapmendError

T = TypeVar("T", np.int64, np.float64)


@dataclass(frozen=True)
class Stack:
    """The rows of all parts, one after another."""

    parts: list[Part]
    starts: Ints  # each part's first row, and the end
    time_ms: Ints
    group: Ints
    groups: list[tuple[str, str | None]]  # station ("" if the table is wide) and quantity
    measured: list[str]
    left_out: dict[str, str]
    style: TimeStyle
    warnings: list[str]

    def holders(self, column: str) -> tuple[int, ...]:
        return tuple(i for i, part in enumerate(self.parts) if column in part.numbers)

    def rows(self, holders: tuple[int, ...]) -> Ints | slice:
        if len(holders) == len(self.parts):
            return slice(None)
        return np.concatenate([np.arange(self.starts[i], self.starts[i + 1]) for i in holders])

    def values(self, column: str) -> Floats:
        """For the rows of the parts that hold the column."""
        return _joined([self.parts[i].numbers[column] for i in self.holders(column)])

    def place(self, *rows: int) -> str:
        parts = np.searchsorted(self.starts, rows, side="right") - 1
        within = (np.array(rows) - self.starts[parts]).tolist()
        if len(set(parts)) == 1:
            return self.parts[int(parts[0])].sheet.place(*within)
        return " and ".join(
            self.parts[p].sheet.place(r) for p, r in zip(parts, within, strict=True)
        )


def stack_sheets(sheets: list[Sheet], options: ReadOptions) -> Stack:
    parts, warnings = _understand_all(sheets, options)
    measured = _measured_columns(parts, options)
    for i, part in enumerate(parts):
        # What is a series in one file is one in all, though it may not look it there.
        if any(part.left_out.get(name, roles.EMPTY) != roles.EMPTY for name in measured):
            sheet = next(sheet for sheet in sheets if sheet.label == part.sheet.label)
            parts[i] = understand(sheet, replace(options, values=tuple(measured)), part.date_order)
    parts = _with_common_keys(parts, measured, options)

    positions: dict[tuple[str, str | None], int] = {}
    group = []
    for part in parts:
        codes = np.array([positions.setdefault(key, len(positions)) for key in part.groups])
        group.append(part.group if (codes == np.arange(len(codes))).all() else codes[part.group])
    time_ms = _joined([part.time_ms for part in parts])
    left_out = {n: why for part in parts for n, why in part.left_out.items() if n not in measured}
    warnings += [warning for part in parts for warning in part.warnings]
    return Stack(
        parts,
        np.cumsum([0, *(len(part.time_ms) for part in parts)]),
        time_ms,
        _joined(group),
        list(positions),
        measured,
        left_out,
        _common_style(parts, time_ms, options),
        warnings,
    )


def _joined(arrays: list[NDArray[T]]) -> NDArray[T]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _understand_all(sheets: list[Sheet], options: ReadOptions) -> tuple[list[Part], list[str]]:
    parts: dict[int, Part] = {}
    unclear, skipped = [], []
    for i, sheet in enumerate(sheets):
        try:
            parts[i] = understand(sheet, options)
        except UnclearDatesError:
            unclear.append(i)
        except NoTableError as error:
            if not sheet.optional:
                raise
            skipped.append(error)
    orders = {part.date_order for part in parts.values()} - {None}
    order = orders.pop() if len(orders) == 1 else None
    parts |= {i: understand(sheets[i], options, order) for i in unclear}
    if not parts:
        raise skipped[0]
    return [parts[i] for i in sorted(parts)], [f"left out: {error}" for error in skipped]


def _measured_columns(parts: list[Part], options: ReadOptions) -> list[str]:
    """Those with measurements in any part, and those that are empty in all."""
    names = list(dict.fromkeys(name for part in parts for name in part.sheet.frame.columns))
    quantities = [quantity for part in parts for _, quantity in part.groups if quantity]
    for option, wanted in [("--value", options.values), ("--ignore", options.ignore)]:
        for pattern in wanted:
            if not matching([pattern], [*names, *quantities]):
                raise unknown_name(parts[0].sheet.label, option, pattern, [*names, *quantities])
    measured = []
    for name in names:
        verdicts = {p.left_out.get(name) for p in parts if name in p.numbers or name in p.left_out}
        if None in verdicts or verdicts == {roles.EMPTY}:
            measured.append(name)
    if not measured:
        why = [f"{listed([name])} ({why})" for name, why in parts[0].left_out.items()]
        raise GapmendError(
            f"{parts[0].sheet.label} has no column of measurements"
            + (f"; left out were {', '.join(why[:5])}; name one with --value" if why else "")
        )
    return measured


def _with_common_keys(parts: list[Part], measured: list[str], options: ReadOptions) -> list[Part]:
    """Give all parts the same key columns, taking from a sheet's name what no column says."""
    names = [part.sheet.name for part in parts]
    if len(set(names)) < len(names):
        names = [part.sheet.label for part in parts]
    taken = {name for part in parts for name in part.sheet.frame.columns}
    series = next((part.series for part in parts if part.series), [])
    quantity = next((part.quantity for part in parts if part.quantity), None)
    apart = options.file_per_station
    if apart is None:
        apart = len(parts) > 1 and _disagree(parts, measured)
    quantities = {vocabulary.quantity_of(part.sheet.name) for part in parts}
    if options.file_per_station is None and not quantity and len(quantities - {None}) > 1 and apart:
        quantity = _unused("quantity", taken)
    elif apart and not series:
        series = [_unused("series", taken)]

    common = []
    for part, name in zip(parts, names, strict=True):
        if len(part.series) not in (0, len(series)) or (len(series) > 1 and not part.series):
            raise GapmendError(f"{part.sheet.label} names its series differently; pass --series")
        frame = part.sheet.frame.rename(dict(zip(part.series, series, strict=False)))
        groups = part.groups
        if series and not part.series:
            frame = frame.select(pl.lit(name).alias(series[0]), pl.exclude(series[0]))
            groups = [(name, measures) for _, measures in groups]
        if quantity and part.quantity:
            frame = frame.rename({part.quantity: quantity})
        elif quantity:
            frame = frame.select(pl.lit(name).alias(quantity), pl.exclude(quantity))
            groups = [(station, name) for station, _ in groups]
        sheet = replace(part.sheet, frame=frame)
        common.append(replace(part, sheet=sheet, series=series, quantity=quantity, groups=groups))
    return common


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _disagree(parts: list[Part], measured: list[str]) -> bool:
    """Whether parts give one column different values for one period, so are of different things."""
    votes: Counter[bool] = Counter()
    for name in measured[:20]:
        holders = [part for part in parts if name in part.numbers and name not in part.left_out]
        for first, second in pairwise(sorted(holders, key=lambda part: part.time_ms.min())):
            shared = sorted(set(first.groups) & set(second.groups), key=str)
            if not shared or second.time_ms.min() >= first.time_ms.max():
                continue
            a, b = (_readings(part, name, shared[0]) for part in (first, second))
            end = min(a["time"].max() or 0, b["time"].max() or 0)
            both = b.filter(pl.col("time").is_between(a["time"].min(), end))
            both = both.join(a.unique("time"), on="time", how="left").filter(pl.col("value") != 0)
            votes.update(both["value"].ne_missing(both["value_right"]).to_list())
    return votes[True] > max(votes[False] / 2, 1)


def _readings(part: Part, name: str, key: tuple[str, str | None]) -> pl.DataFrame:
    frame = pl.DataFrame({"time": part.time_ms, "value": part.numbers[name]})
    return frame.filter(part.group == part.groups.index(key)).drop_nans()


def _common_style(parts: list[Part], time_ms: Ints, options: ReadOptions) -> TimeStyle:
    style = parts[0].style
    if all(part.style.zone == style.zone for part in parts):
        return style
    plain = next((part for part in parts if not part.style.states_zone), None)
    if (
        plain
        and not options.timezone
        and any(any(p.style.zone.offsets_ms) or p.style.zone.name for p in parts)
    ):
        raise GapmendError(
            f"{plain.sheet.label} states no time zone, but other files do; name it with --timezone"
        )
    if style.zone.name or not style.states_zone:
        return style
    offset_ms = _joined([part.style.zone.wall_ms(part.time_ms) - part.time_ms for part in parts])
    return replace(style, zone=Zone.stated(time_ms, offset_ms))
