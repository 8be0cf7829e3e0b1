import json
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from gapmend.agents.connection import check_broker
from gapmend.agents.topics import ensure_topics
from tests.kafka.commands import eventually, invoke, produce, records, spawn


@pytest.fixture
def settings(settings):
    single = replace(settings, partitions=1)
    ensure_topics(single, check_broker(single))
    return single


def letter(settings, offset, cause="limit", topic="measurements", **more):
    origin = {"topic": settings.topic_prefix + topic, "partition": "0", "offset": str(offset)}
    headers = origin | {"cause": cause, "timestamp": str(1000 + offset)} | more
    return {"key": b"A", "value": b"%d" % offset, "headers": headers}


def resent(settings):
    return [(r.key(), r.value(), r.timestamp()[1]) for r in records(settings, "measurements")]


def test_each_letter_goes_back_once_with_its_key_and_timestamp(settings):
    first, second = letter(settings, 1), letter(settings, 2, cause="json")
    produce(settings, "dead-letters", first, second, first)
    assert "Would send 2 dead letters" in invoke(settings, "resend", "--dry-run").output
    assert resent(settings) == []

    assert "Sent 1 dead letter: 1 json." in invoke(settings, "resend", "--cause", "json").output
    assert "Sent 1 dead letter: 1 limit." in invoke(settings, "resend").output
    produce(settings, "dead-letters", second)
    assert invoke(settings, "resend").output == "Sent 0 dead letters.\nLeft 4 sent before.\n"
    assert resent(settings) == [(b"A", b"2", 1002), (b"A", b"1", 1001)]


def test_letters_that_are_cut_short_or_not_from_an_input_are_left(settings):
    short, foreign = letter(settings, 1, truncated="2000000"), letter(settings, 2, topic="gaps")
    produce(settings, "dead-letters", short, foreign)
    assert invoke(settings, "resend").output.splitlines() == [
        "Sent 0 dead letters.",
        "Left 1 cut short.",
        "Left 1 from a topic that is not among the inputs.",
    ]
    assert resent(settings) == records(settings, "gaps") == []


@contextmanager
def worker_reading(field, settings, config):
    config.write_text(
        'step = "10min"\npublish_completed = true\n'
        f'[[inputs]]\ntopic = "weather"\nvalues = {{ {field} = "temperature" }}\n'
    )
    log = config.with_suffix(".log")
    worker = spawn(settings, log, "worker", "--config", config)
    try:
        eventually(lambda: "Ready" in log.read_text() or not worker.running)
        yield
    finally:
        worker.stop()


def test_a_worker_takes_what_is_resent_after_a_fix_and_the_rest_does_not_loop(settings, tmp_path):
    config, good = tmp_path / "gapmend.toml", b'{"t": 3.5}'
    with worker_reading("wrong", settings, config):
        stamps = range(1_735_689_600_000, 1_735_691_400_000, 600_000)
        readings = [{"key": b"A", "value": good, "timestamp": stamp} for stamp in stamps]
        produce(settings, "weather", {"key": b"A", "value": b"oops"}, *readings)
        eventually(lambda: len(records(settings, "dead-letters")) == 4)
    with worker_reading("t", settings, config):
        assert "Sent 4 dead letters" in invoke(settings, "resend", "--config", config).output
        completed, *_ = eventually(lambda: records(settings, "completed"))
    taken = json.loads(completed.value())
    assert (taken["time"], taken["value"]) == ("2025-01-01T00:00:00Z", 3.5)
    refused = [record.value() for record in records(settings, "dead-letters")]
    assert refused == [b"oops", good, good, good, b"oops"]
