"""confluent-kafka's ways of reporting a fatal error, which only a race brings about."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from gapmend.agents.clients import Sender
from gapmend.models.settings import Settings


@pytest.mark.parametrize("cause", [None, KafkaException(KafkaError(KafkaError._FENCED))])
def test_a_garbled_fatal_error_still_only_sets_the_partition_aside(cause):
    def fail(*_):
        raise SystemError from cause

    sender = Sender(Settings(), {"bootstrap.servers": ""})
    sender.producer = SimpleNamespace(flush=fail, purge=fail)
    with pytest.raises(KafkaException) as raised:
        sender.commit_transaction()
    assert raised.value.args[0].code() == (KafkaError._FENCED if cause else KafkaError._FATAL)
    sender.abandon()
