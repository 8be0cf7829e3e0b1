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


def find_header(label: str, sample: Sequence[Row], line: int | None) -> Header:
    """`sample` holds the first rows that are not blank. `line` is the header's, if it is known."""
    if not sample:
        raise NoTableError(f"{label} is empty")
    rows = [cells for _, cells in sample]
    is_data, filled = _data_pattern(rows[-50:])
    if line is None:
        start = _first_run(rows, is_data)
        above = [i for i in range(start) if not is_data(rows[i]) and _covers(rows[i], filled)]
        chosen = max(above, key=lambda i: (*_fitness(rows[i]), i), default=-1)
        if chosen < 0 and start and not rows[start - 1][0].startswith("#"):
            chosen = start - 1 if sum(map(bool, rows[start - 1])) > 1 else -1
    else:
        chosen = next((i for i, (number, _) in enumerate(sample) if number == line), -1)
        if line and chosen < 0:
            raise GapmendError(f"{label}, line {line} holds no names; check --header-line")
    following = range(chosen + 1, len(rows))
    first = next((i for i in following if is_data(rows[i]) or _is_damaged_data(rows[i])), None)
    if first is None:
        raise NoTableError(f"{label} has no rows of data")

    width = max(filled, default=0) + 1
    written = _aligned(rows[chosen], rows[first], width) if chosen >= 0 else [""] * width
    below = rows[chosen + 1 : first] if chosen >= 0 else []
    names, notes = _distinct_names(
        written, [*below[:1], *rows[max(chosen - 1, 0) : max(chosen, 0)]]
    )
    if chosen < 0 and line is None:
        notes.append(f"{label} has no header, so its columns are numbered; see --header-line")
    stacked = zip_longest(*below, fillvalue="")
    units = {name: " ".join(cells) for name, cells in zip(names, stacked, strict=False)}
    return Header(names, units, sample[first][0], tuple(notes))


def _data_pattern(body: list[list[str]]) -> tuple[Callable[[list[str]], bool], set[int]]:
    """A test for rows of data, and the columns that they fill, both learnt from the last rows."""
    stamps = Counter(j for row in body for j, cell in enumerate(row) if is_stamp(cell))
    numbers = Counter(j for row in body for j, cell in enumerate(row) if is_number(cell))
    by_stamp = bool(stamps) and 2 * max(stamps.values()) >= max(numbers.values(), default=0)
    counts, fits = (stamps, is_stamp) if by_stamp else (numbers, is_number)
    anchor = min(counts, key=lambda j: (-counts[j], j), default=0)

    def is_data(row: list[str]) -> bool:
        if len(row) <= anchor or not fits(row[anchor]) or row[0].startswith("# "):
            return False
        others = row[:anchor] + row[anchor + 1 :]
        if not by_stamp:
            return (
                sum(is_number(cell) or is_missing_word(cell) for cell in others) >= len(others) / 2
            )
        # "Start,2024-01-01" above the table is no reading.
        return anchor == 0 or any(map(is_number, others)) or not mentions_time(row[0])

    used = Counter(j for row in body if is_data(row) for j, cell in enumerate(row) if cell)
    return is_data, {j for j in used if used[j] > used[anchor] / 4}


def _first_run(rows: list[list[str]], is_data: Callable[[list[str]], bool]) -> int:
    """The first row of data that more of them follow; a date in a title stands alone."""
    found: list[int] = []
    for i, row in enumerate(rows):
        if is_data(row):
            found.append(i)
            if found[-3:] == [i - 2, i - 1, i]:
                return i - 2
    return found[-1] if found else len(rows)


def _covers(row: list[str], filled: set[int]) -> bool:
    named = sum(bool(cell) for cell in row)
    return named >= 0.6 * len(filled) or (named == len(filled) - 1 and not row[0])


def _fitness(row: list[str]) -> tuple[bool, bool, bool, int]:
    cells = [cell for cell in row if cell]
    return (
        2 * sum(map(is_unit, cells)) < len(cells),
        not any(is_stamp(cell) and not cell.isdigit() for cell in cells),
        any(map(mentions_time, cells)),
        len(set(cells)),
    )


def _is_damaged_data(row: list[str]) -> bool:
    """Its stamp is spoilt. It has to be reported, not taken for a row of units."""
    return any(map(is_number, row)) and any(re.match(r"\d+[-/.]\w+[-/.]\w", cell) for cell in row)


def _aligned(written: list[str], data: list[str], width: int) -> list[str]:
    names = [re.sub(r"^#+\s*(?=\S)", "", written[0]), *written[1:]]
    if names[0] == "#" and len(names) > len(data):
        del names[0]
    if len(names) == width - 1 and len(data) > 1:
        if is_stamp(data[0]) and re.fullmatch(r"\d\d?:[\d:.]+", data[1]):
            names.insert(1, "time of day")
        elif not is_stamp(data[0]) or not mentions_time(names[0]):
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
        elif not names[0] and mentions_time(extra[0]):
            names[0] = extra[0]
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
