"""Options that several commands share."""

from pathlib import Path

import click

config = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Settings file.  [default: gapmend.toml]",
)
broker = click.option(
    "--broker", metavar="HOST:PORT", help="Kafka's address.  [default: 127.0.0.1:9092]"
)
speed = click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    help="Replay at X times real time.  [default: at once]",
)
