"""`gapmend rank`: each series' most similar references."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from gapmend.cli.file_options import Files, file_options
from gapmend.cli.progress import compilation_notice
from gapmend.cli.ranking_options import ranking_options
from gapmend.models.records import Ranking
from gapmend.models.settings import load_settings
from gapmend.models.times import format_time

if TYPE_CHECKING:
    from gapmend.api.periods import Period
    from gapmend.engine.similarity.result import Similarities

Measured = list[tuple["Period", "Similarities"]]


@click.command("rank")
@click.option("--base", metavar="SERIES", help="Rank for this series alone.")
@click.option("--top", type=int, help="References in each ranking.  [default: 20]")
@click.option(
    "--format",
    "layout",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    help="json prints one `rankings` record per line.  [default: table]",
)
@ranking_options
@file_options
def command(
    files: Files,
    base: str | None,
    layout: str,
    start: str | None,
    end: str | None,
    config: Path | None,
    **chosen: Any,
) -> None:
    """Rank each series' most similar references.

    PCC finds linear relations, and is ordered by falling absolute value. CMS also finds curved
    ones, is in the base's units, and is ordered by rising value.
    """
    from gapmend.api.periods import Period, networks_with

    settings = load_settings(config, **chosen)
    dataset = files.read(settings)
    periods = [
        Period.of(name, table, settings.network(name), dataset, start, end)
        for name, table in networks_with(dataset.networks, base).items()
    ]
    with compilation_notice():
        measured = [(period, period.measure(base)) for period in periods]
        records = list(_records(measured, base))
    if unranked := [record.series for record in records if not record.pcc]:
        click.echo(
            f"Warning: {len(unranked):,} series, such as {unranked[0]!r}, have no reference: "
            "a pair must share enough ticks (see --min-overlap), and both must vary over them.",
            err=True,
        )
    if layout == "csv":
        _print_csv(measured)
    elif layout == "json":
        click.echo(msgspec.json.Encoder().encode_lines(records), nl=False)
    else:
        click.echo("\n\n".join(_as_text(record, len(periods) > 1) for record in records))


def _records(measured: Measured, base: str | None) -> Iterator[Ranking]:
    from gapmend.engine.similarity.ranking import rankings

    for period, found in measured:
        names, time = period.table.names, format_time(int(period.times_ms[-1]))
        for name, both in zip(names, rankings(found, names, period.settings.top), strict=True):
            if base in (None, name):
                yield Ranking(period.network, name, time, *both, 0)


def _print_csv(measured: Measured) -> None:
    from gapmend.api.ranking import as_frame, ranking_columns
    from gapmend.files import writer

    with writer.drafts({"--format": Path("-")}) as drafts:
        parts = (as_frame(ranking_columns(period, found)) for period, found in measured)
        writer.write_table(parts, drafts["--format"])


def _as_text(record: Ranking, with_network: bool) -> str:
    title = f"{_printable(record.network)}: " * with_network + _printable(record.series)
    if not record.pcc:
        return f"{title} has no reference"
    rows = [["", "by PCC", "PCC", "overlap", "by CMS", "CMS", "overlap", "width"]]
    for place, (pcc, cms) in enumerate(zip(record.pcc, record.cms, strict=True), 1):
        by_pcc = _printable(pcc.reference), f"{pcc.value:.4f}", f"{pcc.overlap:,}"
        by_cms = _printable(cms.reference), f"{cms.value:#.4g}", f"{cms.overlap:,}"
        rows.append([str(place), *by_pcc, *by_cms, f"{cms.bucket_width:g}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  {:>{}}  {:<{}}  {:>{}}  {:>{}}     {:<{}}  {:>{}}  {:>{}}  {:>{}}"
    lines = (
        layout.format(*(x for pair in zip(row, widths, strict=True) for x in pair)) for row in rows
    )
    return "\n".join([f"{title}, up to {record.time}", *lines])


def _printable(name: str) -> str:
    """A name must not steer the terminal."""
    return name if name.isprintable() else repr(name)
