"""What was read: the networks, and enough about the user's table to give it back."""

from dataclasses import dataclass
from itertools import dropwhile

import numpy as np
import polars as pl

from gapmend.engine.table import Table
from gapmend.files import columns as roles
from gapmend.files import vocabulary
from gapmend.files.networks import Lane, Networks, Placement
from gapmend.files.options import ReadOptions
from gapmend.files.parts import Part
from gapmend.files.sheet import Sheet
from gapmend.files.stack import Stack, stack_sheets
from gapmend.files.summary import describe, doubts
from gapmend.files.time_style import TimeStyle
from gapmend.models.arrays import Ints
from gapmend.models.readings import Readings
from gapmend.models.settings import Settings


@dataclass(frozen=True)
class Shape:
    """The user's table without its measurements, which the networks hold."""

    columns: list[str]  # in the user's order
    dtypes: dict[str, pl.DataType]
    others: pl.DataFrame  # all but time and measurements
    keys: list[str]  # of those, the ones that name a row's group
    marks: list[str]  # and the ones that speak of one row alone, such as flags
    source_rows: Ints | None  # where the rows stood in the sheet, if some were left out
    time_ms: Ints
    group: Ints
    quantities: list[str | None]  # of each group
    style: TimeStyle
    placements: dict[str, Placement]
    lanes: dict[str, Lane]


@dataclass(frozen=True)
class Dataset:
    networks: dict[str, Table]
    readings: dict[str, Readings]  # before snapping; only if they were asked for
    summary: str
    warnings: list[str]
    left_out: dict[str, str]  # why, for each column that is no series
    shape: Shape


def read_dataset(
    sheets: list[Sheet], options: ReadOptions, settings: Settings, readings: bool = False
) -> Dataset:
    stack = stack_sheets(sheets, options)
    networks = Networks(stack, options, settings)
    return Dataset(
        networks.tables,
        {name: networks.readings(name) for name in networks.tables if readings},
        describe(stack, networks),
        list(dict.fromkeys([*stack.warnings, *doubts(networks, settings)])),
        networks.left_out,
        _shape(stack, networks),
    )


def _shape(stack: Stack, networks: Networks) -> Shape:
    first = stack.parts[0]
    measured = {column for place in networks.placements.values() for column in place.columns}
    others = pl.concat(
        [_other_columns(part, measured) for part in stack.parts], how="diagonal_relaxed"
    )
    dtypes = {n: t for part in reversed(stack.parts) for n, t in part.sheet.frame.schema.items()}
    names = dict.fromkeys(name for part in stack.parts for name in part.sheet.frame.columns)
    kept = {*others.columns, *measured, *(column.name for column in stack.style.columns)}
    return Shape(
        [name for name in names if name in kept],
        dtypes,
        others.drop(_ROW),
        [*first.series, *filter(None, [first.quantity])],
        list(filter(vocabulary.is_flag, dropwhile(lambda name: name not in measured, names)))
        + [name for name, why in networks.left_out.items() if why == roles.FLAG],
        first.source_rows,
        stack.time_ms,
        stack.group.astype(np.min_scalar_type(len(stack.groups))),
        [quantity for _, quantity in stack.groups],
        stack.style,
        networks.placements,
        networks.lanes,
    )


# Keeps a part's length when it has no other columns.
_ROW = "\0"


def _other_columns(part: Part, measured: set[str]) -> pl.DataFrame:
    frame = part.sheet.frame
    time = {column.name for column in part.style.columns}
    others = [pl.repeat(None, len(frame), eager=True).alias(_ROW)]
    for column in frame.iter_columns():
        if column.name not in time and column.name not in measured:
            # Whole numbers in a text file were only read as floats for speed.
            whole = not part.sheet.typed and column.dtype.is_float() and (column % 1 == 0).all()
            others.append(
                column.cast(pl.Int64) if whole and column.abs().lt(2**53).all() else column
            )
    return pl.DataFrame(others)
