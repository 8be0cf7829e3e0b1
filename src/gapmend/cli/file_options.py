"""FILE... and the options for reading it, which every command on files shares."""

import atexit
import functools
import gc
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gapmend.files.options import ReadOptions
from gapmend.models.errors import GapmendError

if TYPE_CHECKING:
    from gapmend.files.dataset import Dataset
    from gapmend.models.settings import Settings

Command = Callable[..., Any]


def _option(flags: str, field: str, metavar: str | None, text: str, **more: Any) -> Command:
    return click.option(flags, f"read_{field}", metavar=metavar, help=text, **more)


def _columns(flag: str, field: str, text: str) -> Command:
    return _option(flag, field, "COLUMN", text, multiple=True)


_OPTIONS = [
    _columns("--time", "time", "The time column. Repeat for a date and a time of day."),
    _columns("--series", "series", "The column that names the station, in a long table."),
    _columns("--value", "values", "Read only this column or quantity. Repeatable; * matches."),
    _option("--quantity", "quantity", "COLUMN", "The column that says what was measured."),
    _columns("--ignore", "ignore", "A column that is no measurement. Repeatable; * matches."),
    _option("--time-format", "time_format", "FORMAT", 'Such as "%d.%m.%Y %H:%M".'),
    _option("--timezone", "timezone", "ZONE", "Of stamps that state none: Europe/Zurich, +01:00."),
    _option("--day-first/--month-first", "day_first", None, "How to read 01/02/24.", default=None),
    _option("--missing", "missing", "WORD", "One more word or code for no value.", multiple=True),
    _option("--separator", "separator", "CHAR", 'Between cells; also "tab" or "space".'),
    _option("--decimal", "decimal", "CHAR", "The decimal mark.", type=click.Choice([".", ","])),
    _option("--encoding", "encoding", "NAME", "Such as cp1250."),
    _option("--header-line", "header_line", "N", "Line of the names; 0 for none.", type=int),
    _option("--sheet", "sheet", "NAME", "Read only this sheet of a workbook."),
    _option(
        "--file-per-station/--one-table",
        "file_per_station",
        None,
        "What several files with the same columns are.",
        default=None,
    ),
    _option(
        "--drop-invalid",
        "drop_invalid",
        None,
        "Report unreadable cells and stamps and go on without them.",
        is_flag=True,
    ),
]


@dataclass(frozen=True)
class Files:
    """What the user asked to have read. `-` is standard input."""

    paths: tuple[Path, ...]
    options: ReadOptions

    def read(self, settings: "Settings", readings: bool = False) -> "Dataset":
        """Read the files, and say on standard error what was understood."""
        from gapmend.files.reader import read_files

        if not self.paths:
            raise GapmendError("name at least one FILE, or - for standard input")
        dataset = read_files(self.paths, self.options, settings, readings)
        click.echo(dataset.summary, err=True)
        for warning in dataset.warnings:
            click.echo(f"Warning: {warning}", err=True)
        return dataset


@functools.cache
def _collect_less() -> None:
    """Numba and Polars load objects by the hundred thousand, and none of them is garbage.

    Searching them again and again, and once more at exit, is a fifth of a short command's time.
    """
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def file_options(command: Command) -> Command:
    """Add FILE... and the reading options. The command gets them as one argument, `files`."""

    @functools.wraps(command)
    def with_files(*args: Any, paths: tuple[Path, ...], **given: Any) -> Any:
        _collect_less()
        chosen = {field.name: given.pop(f"read_{field.name}") for field in fields(ReadOptions)}
        return command(*args, files=Files(paths, ReadOptions(**chosen)), **given)

    decorated: Command = with_files
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    path = click.Path(allow_dash=True, readable=False, path_type=Path)
    return click.argument("paths", metavar="FILE...", nargs=-1, type=path)(decorated)
