"""`gapmend send`."""

from pathlib import Path

import click
from msgspec.structs import replace

from gapmend.cli import options
from gapmend.cli.file_options import Files, file_options
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_NAME_LENGTH
from gapmend.models.settings import load_settings


@click.command("send")
@options.broker
@click.option(
    "--network", metavar="NAME", help="The readings' network.  [default: one per quantity]"
)
@options.speed
@options.config
@file_options
def command(
    files: Files, broker: str | None, network: str | None, speed: float | None, config: Path | None
) -> None:
    """Publish files' readings to `measurements`, merged in time order and keyed by series."""
    from tqdm import tqdm

    from gapmend.agents.connection import check_broker
    from gapmend.agents.topics import Topics, ensure_measurements
    from gapmend.clients.sending import send_readings

    settings = load_settings(config, broker=broker)
    if network is not None:
        if not 0 < len(network) <= MAX_NAME_LENGTH:
            raise GapmendError(f"--network must have 1 to {MAX_NAME_LENGTH} characters")
        settings = replace(settings, defaults=settings.network(network))
    admin = check_broker(settings)
    networks = files.read(settings, readings=True).readings
    if network is not None:
        if len(networks) > 1:
            raise GapmendError(
                f"--network names one network, but there are {len(networks)} quantities; "
                "choose one with --value, or leave --network out"
            )
        networks = {network: next(iter(networks.values()))}
    for warning in ensure_measurements(settings, admin):
        click.echo(f"Warning: {warning}", err=True)

    total = sum(map(len, networks.values()))
    with tqdm(total=total, unit=" readings", unit_scale=True, disable=None, leave=False) as bar:
        for delivered in send_readings(settings, networks, speed):
            bar.update(delivered)
    topic = Topics(settings).measurements
    whose = (
        f"{len(networks)} networks" if len(networks) > 1 else f"network {next(iter(networks))!r}"
    )
    click.echo(f"Sent {total:,} readings of {whose} to {topic}.", err=True)
