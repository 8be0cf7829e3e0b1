"""`gapmend worker`."""

import logging
import os
from pathlib import Path

import click

from gapmend.cli import options
from gapmend.models.errors import GapmendError
from gapmend.models.settings import load_settings


@click.command("worker")
@options.broker
@click.option("--data-dir", metavar="FOLDER", help="Local state.  [default: gapmend-data]")
@click.option("--web-port", type=int, metavar="PORT", help="Of the dashboard.  [default: 6066]")
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=0,
    metavar="SECONDS",
    help="How long to wait for a Kafka that is still starting.",
)
@options.config
def command(
    broker: str | None, data_dir: str | None, web_port: int | None, wait: float, config: Path | None
) -> None:
    """Run the stream processor, and create the topics that are missing.

    To scale out, start more, each with its own --data-dir and --web-port.
    """
    settings = load_settings(config, broker=broker, data_dir=data_dir, web_port=web_port)
    from gapmend.agents.worker import run

    status = 1
    try:
        run(settings, wait)
        status = 0
    except GapmendError as error:
        click.ClickException(str(error)).show()
    except KeyboardInterrupt:
        status = 130
    except BaseException:
        logging.getLogger(__name__).critical("Stopping on an unexpected error", exc_info=True)
    # A normal exit would wait for threads that are compiling, or waiting for Kafka.
    os._exit(status)
