"""The one writer of a log partition's results and state.

Starting one fences all earlier ones, so a worker that was paused and has lost the partition can
neither publish nor checkpoint. Each transaction ends with a mark in the changelog: the log position
that it reached. A successor replays up to the mark in silence, so nothing is published twice.
"""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec
from confluent_kafka import KafkaError

from gapmend.agents.checkpoints import Write
from gapmend.agents.clients import ANSWER_LIMIT_S, Sender
from gapmend.agents.dead_letters import SAFE_BYTES, DeadLetter
from gapmend.agents.status import Status
from gapmend.agents.topics import Topics
from gapmend.models.records import Record
from gapmend.models.settings import Settings

MARK = b"mark"
_UNUSED_KEY = b"unused"
# Long enough for the largest checkpoint. A successor ends a dead worker's transaction at once.
_TRANSACTION_LIMIT_S = 600
_encode = msgspec.json.Encoder().encode


class Publisher:
    def __init__(self, settings: Settings, partition: int, status: Status) -> None:
        self.opened_at: float | None = None  # when the open transaction began, if there is one
        self._topics, self._partition, self._status = Topics(settings), partition, status
        self._sender = Sender(
            settings,
            {
                "transactional.id": f"{self._topics.readings}-{partition}",
                "transaction.timeout.ms": _TRANSACTION_LIMIT_S * 1000,
                "compression.type": "lz4",
                "retry.backoff.ms": 20,
            },
        )
        self._counts: Counter[tuple[str, str]] = Counter()
        self._letters: list[DeadLetter] = []
        self._changelog_end = 0
        # With a broker already connected, librdkafka skips a wait of half a second. The first
        # request goes to the bootstrap address, which it then drops.
        for _ in range(2):
            self._sender.producer.list_topics(self._topics.changelog, timeout=ANSWER_LIMIT_S)
        self._sender.producer.init_transactions(3 * ANSWER_LIMIT_S)

    def publish(self, records: Iterable[Record]) -> None:
        prefix, produce, kinds = self._topics.prefix, self._sender.producer.produce, []
        for record in records:
            if self.opened_at is None:
                self._begin()
            try:
                produce(prefix + record.topic, _encode(record), record.key())
            except BufferError:
                self._sender.send(prefix + record.topic, _encode(record), record.key())
            kinds.append((record.topic, getattr(record, "status", "")))
        self._counts.update(kinds)

    def refuse(self, letters: Iterable[DeadLetter]) -> None:
        for letter in letters:
            self._begin()
            self._sender.send(self._topics.dead_letters, **letter.record(SAFE_BYTES))
            self._letters.append(letter.excerpt())

    def write(self, writes: Iterable[Write]) -> None:
        self._begin()
        for key, value in writes:
            self._sender.send(
                self._topics.changelog, value, key, self._partition, on_delivery=self._written
            )

    def commit(self, mark: int) -> int:
        """Make all that was sent visible at once. Returns the changelog offset of the mark."""
        self.write([(MARK, str(mark).encode())])
        self._sender.commit_transaction()
        self.opened_at = None
        self._status.published.update(self._counts)
        self._status.count_dead_letters(self._letters)
        self._counts, self._letters = Counter(), []
        return self._changelog_end

    def raise_if_fenced(self) -> None:
        """Only a write tells. Its key holds nothing, so the tombstone changes nothing."""
        self.write([(_UNUSED_KEY, None)])
        self._sender.commit_transaction()
        self.opened_at = None

    def close(self) -> None:
        """Abandon any open transaction. The partition's next publisher aborts it."""
        self._sender.abandon()

    def _begin(self) -> None:
        if self.opened_at is None:
            self._sender.producer.begin_transaction()
            self.opened_at = time.monotonic()

    def _written(self, error: KafkaError | None, message: Any) -> None:
        self._sender.note(error, message)
        self._changelog_end = message.offset() or self._changelog_end
