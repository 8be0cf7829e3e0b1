"""`gapmend backtest`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from gapmend.cli import options
from gapmend.cli.file_options import Files, file_options
from gapmend.models.errors import GapmendError
from gapmend.models.network_settings import Kind, MethodName

if TYPE_CHECKING:
    from gapmend.engine.backtest import Score


@click.command("backtest")
@file_options
@click.option(
    "--method",
    "methods",
    type=click.Choice(get_args(MethodName)),
    multiple=True,
    help="Test only this method. Repeatable.  [default: all]",
)
@click.option("--kind", type=click.Choice(get_args(Kind)), help="What the values are.")
@click.option("--live", is_flag=True, help="Estimate from the past alone, as the stream does.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Hide other blocks.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
)
@options.config
def command(
    files: Files,
    methods: tuple[MethodName, ...],
    kind: Kind | None,
    live: bool,
    seed: int,
    style: str,
    config: Path | None,
) -> None:
    """Hide known blocks, fill them, and report each method's error by gap length and by series.

    Errors and widths are in the data's units. Coverage is the share of the hidden readings that
    lay inside their 90% interval.
    """
    import orjson
    import polars as pl

    from gapmend.cli.progress import compilation_notice, progress_bar
    from gapmend.engine.backtest import backtest
    from gapmend.files.writer import drafts, write_table
    from gapmend.models.settings import load_settings

    settings = load_settings(config, kind=kind)
    methods = tuple(dict.fromkeys(methods or get_args(MethodName)))
    networks = files.read(settings).networks
    results = {}
    for name, table in networks.items():
        try:
            with compilation_notice(), progress_bar("Testing") as progress:
                results[name] = backtest(
                    table, settings.network(name), methods, live, seed, progress
                )
        except GapmendError as error:
            if len(networks) == 1:
                raise
            click.echo(f"Warning: {name}: {error}", err=True)
    if not results:
        raise GapmendError("no network could be tested")

    records = [{"network": name, **asdict(score)} for name in results for score in results[name]]
    if style == "json":
        click.echo(b"\n".join(map(orjson.dumps, records)))
    elif style == "csv":
        with drafts({"--format": Path("-")}) as paths:
            write_table([pl.DataFrame(records, infer_schema_length=None)], paths["--format"])
    else:
        for name, scores in results.items():
            click.echo(_tables(f"Network {name}: " * (len(networks) > 1), scores))


def _tables(prefix: str, scores: list["Score"]) -> str:
    by_length: list[list[str]] = [
        ["method", "gap (ticks)", "hidden", "withheld", "MAE", "RMSE", "coverage", "width"]
    ]
    by_series: dict[str, list[str]] = {}
    for score in scores:
        errors = [_number(score.mae), _number(score.rmse)]
        coverage = "-" if score.coverage is None else f"{score.coverage:.0%}"
        if score.series is None:
            counts = [f"{score.hidden:,}", f"{score.withheld:,}"]
            row = [score.method, score.gap_ticks or "all", *counts, *errors, coverage]
            by_length.append([*row, _number(score.width)])
        else:
            row = by_series.setdefault(score.series, [score.series, f"{score.hidden:,}"])
            row.append(f"{errors[1]} {coverage:>4}")
    header = ["series", "hidden", *dict.fromkeys(score.method for score in scores)]
    return (
        f"{prefix}Error by gap length\n{_aligned(by_length)}\n\n"
        f"{prefix}RMSE and coverage by series\n{_aligned([header, *by_series.values()])}\n"
    )


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:#.3g}"


def _aligned(rows: list[list[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows
    )
