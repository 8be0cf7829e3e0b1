"""The few things that the agents ask of librdkafka, each with bounded memory.

A `KafkaException` from here means: forget what was under way, and start again from what Kafka has.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from gapmend.agents.connection import Config, consumer_config, producer_config
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

Place = tuple[str, int]  # a topic and a partition

ANSWER_LIMIT_S = 10
# Kafka's default of 45 s is how long a killed worker's share would stand still.
SESSION_TIMEOUT_S = 8
_INCURABLE = ("AUTHORIZATION", "TOO_LARGE", "INVALID_TRANSACTION_TIMEOUT")


def raise_if_incurable(error: KafkaException) -> None:
    """Most of Kafka's errors pass. These need a person."""
    cause: KafkaError = error.args[0]
    if any(word in cause.name() for word in _INCURABLE):
        raise GapmendError(f"Kafka refuses this worker: {cause.str()}") from None


def new_consumer(settings: Settings, group: str, extra: Config) -> Consumer:
    return Consumer(
        consumer_config(settings, group)
        | {"enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
        | extra
    )


class Sender:
    """A producer that waits when its queue is full, and that loses nothing in silence."""

    def __init__(self, settings: Settings, extra: Config) -> None:
        self._failure: KafkaError | None = None
        bounds = {"queue.buffering.max.kbytes": 32_000, "message.max.bytes": 8_000_000}
        self.producer = Producer(producer_config(settings) | bounds | extra)

    def send(self, topic: str, *fields: Any, **named_fields: Any) -> None:
        """Takes what `Producer.produce` takes."""
        while True:
            try:
                return self.producer.produce(topic, *fields, **named_fields)
            except BufferError:
                with _true_error():
                    self.producer.poll(0.02)

    def note(self, error: KafkaError | None, _: Message) -> None:
        """A delivery callback that has `flush` raise a failure."""
        self._failure = self._failure or error

    def flush(self) -> None:
        with _true_error():
            while self.producer.flush(1):
                pass
        failure, self._failure = self._failure, None
        if failure is not None:
            raise KafkaException(failure)

    def commit_transaction(self) -> None:
        self.flush()
        while True:
            try:
                with _true_error():
                    return self.producer.commit_transaction(ANSWER_LIMIT_S)
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise

    def abandon(self) -> None:
        """Drop all that is unsent. Reports left unserved would keep the producer alive."""
        with suppress(KafkaException), _true_error():
            self.producer.purge()
        for _ in range(2):  # A fatal error cuts the first round short.
            with suppress(KafkaException):
                self.flush()


@contextmanager
def _true_error() -> Iterator[None]:
    """confluent-kafka goes on calling back after a fatal error, which turns it into SystemError.

    The error is then either its cause, or lost.
    """
    try:
        yield
    except SystemError as error:
        if isinstance(error.__cause__, KafkaException):
            raise error.__cause__ from None
        raise KafkaException(KafkaError(KafkaError._FATAL, fatal=True)) from error


class Reader:
    """Reads stretches of partitions by offset, one at a time, outside any group."""

    def __init__(self, settings: Settings) -> None:
        limits = {"fetch.wait.max.ms": 5, "queued.max.messages.kbytes": 16_000}
        self._consumer = new_consumer(settings, "gapmend-reader", limits)

    def span(self, topic: str, partition: int) -> range:
        """The offsets that a partition holds now, up to any transaction that is still open."""
        place = TopicPartition(topic, partition)
        marks = self._consumer.get_watermark_offsets(place, timeout=ANSWER_LIMIT_S)
        if marks is None:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return range(*marks)

    def read(self, topic: str, partition: int, start: int, stop: int) -> Iterator[Any]:
        """The committed messages from `start` to before `stop`, or those of them that remain."""
        if start >= stop:
            return
        self._consumer.assign([TopicPartition(topic, partition, start)])
        try:
            while start < stop:
                message = self._consumer.poll(ANSWER_LIMIT_S)
                if message is None:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                error, offset = message.error(), message.offset() or 0
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error is not None or offset >= stop:
                    return
                if offset >= start:
                    yield message
                    start = offset + 1
        finally:
            self._consumer.unassign()


def offsets(
    admin: AdminClient, places: Iterable[Place], which: Literal["earliest", "latest"]
) -> dict[Place, int]:
    """The earliest or the latest offset of several partitions, in one request."""
    asked = {TopicPartition(*place): getattr(OffsetSpec, which)() for place in places}
    if not asked:
        return {}
    answers = admin.list_offsets(
        asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=ANSWER_LIMIT_S
    )
    try:
        return {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}
    except KafkaException:
        # After a broker's restart, librdkafka would go on asking the leader that it remembers.
        for topic in {at.topic for at in asked}:
            admin.list_topics(topic, timeout=ANSWER_LIMIT_S)
        raise


def describe(admin: AdminClient, topics: list[str]) -> dict[str, tuple[str, int]]:
    """The id and the number of partitions of each topic that exists."""
    found = {}
    answers = admin.describe_topics(TopicCollection(topics), request_timeout=ANSWER_LIMIT_S)
    for name, answer in answers.items():
        try:
            topic = answer.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
        else:
            found[name] = (str(topic.topic_id), len(topic.partitions))
    return found
