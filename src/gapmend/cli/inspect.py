"""`gapmend inspect`: a picture of why a ranking is what it is."""

from pathlib import Path
from typing import Any

import click

from gapmend.cli.file_options import Files, file_options
from gapmend.cli.progress import compilation_notice
from gapmend.cli.ranking_options import ranking_options
from gapmend.models.errors import GapmendError
from gapmend.models.settings import load_settings
from gapmend.pictures import ENDINGS


@click.command("inspect")
@click.option("--base", metavar="SERIES", required=True, help="The series that is ranked for.")
@click.option("--reference", metavar="SERIES", help="[default: the best by PCC]")
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False, path_type=Path),
    required=True,
    help="The picture: .png, .svg or .pdf.",
)
@ranking_options
@file_options
def command(
    files: Files,
    base: str,
    reference: str | None,
    output: Path,
    start: str | None,
    end: str | None,
    config: Path | None,
    **chosen: Any,
) -> None:
    """Draw why a ranking is what it is.

    Shows one pair's scatter with its regression line and buckets, its CMS against the bucket
    width, and the best references' measures and ranks against the length of the window.
    """
    from gapmend.api.periods import Period, networks_with
    from gapmend.files import writer
    from gapmend.pictures.inspection import draw_inspection

    settings = load_settings(config, **chosen)
    if output.suffix.lower() not in ENDINGS:
        raise GapmendError(f"--output {output}: pictures are written as {', '.join(ENDINGS)}")
    if reference == base:
        raise GapmendError("--reference must be another series than --base")
    with writer.drafts({"--output": output}) as drafts, compilation_notice():
        dataset = files.read(settings)
        networks = networks_with(networks_with(dataset.networks, base), reference)
        if len(networks) > 1:
            raise GapmendError(f"{base!r} has {', '.join(networks)}; choose one with --value")
        [(name, table)] = networks.items()
        period = Period.of(name, table, settings.network(name), dataset, start, end)
        draw_inspection(period, base, reference, drafts["--output"])
