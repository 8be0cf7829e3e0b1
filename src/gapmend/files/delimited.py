"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from gapmend.files.columns import is_kept_verbatim
from gapmend.files.dates import is_stamp
from gapmend.files.header import Header, Row, find_header, sheet_from_rows
from gapmend.files.numbers import is_missing_word, is_number, proven_mark
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import Sheet
from gapmend.models.errors import GapmendError

# In order of preference: bytes that are valid UTF-8 are hardly ever meant as anything else.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|, "
_SAMPLE_BYTES = 1 << 20
_SAMPLE_ROWS = 200
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,7})?(\.\d+)?([eE][-+]?\d+)?")


def read_delimited(label: str, name: str, data: bytes, options: ReadOptions) -> Sheet:
    text, encoding = _decode(label, data, options.encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    head = text if len(text) < _SAMPLE_BYTES else text[: text.rfind("\n", 0, _SAMPLE_BYTES)]
    if head[:1000].count("\0") > len(head[:1000]) / 4:
        raise GapmendError(f"{label} is not plain text; if it is UTF-16, pass --encoding utf-16-le")
    lines = _sample_lines(head, options.header_line or 0)
    separator = _chosen_separator(options.separator) or _likeliest_separator(lines)
    sample = list(_rows(label, "\n".join(lines), separator, strict=False))
    header = find_header(label, sample, options.header_line)

    notes = []
    if _is_cut_off(text, separator):
        fault = f"{label}, line {text.count(chr(10)) + 1} seems cut off"
        if not options.drop_invalid:
            raise GapmendError(f"{fault}; mend it, or pass --drop-invalid to go on without it")
        text = text[: text.rfind("\n")]
        notes.append(f"{fault}; left out")
    body = [cells for line, cells in sample if line >= header.first_line]
    sheet = None
    if separator != " " and not any(f'{separator} "' in line for line in lines):
        unchanged = text.isascii() and len(text) == len(data) and b"\r" not in data
        sheet = _read_columns(
            label, name, data if unchanged else text.encode(), separator, header, body, options
        )
    if sheet is None:
        rows = _rows(label, text, separator, header.first_line)
        if separator == " ":
            rows = _complete(label, rows, len(header.names))
        sheet = sheet_from_rows(label, name, header, rows)
    if encoding == "cp1252" and not options.encoding:
        notes.append(f"{label} was read as Windows-1252; if its names look wrong, pass --encoding")
    return replace(sheet, separator=separator, notes=(*sheet.notes, *notes))


def _decode(label: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    try:
        if encoding:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        found = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
        match = min(found, key=lambda match: _ENCODINGS.index(match.encoding))
    except LookupError:
        raise GapmendError(f"--encoding {encoding} is not known; try cp1250 or utf-16") from None
    except ValueError:
        raise GapmendError(
            f"{label} is not text in {encoding or 'a usual encoding'}; name the right --encoding"
        ) from None
    return str(match).removeprefix("\ufeff"), match.encoding


def _sample_lines(head: str, header_line: int) -> list[str]:
    """The first lines, however many of them are comments."""
    lines = head.split("\n")
    rows = characters = 0
    for count, line in enumerate(lines[header_line:], header_line):
        if line.strip() and line[0] != "#":
            rows, characters = rows + 1, characters + len(line)
            if rows > _SAMPLE_ROWS or (rows > _SAMPLE_ROWS / 3 and characters > 40_000):
                return lines[:count]
    return lines


def _chosen_separator(written: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(written or "", written)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise GapmendError('--separator takes one character, "tab" or "space"')
    return separator


def _likeliest_separator(lines: list[str]) -> str:
    """The one that cuts out the most stamps and numbers."""
    last = "\n".join([line for line in lines if line.strip()][-12:])

    def readable(separator: str) -> tuple[float, int]:
        rows = [cells for _, cells in _rows("", last, separator, strict=False) if len(cells) > 1]
        cells = sum(is_stamp(cell) or is_number(cell) for row in rows for cell in row)
        # Spaces also stand inside dates, numbers and free text.
        return (cells / 2, 0) if separator == " " else (cells, len(rows))

    present = [separator for separator in _SEPARATORS if separator in last]
    return max(present, key=readable, default=",")


def _is_cut_off(text: str, separator: str) -> bool:
    """Whether the last line has no end and lacks cells, so that its last cell may lack digits."""
    *before, last = text[-100_000:].rsplit("\n", 5)[-5:]
    if len(before) < 2 or separator == " ":
        return False
    if not last or not (last[0].isdigit() or any(map(is_stamp, last.split(separator)))):
        return False
    cells = [len(row) for _, row in _rows("", "\n".join([*before, last]), separator, strict=False)]
    return len(cells) > 2 and cells[-1] < min(cells[:-1])


def _rows(
    label: str, text: str, separator: str, first_line: int = 1, strict: bool = True
) -> Iterator[Row]:
    """The rows that are not blank. With `strict`, a quote that never closes is an error."""
    lines: Iterator[str] = islice(io.StringIO(text), first_line - 1, None)
    # A quote in a comment opens nothing.
    lines = (line.replace('"', "") if line[0] == "#" else line for line in lines)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            if strict and following > line + 1 and _swallows_rows(cells, separator):
                raise csv.Error
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = following
    except csv.Error:
        if strict:
            raise GapmendError(f'{label}, line {line}: a quote (") is never closed') from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    inner = [part.split(separator) for cell in cells for part in cell.split("\n")[1:]]
    return any(len(row) > 1 and any(map(is_stamp, row)) for row in inner)


def _complete(label: str, rows: Iterator[Row], width: int) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) < width and any(map(is_number, cells)) and cells[0][0] != "#":
            raise GapmendError(
                f"{label}, line {line} has {len(cells)} cells between spaces, not {width}, so it "
                "is unclear which is missing; write NA there, or name another --separator"
            )
        yield line, cells


def _read_columns(
    label: str,
    name: str,
    data: bytes,
    separator: str,
    header: Header,
    sample: list[list[str]],
    options: ReadOptions,
) -> Sheet | None:
    """Let Polars read the data if each line is one row, with its numbers if they are plain."""
    text_schema: dict[str, pl.DataType] = dict.fromkeys(header.names, pl.String())
    floats, words = _plain_numbers(header.names, sample, separator, options)
    attempts = [(text_schema | dict.fromkeys(floats, pl.Float64()), words)] if floats else []
    above = header.first_line - 1
    for schema, null_values in [*attempts, (text_schema, [])]:
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                skip_lines=above,
                separator=separator,
                schema=schema,
                null_values=null_values,
            )
        except pl.exceptions.PolarsError:
            continue
        if b'"' in data and above + len(frame) != data.count(b"\n") + (not data.endswith(b"\n")):
            return None
        lines = np.arange(header.first_line, header.first_line + len(frame))
        return Sheet(label, name, frame, lines, units=header.units, notes=header.notes)
    return None


def _plain_numbers(
    names: list[str], sample: list[list[str]], separator: str, options: ReadOptions
) -> tuple[list[str], list[str]]:
    """The columns that lose nothing as floats, and the words for no value that they hold."""
    sample = [row for row in sample[:50] if len(row) == len(names)]
    columns = dict(zip(names, map(set, zip(*sample, strict=True)), strict=False))
    floats, words, text = [], set(), set()
    for name, cells in columns.items():
        others = {cell for cell in cells if not _PLAIN_NUMBER.fullmatch(cell) or cell == "-"}
        plain = all(is_missing_word(cell, options.missing) for cell in others)
        numbers = cells - others - {""}
        if plain and (numbers or not others) and not is_kept_verbatim(name, options):
            floats.append(name)
            words |= others
        else:
            text |= cells
    point = separator == "," or any(
        proven_mark(cell) == "." for name in floats for cell in columns[name]
    )
    # A null word applies to all columns, and a station may be called NA.
    if options.decimal == "," or not point or words & text:
        return [], []
    return floats, sorted(words)
