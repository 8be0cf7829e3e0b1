"""The ingest agent's work: poll, decode, append to the internal log, await delivery, commit.

It keeps no state of its own. After a crash it sends some records again, and the engine drops
them by their source offsets.
"""

import logging
import threading
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import AdminClient

from gapmend.agents import clients, log_format
from gapmend.agents.clients import Sender
from gapmend.agents.dead_letters import SAFE_BYTES, DeadLetter
from gapmend.agents.decoding import MEASUREMENTS, Decoded, Decoder, Format
from gapmend.agents.inputs import input_format
from gapmend.agents.log_format import Beat, Configure, Entry
from gapmend.agents.registry import Registry
from gapmend.agents.sources import Source, Sources, TopicsChangedError
from gapmend.agents.status import Status
from gapmend.agents.topics import MAX_DEAD_LETTER_BYTES, Topics
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

logger = logging.getLogger(__name__)

_CLOCK_PERIOD_S = 1.0
_POLL_RECORDS = 60_000
# Records of the log that this worker's recovery agent may fall behind before ingest waits for it.
_MOST_LOG_LAG = 24
# The engine takes an offset to cover all before it, so no record may be skipped or overtaken.
_GAPLESS = {"message.timeout.ms": 0, "enable.gapless.guarantee": True}


def input_formats(settings: Settings) -> dict[str, Format]:
    topics = Topics(settings)
    formats = {topics.prefix + spec.topic: input_format(spec) for spec in settings.inputs}
    if len(formats) < len(settings.inputs):
        raise GapmendError("bad setting inputs: a topic is listed twice; join its `values`")
    return {topics.measurements: MEASUREMENTS} | formats


class Ingest:
    def __init__(
        self, settings: Settings, admin: AdminClient, partition_count: int, status: Status
    ) -> None:
        self._settings, self._admin, self._status = settings, admin, status
        self._topics = Topics(settings)
        self._formats = input_formats(settings)
        self._partitions = range(partition_count)
        self._log = Sender(settings, _GAPLESS)
        self._others = Sender(settings, {"message.timeout.ms": 0})
        self._registry = Registry(settings, partition_count, self._others)
        self._decoder = Decoder(self._registry.admit)
        self._registry_seen = 0

    def run(self, stopping: threading.Event) -> None:
        self._broadcast(Configure.of(self._settings))
        while not stopping.is_set():
            try:
                with closing(Sources(self._settings, self._admin, self._count_lost)) as sources:
                    self._follow(sources, stopping)
            except TopicsChangedError:
                logger.info("The input topics have changed; joining them anew")
            except KafkaException as error:
                clients.raise_if_incurable(error)
                logger.warning("Reading the input starts again after: %s", error.args[0].str())
                stopping.wait(1)

    def _follow(self, sources: Sources, stopping: threading.Event) -> None:
        clock_due = 0.0
        while not stopping.is_set():
            while self._status.log_lag() > _MOST_LOG_LAG and time.monotonic() < clock_due:
                time.sleep(0.005)
            beat = time.monotonic() >= clock_due or sources.reassigned
            if beat:
                clock_due = time.monotonic() + _CLOCK_PERIOD_S
                sources.survey()
            # Even a worker that is held back polls a little, or it would be put out of the group.
            most = 10 if self._status.log_lag() > _MOST_LOG_LAG else _POLL_RECORDS
            if runs := [
                (source, self._decoder.decode(messages, self._formats[source.topic]))
                for source, messages in sources.poll(most, wait=not beat)
            ]:
                self._forward(runs, sources)
            sources.delivered()
            if beat:
                self._beat(sources)

    def _forward(self, runs: list[tuple[Source, Decoded]], sources: Sources) -> None:
        now_ms = time.time_ns() // 1_000_000
        entries: dict[int, list[Entry]] = defaultdict(list)
        for source, each in runs:
            for network, rows in each.rows.items():
                batches = log_format.batches(network, str(source), now_ms, each.names, rows)
                entries[self._registry.partition(network)] += batches
                median_ms = np.partition(rows["time_ms"], len(rows) // 2)[len(rows) // 2]
                sources.pace.sent(str(source), network, int(median_ms), len(rows))
        letters = [letter for _, each in runs for letter in each.dead_letters]
        for letter in letters:
            self._send_dead_letter(letter, MAX_DEAD_LETTER_BYTES - 10_000)
        self._append(entries)
        self._others.flush()

        self._status.count_dead_letters(letters)
        for _, each in runs:
            self._status.ingested.update(
                records=each.records,
                readings=sum(map(len, each.rows.values())),
                refused=each.refused,
                skipped=each.skipped,
            )

    def _beat(self, sources: Sources) -> None:
        self._broadcast(Beat(sources.clock()))
        sources.commit()
        registry = self._topics.networks, 0
        if clients.offsets(self._admin, [registry], "latest")[registry] != self._registry.position:
            self._registry.refresh()
        if self._registry.position != self._registry_seen:
            self._registry_seen = self._registry.position
            self._decoder.forget()  # A network that was reset has to be admitted again.
        self._others.flush()
        self._status.network_partitions = dict(self._registry.partitions)
        self._status.input_lag = sources.lag()
        self._status.ingest_progress_at = time.time()

    def _broadcast(self, entry: Entry) -> None:
        self._append({partition: [entry] for partition in self._partitions})

    def _append(self, entries: dict[int, list[Entry]]) -> None:
        topic = self._topics.readings
        try:
            for partition, own in entries.items():
                for record in log_format.encode(own):
                    self._log.send(topic, record, partition=partition, on_delivery=self._appended)
            self._log.flush()
        except KafkaException as error:  # It retries for ever, so this is for good.
            raise GapmendError(f"cannot write to {topic}: {error.args[0].str()}") from None

    def _appended(self, error: KafkaError | None, message: Any) -> None:
        self._log.note(error, message)
        if error is None and message.offset() is not None:
            self._status.log_ends[message.partition()] = message.offset() + 1

    def _send_dead_letter(self, letter: DeadLetter, most_bytes: int) -> None:
        report = partial(self._dead_letter_sent, letter, most_bytes)
        record = letter.record(most_bytes)
        self._others.send(self._topics.dead_letters, on_delivery=report, **record)

    def _dead_letter_sent(
        self, letter: DeadLetter, most_bytes: int, error: KafkaError | None, message: Message
    ) -> None:
        if error and error.code() == KafkaError.MSG_SIZE_TOO_LARGE and most_bytes > SAFE_BYTES:
            self._send_dead_letter(letter, SAFE_BYTES)
        else:
            self._others.note(error, message)

    def _count_lost(self, records: int) -> None:
        self._status.ingested["lost"] += records
