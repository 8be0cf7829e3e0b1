"""`gapmend demo`."""

from pathlib import Path

import click

from gapmend.broker.processes import interrupt_on_signals
from gapmend.cli import options
from gapmend.cli.file_options import Files, file_options
from gapmend.models.settings import load_settings


@click.command("demo")
@click.option("--exit", "then_exit", is_flag=True, help="End after the replay, with a summary.")
@click.option("--web-port", type=int, metavar="PORT", help="Of the dashboard.  [default: 6066]")
@options.speed
@options.config
@file_options
def command(
    files: Files, then_exit: bool, web_port: int | None, speed: float | None, config: Path | None
) -> None:
    """Start a temporary Kafka and a worker, replay the files, and show what comes out.

    Without files, it replays a simulated alpine network. Nothing is left behind.
    """
    from gapmend.demo import show

    settings = load_settings(config, web_port=web_port)
    if files.paths:
        programme = show.Programme(files.read(settings, readings=True).readings, speed)
    else:
        programme = show.simulated_programme(speed, click.echo)
    interrupt_on_signals()
    try:
        show.run(settings, programme, then_exit, click.echo)
    except KeyboardInterrupt:
        if then_exit:
            raise
        click.echo("\nStopped.")
