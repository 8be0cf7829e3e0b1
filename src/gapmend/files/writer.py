"""Writing results: whole or not at all, and never over an input by accident."""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, cast

import polars as pl
from polars.io.plugins import register_io_source

from gapmend.models.errors import GapmendError

_UNWRITABLE = (".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip", ".nc")
# What a spreadsheet would run as a formula, unless it is a number or a lone sign.
_FORMULA, _HARMLESS = r"^\s*[-=+@]|^[\t\r]", r"^\s*([-+]?[\d.,]+([eE][-+]?\d+)?|-+|\+)\s*$"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def check_targets(targets: Mapping[str, Path], inputs: Sequence[Path], overwrite: bool) -> None:
    """`targets` are by option."""
    seen: dict[Path, str] = {}
    for option, target in targets.items():
        if target.suffix.lower() in _UNWRITABLE:
            raise GapmendError(f"{option} {target}: tables are written as .csv or .parquet")
        if (other := seen.setdefault(target.resolve(), option)) != option:
            raise GapmendError(f"{other} and {option} both name {target}")
        if str(target) != "-" and not overwrite and any(_is_same(target, path) for path in inputs):
            raise GapmendError(
                f"{option} {target} is also an input; name another file, or pass --overwrite-input"
            )


def _is_same(target: Path, source: Path) -> bool:
    with suppress(OSError, ValueError):
        read = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return target.is_file() and os.path.samestat(target.stat(), read)
    return False


@contextmanager
def drafts(targets: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    """Paths to write to. They take their targets' places once all are written, or else vanish."""
    with ExitStack() as stack:
        staged = {}
        for option, target in targets.items():
            if target.is_dir():
                raise GapmendError(f"{option} {target} is a folder")
            with _writing(target):
                beside = None if _is_stream(target) else target.resolve().parent
                folder = tempfile.TemporaryDirectory(prefix=".gapmend-", dir=beside)
                staged[option] = Path(
                    stack.enter_context(folder), f"draft{''.join(target.suffixes[-2:])}"
                )
        with _writing(*targets.values()):
            yield staged
            for draft in staged.values():
                with draft.open("r+b") as written:
                    os.fsync(written.fileno())
        for option, target in sorted(targets.items(), key=lambda item: _is_stream(item[1])):
            with _writing(target):
                _publish(staged[option], target)


@contextmanager
def _writing(*targets: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        names = " and ".join(map(str, targets))
        raise GapmendError(f"cannot write {names}: {error.strerror or error}") from None


def _is_stream(target: Path) -> bool:
    return str(target) == "-" or (target.exists() and not target.is_file())


def _publish(draft: Path, target: Path) -> None:
    if _is_stream(target):
        with draft.open("rb") as written, ExitStack() as stack:
            out = (
                sys.stdout.buffer if str(target) == "-" else stack.enter_context(target.open("wb"))
            )
            shutil.copyfileobj(written, out)
            out.flush()
        return
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target.resolve())


def write_table(parts: Iterable[pl.DataFrame], path: Path) -> None:
    """Parquet, or else CSV, by the path's ending. There is at least one part."""
    if is_parquet(path):
        rest = iter(parts)
        first = next(rest)
        source = register_io_source(lambda *_: chain([first], rest), schema=first.schema)
        try:
            source.sink_parquet(path)
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(str(error).partition("\n")[0]) from error
        return
    endings = [suffix.lower() for suffix in path.suffixes]
    separator = "\t" if ".tsv" in endings else ","
    with gzip.open(path, "wb", 6) if ".gz" in endings else path.open("wb") as out:
        for i, part in enumerate(parts):
            text = _for_spreadsheets(part)
            text.write_csv(cast(IO[bytes], out), include_header=i == 0, separator=separator)


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    names = _guarded(pl.Series(frame.columns))
    return pl.DataFrame(
        [_flat(column).alias(name) for column, name in zip(frame, names, strict=True)]
    )


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List(pl.String):
        return _guarded(column.list.join("|").replace("", None))
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return _guarded(pl.Series(cells, dtype=pl.String))
    if column.dtype == pl.String or isinstance(column.dtype, pl.Enum):
        return _guarded(column.cast(pl.String))
    return column


def _guarded(text: pl.Series) -> pl.Series:
    rows = text.str.contains(_FORMULA).arg_true()
    rows = rows.filter(~text.gather(rows).str.contains(_HARMLESS))
    return text.clone().scatter(rows, "'" + text.gather(rows)) if len(rows) else text
