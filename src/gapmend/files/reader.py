"""Station files in, networks out: the one way in which every command reads files."""

from collections.abc import Sequence
from pathlib import Path

from gapmend.files.dataset import Dataset, read_dataset
from gapmend.files.options import ReadOptions
from gapmend.files.sources import read_sheets
from gapmend.models.settings import Settings

__all__ = ["Dataset", "ReadOptions", "read_files"]


def read_files(
    paths: Sequence[Path | str], options: ReadOptions, settings: Settings, readings: bool = False
) -> Dataset:
    """With `readings`, the dataset also holds each reading with its own stamp."""
    distinct = dict.fromkeys(map(Path, paths))
    sheets = [sheet for path in distinct for sheet in read_sheets(path, options)]
    return read_dataset(sheets, options, settings, readings)
