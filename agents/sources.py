"""This worker's share of the input partitions, for as long as nothing about them changes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, Self

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from gapmend.agents import clients
from gapmend.agents.clients import ANSWER_LIMIT_S, SESSION_TIMEOUT_S, Place
from gapmend.agents.pacing import Pace, Reached
from gapmend.agents.topics import Topics
from gapmend.models.errors import GapmendError
from gapmend.models.readings import Clock
from gapmend.models.settings import Settings

logger = logging.getLogger(__name__)

GROUP = "gapmend-ingest"
_CONSUMER = {
    "session.timeout.ms": SESSION_TIMEOUT_S * 1000,
    "heartbeat.interval.ms": 1000,
    "partition.assignment.strategy": "roundrobin",
    # A silent reset would hide that retention removed unread input.
    "auto.offset.reset": "error",
    "enable.auto.offset.store": False,
    "fetch.wait.max.ms": 100,
    "queued.min.messages": 50_000,
    "queued.max.messages.kbytes": 32_000,
}
_IDLE_WAIT_S = 0.2
_GATHER_S, _LONGEST_POLL_S = 0.01, 0.2
_PIECE_RECORDS = 2000


class TopicsChangedError(Exception):
    """An input topic was created, deleted or given more partitions."""


@dataclass(frozen=True)
class Source:
    """One partition of one topic. A topic that is created again starts at 0, with another id."""

    topic: str
    partition: int
    topic_id: str

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}/{self.topic_id}"

    @classmethod
    def parse(cls, name: str) -> Self:
        topic, partition, topic_id = name.split("/", 2)
        return cls(topic, int(partition), topic_id)


class _Note(msgspec.Struct):
    """The metadata of a commit, which tells other workers how far a source has come."""

    topic_id: str = ""
    moving: bool = True
    reached: Reached = {}

    @classmethod
    def of(cls, committed: TopicPartition) -> Self:
        try:
            return msgspec.json.decode(committed.metadata or "{}", type=cls)
        except msgspec.DecodeError:  # an operator's tool has moved the offset
            return cls()


class Sources:
    """The caller must have delivered all that `poll` gave before it calls anything else."""

    def __init__(
        self, settings: Settings, admin: AdminClient, on_loss: Callable[[int], None]
    ) -> None:
        self._admin, self._on_loss = admin, on_loss
        self._topics = Topics(settings).inputs
        self._layout = clients.describe(admin, self._topics)
        self._all = {
            (topic, partition): Source(topic, partition, topic_id)
            for topic, (topic_id, count) in sorted(self._layout.items())
            for partition in range(count)
        }
        self._names = {place: str(source) for place, source in self._all.items()}
        self.pace = Pace(len(self._all))
        self._granted: list[Place] | None = None  # by a rebalance, and not yet taken up
        self._next: dict[Place, int] = {}  # the offset after the last one delivered
        self._polled: dict[Place, int] = {}
        self._ends: dict[Place, int] = {}
        self._surveyed_ms = 0
        self._elsewhere: list[Reached] = []
        self._committed: dict[Place, tuple[int, str]] = {}
        self._consumer = clients.new_consumer(settings, GROUP, _CONSUMER)
        for topic in sorted({*self._topics} - self._layout.keys()):
            logger.warning("Input topic %s does not exist; waiting for it", topic)
        if self._layout:
            self._consumer.subscribe(
                list(self._layout), on_assign=self._on_assign, on_revoke=self._on_revoke
            )

    @property
    def reassigned(self) -> bool:
        """Nothing more is read until the next `survey`."""
        return self._granted is not None

    def poll(self, most: int, wait: bool) -> Iterator[tuple[Source, Iterator[Any]]]:
        """Runs of records, fetched as they are used, so that they stay in the processor's cache."""
        for source, pieces in groupby(self._pieces(most, wait), itemgetter(0)):
            yield source, chain.from_iterable(map(itemgetter(1), pieces))

    def _pieces(self, most: int, wait: bool) -> Iterator[tuple[Source, list[Any]]]:
        self._polled = {}
        messages: list[Any] = self._consumer.consume(1, _IDLE_WAIT_S if wait else 0)
        size, deadline = min(most, _PIECE_RECORDS), time.monotonic() + _LONGEST_POLL_S
        for _ in range(most // size if messages or not wait else 0):
            messages += self._consumer.consume(size, _GATHER_S)
            if self._granted is not None:  # Whoever has their partitions now reads these again.
                self._polled = {}
                return
            yield from self._by_source(messages).items()
            if len(messages) < size or time.monotonic() > deadline:
                return
            messages = []

    def _by_source(self, messages: list[Any]) -> dict[Source, list[Any]]:
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_record(message)]
        runs: dict[Source, list[Any]] = {}
        for topic, of_topic in groupby(messages, Message.topic):
            for partition, run in groupby(of_topic, Message.partition):
                place = (topic or "", partition or 0)
                if place in self._next:
                    records = runs.setdefault(self._all[place], [])
                    records += run
                    self._polled[place] = max(self._polled.get(place, 0), records[-1].offset() + 1)
        return runs

    def delivered(self) -> None:
        """All that the last `poll` gave is in the log."""
        self._next |= self._polled
        self._polled = {}
        was_paused = set(self.pace.paused)
        self.pace.choose([self._names[place] for place in self._behind()], self._elsewhere)
        for place, offset in self._next.items():
            name = self._names[place]
            if name in self.pace.paused and name not in was_paused:
                self._consumer.pause([TopicPartition(*place)])
            elif name in was_paused and name not in self.pace.paused:
                self._consumer.seek(TopicPartition(*place, offset))
                self._consumer.resume([TopicPartition(*place)])

    def survey(self) -> None:
        """Ask Kafka where the sources end. Silence alone could also be a lost connection."""
        self._surveyed_ms = time.time_ns() // 1_000_000
        if (layout := clients.describe(self._admin, self._topics)) != self._layout:
            for place, unread in self.lag().items():
                source = self._all[place]
                if unread and layout.get(source.topic, ("", 0))[0] != source.topic_id:
                    self._report_loss(source, unread, "the topic was deleted")
            raise TopicsChangedError
        granted, self._granted = self._granted, None
        if granted is not None:
            self._take_up(granted)
        self._ends = clients.offsets(self._admin, self._next, "latest")
        others = [TopicPartition(*place) for place in self._all if place not in self._next]
        if others and self._behind():
            notes = map(_Note.of, self._consumer.committed(others, timeout=ANSWER_LIMIT_S))
            self._elsewhere = [note.reached for note in notes if note.moving]

    def clock(self) -> Clock:
        """A source is drained if all that it held at the last `survey` has been delivered."""
        behind = self._behind()
        drained = {
            self._names[place]: at for place, at in self._next.items() if place not in behind
        }
        names = [self._names[place] for place in behind]
        return Clock(self._surveyed_ms, list(self._names.values()), drained, names)

    def lag(self) -> dict[Place, int]:
        return {place: max(self._ends.get(place, 0) - at, 0) for place, at in self._next.items()}

    def commit(self) -> None:
        """A commit that fails costs only repeats, which the engine drops."""
        behind, changed = self._behind(), []
        for place, offset in self._next.items():
            name = self._names[place]
            moving = place in behind and name not in self.pace.paused
            note = _Note(self._all[place].topic_id, moving, self.pace.told(name))
            state = offset, msgspec.json.encode(note).decode()
            if self._committed.get(place) != state:
                self._committed[place] = state
                changed.append(TopicPartition(*place, *state))
        if changed:
            try:
                self._consumer.commit(offsets=changed, asynchronous=False)
            except KafkaException as error:
                clients.raise_if_incurable(error)
                self._committed = {}

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _behind(self) -> list[Place]:
        return [place for place, at in self._next.items() if at < self._ends.get(place, at + 1)]

    def _is_record(self, message: Any) -> bool:
        error = message.error()
        if error is None:
            return True
        if error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        # Transaction markers take offsets too, so the end can lie past the last record.
        if (place := (message.topic(), message.partition())) in self._next:
            self._polled[place] = message.offset()
        return False

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        """An exception would not get out of a callback whole, so `_take_up` does the work."""
        self._granted = [(each.topic, each.partition) for each in assigned]
        consumer.assign([])

    def _on_revoke(self, *_: object) -> None:
        with suppress(GapmendError):
            self.commit()
        self._next, self._granted = {}, []

    def _take_up(self, places: list[Place]) -> None:
        if not self._all.keys() >= {*places}:
            raise TopicsChangedError
        firsts = clients.offsets(self._admin, places, "earliest")
        asked = [TopicPartition(*place) for place in places]
        answers = self._consumer.committed(asked, timeout=ANSWER_LIMIT_S) if asked else []
        ends = clients.offsets(self._admin, places, "latest")
        starts = {}
        for committed in answers:
            if committed.error:
                raise KafkaException(committed.error)
            place = committed.topic, committed.partition
            starts[place] = self._start(committed, range(firsts[place], ends[place]))
        self._next, self._committed, self.pace = starts, {}, Pace(len(self._all))
        self._consumer.assign([TopicPartition(*place, at) for place, at in starts.items()])
        self._consumer.resume(asked)

    def _start(self, committed: TopicPartition, held: range) -> int:
        source = self._all[committed.topic, committed.partition]
        if committed.offset < 0 or _Note.of(committed).topic_id not in ("", source.topic_id):
            return held.start
        if (lost := held.start - committed.offset) > 0:
            self._report_loss(source, lost, "raise the topic's retention")
        if committed.offset > held.stop:
            logger.error(
                "Kafka has lost the end of %s, partition %d: new records there count as repeats "
                "until offset %d",
                *(source.topic, source.partition, committed.offset),
            )
        return min(max(committed.offset, held.start), held.stop)

    def _report_loss(self, source: Source, records: int, remark: str) -> None:
        self._on_loss(records)
        logger.error(
            "Input was lost: %s records of %s, partition %d, were removed unread; %s",
            *(f"{records:,}", source.topic, source.partition, remark),
        )
