"""`gapmend tail`."""

import sys
from contextlib import suppress
from pathlib import Path

import click
import orjson
from confluent_kafka import Message

from gapmend.agents.connection import check_broker
from gapmend.agents.logs import printable
from gapmend.agents.topics import PUBLIC
from gapmend.cli import options
from gapmend.clients.reading import TopicReader, as_text, text_headers
from gapmend.models.errors import GapmendError
from gapmend.models.settings import load_settings


@click.command("tail")
@click.argument("topic")
@options.broker
@click.option("--exit", "-e", "to_end", is_flag=True, help="Stop at the topic's present end.")
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Stop after N records.")
@click.option("--new", is_flag=True, help="Skip the records that are already there.")
@options.config
def command(
    topic: str, broker: str | None, to_end: bool, limit: int | None, new: bool, config: Path | None
) -> None:
    """Print a topic's committed records from its start, one to a line, and wait for more.

    TOPIC is rankings, imputations, gaps, completed, dead-letters or measurements.
    """
    settings = load_settings(config, broker=broker)
    known = [*PUBLIC, *(source.topic for source in settings.inputs)]
    name = topic if topic in known else topic.removeprefix(settings.topic_prefix)
    if name not in known:
        raise GapmendError(f"unknown topic {topic!r}; choose one of {', '.join(known)}")
    if new and to_end:
        raise GapmendError("--new with --exit would print nothing; leave one out")
    check_broker(settings)
    show = _dead_letter if name == "dead-letters" else _value
    left = limit or sys.maxsize
    reader = TopicReader(settings, [settings.topic_prefix + name], new)
    with suppress(KeyboardInterrupt), reader:
        for batch in reader.to_end() if to_end else iter(reader.poll, None):
            if batch:
                click.echo("\n".join(printable(show(record)) for record in batch[:left]).encode())
            left -= len(batch)
            if left <= 0:
                break


def _value(record: Message) -> str:
    text = as_text(record.value())
    return "null" if text is None else text.replace("\r", "").replace("\n", " ").replace("\t", " ")


def _dead_letter(record: Message) -> str:
    content = {"key": as_text(record.key()), "value": as_text(record.value())}
    return orjson.dumps(text_headers(record) | content).decode()
