"""Repeats both papers' experiments with gapmend's code, and prints the results as Markdown."""

from pathlib import Path

import click

from benchmarks import paper_recovery, paper_similarity
from gapmend.engine.table import Table
from gapmend.files.options import ReadOptions
from gapmend.files.reader import read_files
from gapmend.models.settings import Settings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def read(path: Path) -> Table:
    """The file's first quantity."""
    return next(iter(read_files([path], ReadOptions(), Settings()).networks.values()))


@click.command()
@click.argument("table", type=_FILE)
@click.option("--base", help="The series to rank for.  [default: MVE, or else the first]")
@click.option("--rivers", type=_FILE, help="Real series for paper 2's last comparison.")
@click.option("--images", type=click.Path(file_okay=False, path_type=Path), help="For figures.")
@click.option("--paper", type=click.Choice(["1", "2"]), help="[default: both]")
def main(
    table: Path, base: str | None, rivers: Path | None, images: Path | None, paper: str | None
) -> None:
    """Paper 1's experiments run on TABLE, which should hold temperatures in degrees Celsius."""
    if images:
        images.mkdir(parents=True, exist_ok=True)
    if paper != "2":
        paper_similarity.run(read(table), images, base)
    if paper != "1":
        paper_recovery.run(read(rivers) if rivers else None, images)


if __name__ == "__main__":
    main()
