"""`gapmend fill`: a table in, the same table without gaps out."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from gapmend.cli import options
from gapmend.cli.file_options import Files, file_options
from gapmend.cli.progress import compilation_notice, progress_bar
from gapmend.models.errors import GapmendError
from gapmend.models.network_settings import Kind, MethodName
from gapmend.models.settings import Settings, load_settings

if TYPE_CHECKING:
    from gapmend.engine.filling import Filled
    from gapmend.files.reader import Dataset

_TARGET = click.Path(allow_dash=True, readable=False, path_type=Path)
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


@click.command("fill")
@click.option("-o", "--output", type=_TARGET, required=True, help="The filled table; - prints it.")
@click.option("--report", type=_TARGET, help="One row per missing cell, with its 90% interval.")
@click.option("--plot", type=_TARGET, help="A picture of the filled gaps: .png, .svg or .pdf.")
@click.option("--flags", is_flag=True, help="Mark each value observed, estimated or withheld.")
@click.option("--live", is_flag=True, help="Estimate from the past alone, as the stream does.")
@click.option("--method", type=click.Choice(get_args(MethodName)), help="[default: auto]")
@click.option("--kind", type=click.Choice(get_args(Kind)), help="[default: continuous]")
@click.option("--step", metavar="DURATION", help="Such as 10min.  [default: inferred]")
@click.option("--max-gap", metavar="DURATION", help="Leave longer gaps empty.")
@click.option(
    "--retire-after", metavar="DURATION", help="Longest start or end to fill.  [default: 30d]"
)
@click.option(
    "--bounds", type=(float, float), metavar="LOW HIGH", help="What estimates stay within."
)
@click.option("--overwrite-input", is_flag=True, help="Allow an output to replace an input.")
@options.config
@file_options
def command(
    files: Files,
    output: Path,
    report: Path | None,
    plot: Path | None,
    flags: bool,
    live: bool,
    overwrite_input: bool,
    config: Path | None,
    **chosen: Any,
) -> None:
    """Fill the gaps in a table.

    FILE is CSV, Excel, Parquet or JSON Lines, wide, long or one per station; - is standard input.
    The output has the input's shape, and is CSV or Parquet by its ending.
    """
    from gapmend.files import restoring, writer

    settings = load_settings(config, **chosen)
    given = {"--output": output, "--report": report, "--plot": plot}
    targets = {option: path for option, path in given.items() if path}
    writer.check_targets(targets, files.paths, overwrite_input)
    if plot and plot.suffix.lower() not in _PICTURES:
        raise GapmendError(f"--plot {plot}: pictures are written as {', '.join(_PICTURES)}")

    with writer.drafts(targets) as drafts, compilation_notice():
        dataset = files.read(settings)
        filled = _fill_networks(dataset, settings, live)
        if plot:
            _draw(dataset, filled, drafts["--plot"])
        if report:
            parts = restoring.report_parts(dataset, filled, live, not writer.is_parquet(report))
            writer.write_table(parts, drafts["--report"])
        restored = restoring.restore(dataset, filled, flags)
        table = restoring.to_frame(dataset.shape, restored, not writer.is_parquet(output))
        writer.write_table(table.iter_slices(50_000), drafts["--output"])
    click.echo(_outcome(filled), err=True)


def _fill_networks(dataset: "Dataset", settings: Settings, live: bool) -> dict[str, "Filled"]:
    from gapmend.engine.filling import fill_table

    filled = {}
    for name, table in dataset.networks.items():
        prefix = f"{name}: " if len(dataset.networks) > 1 else ""
        with progress_bar(f"{prefix}Filling") as progress:
            filled[name] = fill_table(table, settings.network(name), live, progress)
        for warning in filled[name].warnings:
            click.echo(f"Warning: {prefix}{warning}", err=True)
    return filled


def _draw(dataset: "Dataset", filled: dict[str, "Filled"], path: Path) -> None:
    from gapmend.pictures.filled import draw_filled

    name = max(filled, key=lambda name: int((filled[name].estimates.withheld == 0).sum()))
    if len(filled) > 1:
        click.echo(f"The picture shows {name!r}; choose another with --value.", err=True)
    draw_filled(dataset.networks[name], filled[name], path)


def _outcome(filled: dict[str, "Filled"]) -> str:
    from gapmend.engine.recovery.method import Withheld

    counts: Counter[Withheld] = Counter()
    for cells in filled.values():
        counts.update({why: int((cells.estimates.withheld == why).sum()) for why in Withheld})
    if not counts.total():
        return "Nothing was missing."
    left = [f"{count:,} stay empty: {why.reason}" for why, count in counts.items() if why and count]
    return (
        "; ".join([f"Filled {counts[Withheld.NO]:,} of {counts.total():,} missing values", *left])
        + "."
    )
