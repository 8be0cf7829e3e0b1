"""From a path to its sheets. The first bytes tell the format, since a name may lie or be `-`."""

import gzip
import io
import sys
import zlib
from dataclasses import replace
from datetime import date, time, timedelta
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from gapmend.files.delimited import read_delimited
from gapmend.files.header import find_header, sheet_from_rows
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import NoTableError, Sheet, matching, typed_sheet, unknown_name
from gapmend.models.errors import GapmendError

MAX_UNPACKED_BYTES = 4 << 30
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def read_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    piped = str(path) == "-"
    label = "standard input" if piped else str(path)
    name = "stdin" if piped else Path(path.name.removesuffix(".gz")).stem
    try:
        data = sys.stdin.buffer.read() if piped else path.read_bytes()
    except OSError as error:
        raise GapmendError(f"cannot read {label}: {error.strerror}") from None
    if data.startswith(b"\x1f\x8b"):
        data = _unpack(label, data)
    if data.startswith(b"PAR1"):
        return [_read_parquet(label, name, data)]
    if data.startswith(_WORKBOOK_MARKS):
        return _read_workbook(label, name, data, options)
    start = b"".join(data[:1000].removeprefix(_BYTE_ORDER_MARK).split())
    if start.startswith((b'{"', b"[{")):
        return [_read_json(label, name, data.removeprefix(_BYTE_ORDER_MARK), start[:1] == b"[")]
    return [read_delimited(label, name, data, options)]


def _unpack(label: str, data: bytes) -> bytes:
    parts: list[bytes] = []
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            while part := stream.read(1 << 24):
                parts.append(part)
                if len(parts) << 24 > MAX_UNPACKED_BYTES:
                    raise GapmendError(f"{label} unpacks to more than 4 GiB; split it")
    except (OSError, EOFError, zlib.error) as error:
        raise GapmendError(f"{label} is a damaged gzip file: {error}") from None
    return b"".join(parts)


def _read_parquet(label: str, name: str, data: bytes) -> Sheet:
    try:
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise GapmendError(f"{label} is a damaged Parquet file: {_first_line(error)}") from None
    # pandas stores an index that has no name under this one.
    index = frame.schema.get("__index_level_0__")
    if index is not None and index.is_integer():
        frame = frame.drop("__index_level_0__")
    return typed_sheet(label, name, frame)


def _read_json(label: str, name: str, data: bytes, is_array: bool) -> Sheet:
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = [(n, line) for n, line in enumerate(data.split(b"\n"), 1) if line.strip()]
    try:
        read = pl.read_json if is_array else pl.read_ndjson
        frame = read(io.BytesIO(data), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        for number, line in [(1, data)] if is_array else lines:
            try:
                orjson.loads(line)
            except orjson.JSONDecodeError as fault:
                place = f"{label}, line {number + fault.lineno - 1}"
                raise GapmendError(f"{place} is not a JSON record: {fault.msg}") from None
        raise GapmendError(f"{label} holds no table of records: {_first_line(error)}") from None
    while nested := [key for key, dtype in frame.schema.items() if dtype == pl.Struct]:
        for key in nested:
            frame = frame.with_columns(pl.col(key).name.prefix_fields(f"{key}.")).unnest(key)
    sheet = replace(typed_sheet(label, name, frame), typed=False, line_word="record")
    if is_array or len(lines) != len(frame):
        return sheet
    return replace(sheet, lines=np.array([number for number, _ in lines]), line_word="line")


def _read_workbook(label: str, name: str, data: bytes, options: ReadOptions) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = matching([options.sheet], book.sheet_names) if options.sheet else book.sheet_names
        if not titles:
            raise unknown_name(label, "--sheet", options.sheet or "", book.sheet_names)
        opened = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
        tables = {title: sheet.to_python(skip_empty_area=False) for title, sheet in opened.items()}
    except CalamineError as error:
        raise GapmendError(
            f"{label} is not a workbook that can be read ({_first_line(error)}); "
            "if it is an archive, unpack it"
        ) from None
    tables = {title: table for title, table in tables.items() if table}
    sheets, skipped = [], []
    for title, table in tables.items():
        place, station = (f"{label}, sheet {title!r}", title) if len(tables) > 1 else (label, name)
        texts = ((n, [_cell_text(cell) for cell in row]) for n, row in enumerate(table, 1))
        rows = [row for row in texts if any(row[1])]
        try:
            header = find_header(
                place, rows[: 200 + (options.header_line or 0)], options.header_line
            )
            sheet = sheet_from_rows(place, station, header, rows)
            sheets.append(replace(sheet, line_word="row", optional=len(tables) > 1))
        except NoTableError as error:
            skipped.append(error)
    if not sheets:
        raise skipped[0] if skipped else NoTableError(f"{label} is empty")
    notes = (*sheets[0].notes, *(f"left out: {error}" for error in skipped))
    return [replace(sheets[0], notes=notes), *sheets[1:]]


def _cell_text(cell: object) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]
