"""The options that `rank` and `inspect` share."""

from collections.abc import Callable
from typing import Any, get_args

import click

from gapmend.cli import options
from gapmend.models.network_settings import Kind

Command = Callable[..., Any]

_OPTIONS = [
    click.option("--from", "start", metavar="TIME", help="First time to use, such as 2025-02-01."),
    click.option("--to", "end", metavar="TIME", help="Last time to use; a date includes its day."),
    click.option("--window", metavar="DURATION", help="Such as 90d or 144.  [default: all rows]"),
    click.option("--bucket-width", type=float, help="For CMS.  [default: one for each reference]"),
    click.option("--min-overlap", type=int, help="Fewest shared ticks.  [default: by the window]"),
    click.option("--kind", type=click.Choice(get_args(Kind)), help="[default: continuous]"),
    click.option("--step", metavar="DURATION", help="Such as 10min.  [default: inferred]"),
    options.config,
]


def ranking_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
