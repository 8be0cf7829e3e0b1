"""`gapmend resend`."""

from pathlib import Path

import click

from gapmend.agents.logs import printable
from gapmend.cli import options
from gapmend.clients.resending import resend
from gapmend.models.settings import load_settings


@click.command("resend")
@options.broker
@click.option(
    "--cause", "causes", metavar="WORD", multiple=True, help="Only this cause. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Count by cause, and send nothing.")
@options.config
def command(
    broker: str | None, causes: tuple[str, ...], dry_run: bool, config: Path | None
) -> None:
    """Send dead letters back to their topics, after their cause is fixed.

    Each is sent once. One that is refused again becomes a new dead letter, for a later run.
    """
    outcome = resend(load_settings(config, broker=broker), causes, dry_run)
    total = outcome.sent.total()
    line = f"{'Would send' if dry_run else 'Sent'} {total:,} dead letter{'s' * (total != 1)}"
    if total:
        line += ": " + ", ".join(f"{n:,} {cause}" for cause, n in outcome.sent.most_common())
    click.echo(printable(line) + ".")
    for reason, count in outcome.left.most_common():
        click.echo(printable(f"Left {count:,} {reason}."))
