"""Forgetting one network. The order goes through the log, so it needs no running worker."""

from difflib import get_close_matches

from confluent_kafka import KafkaException

from gapmend.agents import clients, log_format
from gapmend.agents.clients import ANSWER_LIMIT_S, Sender
from gapmend.agents.connection import check_broker
from gapmend.agents.registry import Registry
from gapmend.agents.topics import Topics
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings


def reset_network(settings: Settings, name: str) -> None:
    admin, log = check_broker(settings), Topics(settings).readings
    try:
        found = clients.describe(admin, [log])
        if log not in found:
            raise GapmendError(f"there is no topic {log}: no worker has run with this prefix")
        sender = Sender(settings, {"message.timeout.ms": 3 * ANSWER_LIMIT_S * 1000})
        registry = Registry(settings, found[log][1], sender)
        registry.refresh()
        if not registry.ever_used(name):
            nearest = get_close_matches(name, registry.partitions, n=1, cutoff=0)
            hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
            raise GapmendError(f"there is no network {name!r}{hint}")
        for record in log_format.encode([log_format.Reset(name)]):
            sender.send(log, record, partition=registry.partition(name), on_delivery=sender.note)
        sender.flush()
        registry.release(name)
    except KafkaException as error:
        raise GapmendError(f"cannot reset {name!r}: {error.args[0].str()}") from None
