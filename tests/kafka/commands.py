"""Running gapmend's commands as users do, and plain clients to check them with."""

import os
import subprocess
import sys
import time

from click.testing import CliRunner
from confluent_kafka import Producer

from gapmend.agents.connection import producer_config
from gapmend.broker.processes import Child
from gapmend.cli import main
from gapmend.clients.reading import TopicReader
from gapmend.models.secret import Secret
from gapmend.models.settings import Settings

GAPMEND = [sys.executable, "-m", "gapmend"]


def variables(settings):
    """The `GAPMEND_*` variables that give these settings, where they are single values."""
    values = {key: getattr(settings, key) for key in settings.__struct_fields__}
    return {
        f"GAPMEND_{key.upper()}": value.reveal() if isinstance(value, Secret) else str(value)
        for key, value in values.items()
        if value != getattr(Settings(), key)
    }


def invoke(settings, *arguments):
    """In this process, which is quicker."""
    arguments = list(map(str, arguments))
    return CliRunner().invoke(main, arguments, env=variables(settings), catch_exceptions=False)


def run(settings, *arguments):
    """In a process of its own, which also shows what librdkafka prints."""
    command, environment = [*GAPMEND, *map(str, arguments)], os.environ | variables(settings)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def spawn(settings, log, *arguments):
    return Child([*GAPMEND, *map(str, arguments)], log, os.environ | variables(settings))


def produce(settings, topic, *records):
    producer = Producer(producer_config(settings))
    for record in records:
        producer.produce(settings.topic_prefix + topic, **record)
    assert producer.flush(30) == 0


def records(settings, topic):
    with TopicReader(settings, [settings.topic_prefix + topic]) as reader:
        return [record for batch in reader.to_end() for record in batch]


def eventually(check, limit_s=150):
    deadline = time.monotonic() + limit_s
    while not (result := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result
