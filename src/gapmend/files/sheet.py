"""One table as it was found: named columns, and where each row came from."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Self

import numpy as np
import polars as pl

from gapmend.models.arrays import Bools, Ints
from gapmend.models.errors import GapmendError


class NoTableError(GapmendError):
    """There is nothing to read here. A workbook's other sheets may still hold a table."""


@dataclass(frozen=True)
class Sheet:
    """A file, one sheet of a workbook, or a data frame. Columns of unknown type are text."""

    label: str  # in messages
    name: str  # stands for the station, if the sheet holds one and does not name it
    frame: pl.DataFrame
    lines: Ints  # of each row
    line_word: str = "line"
    typed: bool = False  # the source stores types, so text was meant as text
    optional: bool = False  # one of a workbook's sheets, which need not all be tables
    separator: str = ","
    units: dict[str, str] = field(default_factory=dict)  # what stood below each column's name
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for column in self.frame.columns:
            # Polars takes such a name for a pattern, and has no way to escape it.
            if column == "*" or (column.startswith("^") and column.endswith("$")):
                raise GapmendError(
                    f"{self.label}: rename the column {shown(column)}; "
                    "a name cannot be *, nor both begin with ^ and end with $"
                )

    def place(self, *rows: int) -> str:
        numbers = " and ".join(str(self.lines[row]) for row in rows)
        return f"{self.label}, {self.line_word}{'s' * (len(rows) > 1)} {numbers}"

    def keep(self, rows: Bools) -> Self:
        if rows.all():
            return self
        return replace(self, frame=self.frame.filter(rows), lines=self.lines[rows])

    def column(self, wanted: str, option: str) -> str:
        """The column that the user means."""
        if found := matching([wanted], self.frame.columns):
            return found[0]
        raise unknown_name(self.label, option, wanted, self.frame.columns)


def typed_sheet(label: str, name: str, frame: pl.DataFrame, first_row: int = 1) -> Sheet:
    if frame.is_empty():
        raise NoTableError(f"{label} has no rows of data")
    frame = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    return Sheet(label, name, frame, np.arange(len(frame)) + first_row, "row", typed=True)


def matching(patterns: Sequence[str], names: Iterable[str]) -> list[str]:
    """The names that are spelled like a pattern; failing that, that match it in any case."""
    names = list(names)
    found: set[str] = set()
    for pattern in map(tidy_name, patterns):
        wildcard = pattern.lower().replace("[", "[[]")
        exact = [name for name in names if tidy_name(name) == pattern]
        found.update(exact or (name for name in names if fnmatchcase(name.lower(), wildcard)))
    return [name for name in names if name in found]


def unknown_name(label: str, option: str, wanted: str, names: Sequence[str]) -> GapmendError:
    nearest = get_close_matches(wanted, names, n=5, cutoff=0)
    return GapmendError(f"{label} has nothing named {wanted!r} for {option}; try {listed(nearest)}")


def tidy_name(name: str) -> str:
    """Without padding, with composed accents, and without the quote that guards a formula."""
    name = unicodedata.normalize("NFC", name).strip().strip("\0\ufeff\u200b")
    return name[1:] if name[:2] in ("'=", "'+", "'-", "'@") else name


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more


def shown(cell: object) -> str:
    """A user's text, fit for one line on a terminal."""
    text = "" if cell is None else str(cell).strip()
    return repr(text if len(text) <= 70 else f"{text[:67]}...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spread(column: pl.Series, count: int = 200) -> pl.Series:
    """A sample of cells with values, from the start and from all over."""
    if len(column) > 2 * count:
        # Slices, because picking single cells would first join all of the column's chunks.
        sample, length = column.head(count), count // 5
        for fifth in range(1, 6):
            sample.append(column.slice(count + (len(column) - count) * fifth // 5 - length, length))
        sample = sample.rechunk().drop_nulls()
        if len(sample) >= count // 10:
            return sample
    return column.drop_nulls().head(2 * count)


def factorize(column: pl.Series, tidy: Callable[[str], str] = str) -> tuple[Ints, list[str]]:
    """Each cell's position among the distinct texts, in order of appearance. Null is ""."""
    text = column.cast(pl.String).fill_null("")
    # Most texts appear early, and looking them up costs less than collecting them.
    spellings = text.head(100_000).unique(maintain_order=True)
    codes = text.cast(pl.Enum(spellings), strict=False)
    if codes.null_count():
        spellings = text.unique(maintain_order=True)
        codes = text.cast(pl.Enum(spellings))
    positions: dict[str, int] = {}
    merged = [positions.setdefault(tidy(word), len(positions)) for word in spellings.to_list()]
    return np.array(merged, np.int64)[codes.to_physical().to_numpy()], list(positions)
