"""Sending dead letters back to the topics that they came from, each at most once."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b

from confluent_kafka import KafkaException, Message, Producer

from gapmend.agents.connection import check_broker, producer_config
from gapmend.agents.topics import MAX_DEAD_LETTER_BYTES, Topics, ensure_receipts
from gapmend.clients.reading import TopicReader, text_headers
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

_ANSWER_LIMIT_S = 60


@dataclass
class Outcome:
    """Counts of dead letters: those sent by their cause, and those left by the reason."""

    sent: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)


def resend(settings: Settings, causes: Collection[str] = (), dry_run: bool = False) -> Outcome:
    """Send the dead letters that exist now; one that is refused again waits for the next call.

    Each goes out in one transaction with a receipt. A consumer group's offset would not do: it
    cannot pass over one cause and keep another, and Kafka forgets it after a week.
    """
    topics, outcome = Topics(settings), Outcome()
    admin = check_broker(settings)
    with TopicReader(settings, [topics.dead_letters]) as letters:
        ensure_receipts(settings, admin)
        try:
            # Opened before the receipts are read, so that it fences a run that is under way.
            producer = None if dry_run else _open_producer(settings)
            with TopicReader(settings, [topics.resent]) as reader:
                receipts = {receipt.key() for batch in reader.to_end() for receipt in batch}
            for batch in letters.to_end():
                chosen = dict(_choose(batch, topics, causes, receipts, outcome))
                if producer is not None and chosen:
                    _publish(producer, chosen, topics)
        except KafkaException as error:
            raise GapmendError(
                f"resending failed: {error.args[0].str()}; run it again for the rest"
            ) from None
    return outcome


def _choose(
    letters: list[Message],
    topics: Topics,
    causes: Collection[str],
    receipts: set[bytes | None],
    outcome: Outcome,
) -> Iterator[tuple[bytes, Message]]:
    for letter in letters:
        headers = text_headers(letter)
        # A dead letter may repeat, and a topic that was created again reuses its offsets.
        origin = [headers.get(name) for name in ("topic", "partition", "offset", "timestamp")]
        content = repr((origin, letter.key(), letter.value())).encode()
        receipt = blake2b(content, digest_size=16).hexdigest().encode()
        cause = headers.get("cause", "unknown")
        if receipt in receipts:
            outcome.left["sent before"] += 1
        elif causes and cause not in causes:
            outcome.left[f"of cause {cause}"] += 1
        elif "truncated" in headers or letter.value() is None:
            outcome.left["cut short"] += 1
        elif headers.get("topic") not in topics.inputs:
            outcome.left["from a topic that is not among the inputs"] += 1
        else:
            receipts.add(receipt)
            outcome.sent[cause] += 1
            yield receipt, letter


def _open_producer(settings: Settings) -> Producer:
    options = {
        "transactional.id": f"{settings.topic_prefix}gapmend-resend",
        "message.max.bytes": MAX_DEAD_LETTER_BYTES,
        "queue.buffering.max.kbytes": 2**31 - 1,
        "log_level": 0,
    }
    producer = Producer(producer_config(settings) | options)
    producer.init_transactions(_ANSWER_LIMIT_S)
    return producer


def _publish(producer: Producer, letters: dict[bytes, Message], topics: Topics) -> None:
    producer.begin_transaction()
    try:
        for receipt, letter in letters.items():
            headers = text_headers(letter)
            # A reading without `time` takes its record's timestamp. Zero means now.
            stamp = headers.get("timestamp", "")
            timestamp = int(stamp) if stamp.isdecimal() else 0
            producer.produce(headers["topic"], letter.value(), letter.key(), timestamp=timestamp)
            producer.produce(topics.resent, b"", receipt)
        producer.commit_transaction(_ANSWER_LIMIT_S)
    except BaseException:
        # Left open, the transaction would hold up the workers until it timed out.
        with suppress(KafkaException):
            producer.abort_transaction(5)
        raise
