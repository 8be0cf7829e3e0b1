import pytest
from msgspec.structs import replace

from gapmend.agents.connection import check_broker
from gapmend.agents.topics import ensure_topics
from tests.kafka.commands import invoke, produce, records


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
