"""Numbers as people write them, and the words that they write for none."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from gapmend.files.options import ReadOptions
from gapmend.files.sheet import Sheet, shown, spread
from gapmend.models.arrays import Floats, Ints
from gapmend.models.errors import GapmendError

_MISSING = (
    r"[-–—.,/\\*?_ ]*|[-+]?(nan|inf|infinity)|n[./]?[acdv]\.?|nat|<na>|\(?null\)?|none|nil"  # noqa: RUF001
    r"|\\n|m{1,2}|mq|miss(ing)?|no ?data|unavailable|unknown"
    r"|err(or)?|k\.? ?a\.?|s/d|#[a-z/0-9]+[!?]?"
)
_UNIT = r"\s*(?:[°º℃%µμ][^\d]*|\s[^\W\d_][^\d]*)[23]?$"
_NUMBER = re.compile(r"[-+−(]?(\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?[-)]?")  # noqa: RUF001
_OTHER_MARK = {".": ",", ",": "."}
_NO_ROWS = np.empty(0, np.int64)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing_word(cell: str, more: Sequence[str] = ()) -> bool:
    return cell in more or re.fullmatch(_MISSING, cell.lower()) is not None


def proven_mark(cell: str) -> str | None:
    """The decimal mark, if this one number leaves no doubt about it.

    >>> [proven_mark(cell) for cell in ("1,5", "1.234,5", "0.125", "1.234", "12")]
    [',', ',', '.', None, None]
    """
    marks = re.findall("[.,]", cell)
    if not marks or _GROUPED.fullmatch(cell) or not is_number(cell):
        return None
    if re.fullmatch(r"-?\d{1,3}((\.\d{3}){2,}|(,\d{3}){2,})", cell):
        return _OTHER_MARK[marks[0]]
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else None


def decimal_marks(
    sheet: Sheet, columns: Iterable[str], options: ReadOptions, warnings: list[str]
) -> dict[str, str]:
    """Each text column's decimal mark: by its own numbers, or else by those of the others."""
    texts = [sheet.frame[name] for name in columns if sheet.frame[name].dtype == pl.String]
    if options.decimal:
        return {text.name: options.decimal for text in texts}
    samples = {text.name: _marked_numbers(text) for text in texts}
    votes = {name: [m for m in map(proven_mark, cells) if m] for name, cells in samples.items()}
    pooled = [mark for marks in votes.values() for mark in marks]
    if any(dtype.is_float() for dtype in sheet.frame.dtypes):
        pooled = ["."]
    if pooled:
        return {name: max(".,", key=(votes[name] or pooled).count) for name in samples}
    doubtful = {name: list(filter(_GROUPED.fullmatch, cells)) for name, cells in samples.items()}
    marks = {
        name: _unproven_mark(sheet, name, cells[0]) for name, cells in doubtful.items() if cells
    }
    if marks and sheet.separator != ",":
        name, mark = next(iter(marks.items()))
        warnings.append(
            f"{sheet.label}: {doubtful[name][0]} was read as a number with three decimals; if it "
            f"means thousands, pass --decimal {_OTHER_MARK[mark]}"
        )
    return dict.fromkeys(samples, ".") | marks


def _marked_numbers(text: pl.Series) -> list[str]:
    marked = spread(text, 50).str.strip_chars()
    if not any(map(proven_mark, marked)):
        marked = text.filter(text.str.contains("[.,]")).unique(maintain_order=True)
        marked = spread(marked).str.strip_chars()
    cells = marked.str.replace(_UNIT, "").to_list()
    return [cell for cell in cells if is_number(cell) and not cell.isdigit()]


def _unproven_mark(sheet: Sheet, name: str, example: str) -> str:
    """Every number with a mark has three digits after it, as in 1.013 or 1,013."""
    mark, text = example[-4], sheet.frame[name].str.strip_chars()
    # Three decimals throughout are a logger's habit, but 998 beside 1.013 may be a thousand.
    throughout = not text.str.contains(r"^-?[1-9]\d?\d?$").any()
    if sheet.separator == ",":
        is_decimal = mark == "."
    else:
        is_decimal = throughout and (mark == "." or sheet.separator == ";")
    if is_decimal:
        return mark
    row = int(text.str.starts_with(example).arg_true()[0])
    raise GapmendError(
        f"{sheet.place(row)}: {shown(example)} in column {shown(name)} could be "
        f"{example.replace(',', '.')} or {example.replace(mark, '')}; "
        "name the decimal mark with --decimal . or --decimal ,"
    )


@dataclass(frozen=True)
class Numbers:
    values: Floats  # NaN where there is none
    bad_rows: Ints  # of cells that are neither a number nor missing
    is_text: bool


def read_numbers(column: pl.Series, decimal: str, missing: Sequence[str]) -> Numbers:
    """`missing` holds the user's own words for no value."""
    if column.dtype != pl.String:
        if column.dtype.is_numeric() or column.dtype == pl.Null:
            return Numbers(column.cast(pl.Float64).to_numpy(), _NO_ROWS, False)
        return Numbers(np.empty(0), _NO_ROWS, True)
    if decimal == ",":
        values = column.str.replace_many([".", ","], ["?", "."]).cast(pl.Float64, strict=False)
    else:
        values = column.cast(pl.Float64, strict=False)
    rows = (values.is_null() & column.is_not_null()).arg_true()
    if not len(rows):
        return Numbers(values.to_numpy(), _NO_ROWS, False)

    cells = column.gather(rows)
    spellings = cells.unique()
    tidy = spellings.str.normalize("NFKC").str.strip_chars()
    is_missing = tidy.str.to_lowercase().str.contains(f"^({_MISSING})$") | tidy.is_in(missing)
    numbers = _spelled_out(tidy, decimal)
    if values.null_count() == len(values):
        # A unit after every number, but not a mark such as "12 e" after some of them.
        units = tidy.filter(~is_missing).str.extract(_UNIT, 0).str.strip_chars()
        if units.n_unique() == 1:
            numbers = _spelled_out(tidy.str.replace(_UNIT, ""), decimal)
    values = values.scatter(rows, cells.replace_strict(spellings, numbers))
    words = spellings.filter(numbers.is_null() & ~is_missing)
    bad_rows = rows.filter(cells.is_in(words.implode()))
    is_text = len(bad_rows) > values.count() and len(words) >= values.drop_nulls().n_unique()
    return Numbers(values.to_numpy(), bad_rows.cast(pl.Int64).to_numpy(), is_text)


def _spelled_out(text: pl.Series, decimal: str) -> pl.Series:
    """Numbers with thousands marks, or with a typographer's or an accountant's minus."""
    groups = "['’ ,]" if decimal == "." else "['’ .]"  # noqa: RUF001
    signed = (
        text.str.replace_all("[−–]", "-")  # noqa: RUF001
        .str.replace(r"^\((.*)\)$", "-$1")
        .str.replace(r"^([^-]*)-$", "-$1")
    )
    whole = rf"\d*|[1-9]\d{{0,2}}({groups}\d{{3}})+"
    valid = signed.str.contains(rf"^[-+]?({whole})([{decimal}]\d*)?([eE][-+]?\d+)?$")
    digits = signed.str.replace_all(groups, "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~valid, None)
