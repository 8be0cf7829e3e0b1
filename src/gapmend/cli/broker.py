"""`gapmend broker`."""

import time
from contextlib import suppress
from pathlib import Path

import click

from gapmend.broker.local import LocalBroker
from gapmend.broker.processes import interrupt_on_signals
from gapmend.broker.runtime import KAFKA_VERSION
from gapmend.cli import options
from gapmend.models.settings import load_settings


@click.command("broker")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9092, show_default=True, help="0 takes any."
)
@click.option(
    "--data-dir", metavar="FOLDER", help="Data goes in its `kafka`.  [default: gapmend-data]"
)
@options.config
def command(port: int, data_dir: str | None, config: Path | None) -> None:
    """Run a single-node Apache Kafka on loopback, without Docker. Its data survives restarts."""
    settings = load_settings(config, data_dir=data_dir)
    interrupt_on_signals()
    broker = LocalBroker(Path(settings.data_dir, "kafka"), port)
    with suppress(KeyboardInterrupt), broker:
        click.echo(
            f"Apache Kafka {KAFKA_VERSION} is ready at {broker.address}, "
            f"with its data in {broker.data_dir}. Ctrl-C stops it."
        )
        while broker.running:
            time.sleep(0.5)
        raise broker.failure()
