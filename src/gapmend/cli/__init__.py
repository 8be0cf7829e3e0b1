"""The `gapmend` command. Each subcommand is the `command` of the module of its name."""

from importlib import import_module

import click

from gapmend.models.errors import GapmendError

# Listed here so that `--help` imports none of them.
_SUMMARIES = {
    "demo": "Run everything locally on simulated data, or on your files.",
    "fill": "Fill the gaps in a table.",
    "rank": "Rank each series' most similar references.",
    "backtest": "Measure each method's error on your own data.",
    "inspect": "Draw why a ranking is what it is.",
    "broker": "Run a single-node Apache Kafka on this machine.",
    "worker": "Run the stream processor.",
    "send": "Publish files' readings to Kafka.",
    "tail": "Print an output topic.",
    "resend": "Send dead letters again once their cause is fixed.",
    "reset": "Forget one network's stored state.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        command: click.Command = import_module(f"gapmend.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except GapmendError as error:
            raise click.ClickException(str(error)) from None


@click.group("gapmend", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gapmend")
def main() -> None:
    """Rank similar series and fill their gaps, live on Kafka or on files."""
