"""Reading whole topics, outside any consumer group."""

from collections.abc import Iterable, Iterator
from typing import Self, cast

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from gapmend.agents.connection import check_broker, consumer_config
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

_ANSWER_LIMIT_S = 30


class TopicReader:
    """The committed records of all partitions, from their start or only the `new` ones."""

    def __init__(self, settings: Settings, topics: Iterable[str], new: bool = False) -> None:
        self._settings = settings
        self._errors: list[KafkaError] = []
        options = {
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "error_cb": self._errors.append,
            "log_level": 0,
        }
        self._consumer = Consumer(consumer_config(settings, "gapmend-reader") | options)
        self._positions = {(topic, index): 0 for topic in topics for index in self._indexes(topic)}
        start = OFFSET_END if new else OFFSET_BEGINNING
        self._consumer.assign([TopicPartition(*place, start) for place in self._positions])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def poll(self) -> list[Message]:
        """What has come, after a tenth of a second at most."""
        messages = self._consumer.consume(5000, 0.1)
        if any(error.code() == KafkaError._ALL_BROKERS_DOWN for error in self._errors):
            check_broker(self._settings, patience_s=_ANSWER_LIMIT_S)
        self._errors.clear()
        for message in messages:
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise GapmendError(f"cannot read {message.topic()}: {error.str()}")
            # The notice of a partition's end bears the next offset, past any transaction markers.
            self._positions[_place(message)] = _offset(message) + (not error)
        return [message for message in messages if not message.error()]

    def to_end(self) -> Iterator[list[Message]]:
        """What is left of the records that exist now. Later ones are dropped."""
        ends = {place: self._end(*place) for place in self._positions}
        while any(self._positions[place] < end for place, end in ends.items()):
            yield [message for message in self.poll() if _offset(message) < ends[_place(message)]]

    def _indexes(self, topic: str) -> list[int]:
        try:
            found = self._consumer.list_topics(topic, timeout=_ANSWER_LIMIT_S).topics[topic]
        except KafkaException as error:
            raise GapmendError(f"cannot read {topic}: {error.args[0].str()}") from None
        if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            creator = "with `publish_completed` " if topic.endswith("completed") else ""
            raise GapmendError(
                f"topic {topic} does not exist; start a worker {creator}first, "
                "or check `topic_prefix`"
            )
        if found.error:
            raise GapmendError(f"cannot read {topic}: {found.error.str()}")
        return list(found.partitions)

    def _end(self, topic: str, index: int) -> int:
        try:
            place = TopicPartition(topic, index)
            return int(self._consumer.get_watermark_offsets(place, timeout=_ANSWER_LIMIT_S)[1])
        except KafkaException as error:
            raise GapmendError(f"cannot read {topic}: {error.args[0].str()}") from None


def _place(message: Message) -> tuple[str, int]:
    return message.topic() or "", message.partition() or 0


def _offset(message: Message) -> int:
    return message.offset() or 0


def text_headers(message: Message) -> dict[str, str]:
    headers = cast(list[tuple[str, bytes | None]], message.headers() or [])
    return {name: as_text(value) or "" for name, value in headers}


def as_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")
