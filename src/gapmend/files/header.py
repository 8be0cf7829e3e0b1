"""Which of a file's first rows names the columns, and where the data begins."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from gapmend.files.dates import is_stamp
from gapmend.files.numbers import is_missing_word, is_number
from gapmend.files.sheet import NoTableError, Sheet, listed, tidy_name
from gapmend.files.vocabulary import is_unit, mentions_time
from gapmend.models.errors import GapmendError

Row = tuple[int, list[str]]  # its line, and its cells
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: dict[str, str]
    first_line: int  # of the data
    notes: tuple[str, ...]


class _DataPattern:
    """What a row of data looks like, learnt from some of them."""

    def __init__(self, body: list[list[str]]) -> None:
        self._stamps = Counter(j for row in body for j, cell in enumerate(row) if is_stamp(cell))
        numbers = Counter(j for row in body for j, cell in enumerate(row) if is_number(cell))
        most_stamps = max(self._stamps.values(), default=0)
        self._is_dated = 2 * most_stamps >= max(numbers.values(), default=1)
        counts = self._stamps if self._is_dated else numbers
        self.anchor = min(counts, key=lambda j: (-counts[j], j), default=0)
        self._width = len(body[len(body) // 2])
        digits = Counter(
            j for row in body for j, c in enumerate(row[: self.anchor]) if re.search(r"\d", c)
        )
        self._leading = [j for j in digits if digits[j] >= counts[self.anchor]]
        data = list(filter(self.fits, body))
        used = Counter(j for row in data for j, cell in enumerate(row) if cell)
        self.filled = {j for j in used if used[j] > len(data) / 4}
        self.length = max(map(len, data), default=0)

    def fits(self, row: list[str]) -> bool:
        if len(row) <= self.anchor or row[0].startswith("# "):
            return False
        cell, others = row[self.anchor], row[: self.anchor] + row[self.anchor + 1 :]
        if not self._is_dated:
            led_by_digits = all(re.search(r"\d", row[j]) for j in self._leading)
            has_value = is_number(cell) or (bool(self._leading) and is_missing_word(cell))
            return has_value and led_by_digits and 2 * len(row) >= self._width
        # "Start,2024-01-01" above the table is no reading.
        titled = self.anchor and mentions_time(row[0]) and not any(map(is_number, others))
        return (is_stamp(cell) or (cell.isdigit() and len(cell) >= 10)) and not titled

    def is_typical(self, row: list[str]) -> bool:
        """A table of periods above the data has dates in other places, too."""
        others = (cell for j, cell in enumerate(row) if j in self.filled and j not in self._stamps)
        return self.fits(row) and not any(is_stamp(cell) and not cell.isdigit() for cell in others)

    def is_named_by(self, row: list[str]) -> bool:
        named = sum(map(bool, row))
        return not self.fits(row) and (
            named >= 0.6 * len(self.filled) or (named == len(self.filled) - 1 and not row[0])
        )

    def fitness(self, row: list[str]) -> tuple[int, ...]:
        """As a header. Of two rows, the one that is better in an earlier respect wins."""
        cells = [cell for cell in row if cell]
        return (
            2 * sum(map(is_unit, cells)) < len(cells),
            not any(is_stamp(cell) and not cell.isdigit() for cell in cells),
            len(row) > self.anchor and mentions_time(row[self.anchor]),
            any(map(mentions_time, cells)),
            len(cells) <= self.length,
            not re.match("#.", row[0]),
            not any(is_number(cell) and not cell.isdigit() for cell in cells),
            len(set(cells)),
        )


def find_header(label: str, sample: Sequence[Row], line: int | None) -> Header:
    """`sample` holds the first rows that are not blank. `line` is the header's, if it is known."""
    if not sample:
        raise NoTableError(f"{label} is empty")
    rows = [cells for _, cells in sample]
    data = _DataPattern(rows[-20:])
    if line is None:
        start = _first_run(rows, data.is_typical)
        above = [i for i in range(start) if data.is_named_by(rows[i])]
        chosen = max(above, key=lambda i: (data.fitness(rows[i]), i), default=-1)
        if chosen < 0 < start and sum(map(bool, rows[start - 1])) > 1:
            is_title = data.fits(rows[start - 1]) or rows[start - 1][0].startswith("#")
            chosen = -1 if is_title else start - 1
    else:
        chosen = next((i for i, (number, _) in enumerate(sample) if number == line), -1)
        if line and chosen < 0:
            raise GapmendError(f"{label}, line {line} holds no names; check --header-line")
    following = range(chosen + 1, len(rows))
    first = next((i for i in following if data.fits(rows[i]) or _is_damaged(rows[i])), None)
    if first is None:
        ways_out = "; check --separator, --header-line and --encoding" * (len(rows) > 2)
        raise NoTableError(f"{label} has no rows of data{ways_out}")
    if chosen < 0 and sum(map(is_stamp, rows[first])) > max(2, len(rows[first]) / 2):
        raise NoTableError(f"{label} has its dates across the top; transpose it")

    if chosen < 0:
        note = f"{label} has no header, so its columns are numbered; see --header-line"
        names, _ = _distinct_names([""] * max(data.length, len(rows[first])), [])
        return Header(names, {}, sample[first][0], (note,) if line is None else ())
    below = rows[chosen + 1 : first]
    written = _aligned(rows[chosen], rows[first], data)
    if not written[0]:
        written[0] = next((row[0] for row in below if mentions_time(row[0])), "")
    names, notes = _distinct_names(written, [*below[:1], *rows[max(chosen - 1, 0) : chosen]])
    if numbered := [n for n, row in sample[chosen + 1 : first] if any(map(is_number, row))]:
        notes.append(
            f"{label}, line {numbered[0]} has no time, and was taken as part of the header"
        )
    stacked = zip_longest(*below, fillvalue="")
    units = {name: " ".join(cells) for name, cells in zip(names, stacked, strict=False)}
    return Header(names, units, sample[first][0], tuple(notes))


def _first_run(rows: list[list[str]], is_data: Callable[[list[str]], bool]) -> int:
    """The first row of data that more of them follow; a date in a title stands alone."""
    found: list[int] = []
    for i, row in enumerate(rows):
        if is_data(row):
            found.append(i)
            if found[-3:] == [i - 2, i - 1, i]:
                return i - 2
    return found[-1] if found else len(rows)


def _is_damaged(row: list[str]) -> bool:
    """Data with a spoilt stamp, which has to be reported rather than taken for a row of units."""
    return any(map(is_number, row)) and any(re.match(r"\d+[-/.]\w+[-/.]\w", cell) for cell in row)


def _aligned(written: list[str], first: list[str], data: _DataPattern) -> list[str]:
    """The names, each above its column."""
    names = [re.sub(r"^#+\s*(?=\S)", "", written[0]), *written[1:]]
    surplus = len(names) - data.length
    if surplus > 0 and names[surplus - 1] in ("#", "=", ":"):
        return names[surplus:]
    if len(names) == max(data.filled, default=0) == len(first) - 1:
        if is_stamp(first[0]) and re.fullmatch(r"\d\d?:[\d:.]+", first[1]):
            names.insert(1, "clock")
        elif not is_stamp(first[0]) or not mentions_time(names[0]):
            names.insert(0, "")  # R writes no name above its row names
    return names


def _distinct_names(written: list[str], beside: list[list[str]]) -> tuple[list[str], list[str]]:
    names = [tidy_name(name) for name in written]
    for other in beside:
        extra = [*other, *[""] * len(names)][: len(names)]
        repeated = [name for name, count in Counter(names).items() if name and count > 1]
        if repeated:
            # Two rows name the columns together, and a merged cell is written only once.
            for j in range(2, len(extra)):
                extra[j] = extra[j] or extra[j - 1]
            joined = [f"{name} {more}".strip() for name, more in zip(names, extra, strict=True)]
            if len(set(joined)) > len(set(names)):
                names = [j if n in repeated else n for n, j in zip(names, joined, strict=True)]

    distinct: dict[str, None] = {}
    renamed = []
    for position, name in enumerate(names, 1):
        unique = name or f"column {position}"
        while unique in distinct:
            unique += f" (column {position})"
        distinct[unique] = None
        if name and unique != name:
            renamed.append(unique)
    notes = [f"columns share a name, and are told apart as {listed(renamed)}"] if renamed else []
    return list(distinct), notes


def sheet_from_rows(label: str, name: str, header: Header, rows: Iterable[Row]) -> Sheet:
    """All cells as text. A short row ends in missing values."""
    width, schema = len(header.names), dict.fromkeys(header.names, pl.String)
    data = (row for row in rows if row[0] >= header.first_line and not row[1][0].startswith("# "))
    frames, lines = [], []
    while batch := list(islice(data, _ROWS_AT_ONCE)):
        for line, cells in batch:
            if any(cells[width:]) and any(map(is_number, cells)):
                raise GapmendError(
                    f"{label}, line {line} has {len(cells)} cells, but the header names {width}; "
                    "mend that line, or check --separator and --header-line"
                )
            cells[width:] = []
            cells += [""] * (width - len(cells))
        frame = pl.DataFrame([cells for _, cells in batch], schema, orient="row")
        frames.append(frame.select(pl.all().replace("", None)))
        lines += [line for line, _ in batch]
    if not frames:
        raise NoTableError(f"{label} has no rows of data")
    return Sheet(
        label, name, pl.concat(frames), np.array(lines), units=header.units, notes=header.notes
    )
