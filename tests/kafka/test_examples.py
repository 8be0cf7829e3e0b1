"""The examples against a worker, and the schemas against what really passed through Kafka."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from gapmend.agents.connection import check_broker
from gapmend.agents.topics import ensure_topics
from gapmend.broker.processes import Child
from gapmend.clients.reading import text_headers
from tests.kafka.commands import eventually, produce, records, spawn
from tests.operations.test_schemas import validator

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, settings):
    return [sys.executable, EXAMPLES / name, settings.broker, settings.topic_prefix]


def test_the_consumer_shows_the_gap_that_the_producer_left(settings, tmp_path):
    settings, log = replace(settings, partitions=1), tmp_path / "consumer.log"
    ensure_topics(settings, check_broker(settings))
    worker = spawn(settings, tmp_path / "worker.log", "worker")
    consumer = Child(example("consumer.py", settings), log)
    try:
        produce(settings, "measurements", {"key": b"pass", "value": b"oops"})
        subprocess.run(example("producer.py", settings), check=True)
        eventually(lambda: log.read_text().count(" final ") == 12 or not worker.running)
    finally:
        consumer.kill()
        worker.kill()

    finals = [line.split() for line in log.read_text().splitlines() if " final " in line]
    assert finals[0][:4] == ["temperature", "pass", "2025-07-02T16:00:00Z", "final"]
    assert float(finals[0][4]) == pytest.approx(11, abs=1.5)
    for topic in ("measurements", "rankings", "imputations", "gaps"):
        values = [record.value() for record in records(settings, topic)]
        check = validator(topic)
        assert len(values) > 1
        assert all(check.is_valid(json.loads(value)) for value in values if value != b"oops")
    (letter,) = records(settings, "dead-letters")
    validator("dead-letters").validate(text_headers(letter))
