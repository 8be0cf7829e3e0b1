"""`gapmend reset`."""

from pathlib import Path

import click

from gapmend.cli import options
from gapmend.models.settings import load_settings


@click.command("reset")
@click.argument("network")
@options.broker
@options.config
def command(network: str, broker: str | None, config: Path | None) -> None:
    """Forget NETWORK's window and all that was learned from it.

    It starts afresh with its next reading. Workers may be running or stopped. What was published
    stays on the output topics.
    """
    from gapmend.agents.reset import reset_network

    reset_network(load_settings(config, broker=broker), network)
    click.echo(f"Network {network!r} starts afresh with its next reading.")
