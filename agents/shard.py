"""The networks that share one partition of the internal log: apply, publish, checkpoint."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from gapmend.agents import clients, log_format
from gapmend.agents.checkpoints import Checkpoint, DamagedError
from gapmend.agents.clients import Reader
from gapmend.agents.faust_fixes import StateTable
from gapmend.agents.log_format import Batch, Beat, Configure, Entry, Reset
from gapmend.agents.publisher import Publisher
from gapmend.agents.refusals import RefusedRecords
from gapmend.agents.replica import Replica
from gapmend.agents.status import Status
from gapmend.agents.topics import Topics
from gapmend.engine.network import Network
from gapmend.engine.output import Output
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

logger = logging.getLogger(__name__)

# Under a backlog one transaction covers many ticks, but no more than this much work.
_LONGEST_TRANSACTION_S = 0.5
# Beside the engine's own count of readings, these bound what a restart has to replay.
_MOST_UNSAVED_CPU_S = 1.0
_LONGEST_UNSAVED_S = 1800
# Faust has been known to stop delivering after a rebalance. Clocks come every second.
_STALLED_AFTER_S = 10
_AFRESH = (
    "to start afresh from the input, set another `topic_prefix` or delete the gapmend-* topics"
)


@dataclass(frozen=True)
class Context:
    """What all of a worker's shards share."""

    settings: Settings
    admin: AdminClient
    table: StateTable
    reader: Reader
    refused: RefusedRecords
    status: Status


class Shard:
    """After a `KafkaException`, close it and open another."""

    def __init__(self, context: Context, partition: int, publisher: Publisher) -> None:
        self.networks: dict[str, Network] = {}
        self._context, self._status = context, context.status
        self._partition, self._publisher = partition, publisher
        topics = Topics(context.settings)
        self._log = topics.readings
        found = clients.describe(context.admin, [topics.changelog])
        if topics.changelog not in found:
            raise GapmendError(f"topic {topics.changelog} was deleted; start the worker again")
        self._replica = Replica(context.table, partition, found[topics.changelog][0], self._status)
        self._checkpoint = Checkpoint()
        self._settings = Configure()
        self._position = 0  # of the next log record to apply
        self._reset: set[str] = set()  # since the last checkpoint
        self._unreadable: dict[str, str] = {}  # networks that only a reset can bring back
        self._read_at_ms: list[int] = []  # of the batches in the open transaction
        self._applied_at = time.monotonic()
        self._unsaved_cpu_s = self._saving_cpu_s = 0.0

    def recover(self) -> None:
        """Load the last checkpoint, and apply the rest of the log."""
        try:
            end = self._restore()
        except GapmendError:
            # A successor that checkpoints and trims meanwhile makes sound state look broken.
            self._publisher.raise_if_fenced()
            raise
        self._status.networks.update(self.networks)
        self._report_checkpoint()
        self.catch_up(end)
        self._status.log_positions[self._partition] = self._position
        self.commit()

    def take(self, offset: int, record: bytes | None) -> None:
        """Faust's offsets are only hints: it repeats records, and skips some in a rebalance."""
        self.catch_up(offset)
        if offset == self._position:
            self._apply(record)

    def catch_up_if_stalled(self) -> None:
        if time.monotonic() - self._applied_at > _STALLED_AFTER_S:
            self.catch_up(self._status.log_ends.get(self._partition, 0))

    def catch_up(self, stop: int) -> None:
        for message in self._context.reader.read(self._log, self._partition, self._position, stop):
            if message.offset() != self._position:
                break
            self._apply(message.value())
        if self._position < stop:  # Another owner has been here, and trimmed the log.
            raise KafkaException(KafkaError(KafkaError.OFFSET_OUT_OF_RANGE))

    def commit(self, older_than_s: float = 0) -> None:
        opened_at = self._publisher.opened_at
        if opened_at is None or time.monotonic() - opened_at < older_than_s:
            return
        self._publisher.commit(self._mark)
        for read_at_ms in self._read_at_ms:
            self._status.count_latency(time.time() - read_at_ms / 1000)
        self._read_at_ms = []

    def checkpoint(self) -> None:
        """One transaction holds it all, so the changelog never shows half a checkpoint."""
        self.commit()
        if self._position == self._checkpoint.position or self._unreadable:
            return
        start = time.thread_time()
        with self._status.engine_lock:
            changes = {name: network.save() for name, network in self.networks.items()}
        self._checkpoint, writes = self._checkpoint.advance(
            self._position, self._settings, changes, self._reset
        )
        self._publisher.write(writes)
        self._replica.apply(writes, self._publisher.commit(self._mark))
        self._reset = set()
        self._unsaved_cpu_s, self._saving_cpu_s = 0.0, time.thread_time() - start
        self._report_checkpoint()
        self._trim()

    def close(self) -> None:
        for name in self.networks:
            self._status.networks.pop(name, None)
        self._status.log_positions.pop(self._partition, None)
        self._status.checkpoints.pop(self._partition, None)
        self._publisher.close()
        self._replica.close()

    @property
    def _mark(self) -> int:
        return max(self._position, self._replica.mark)

    @property
    def _checkpoint_due(self) -> bool:
        return (
            bool(self._reset)
            or self._unsaved_cpu_s > max(_MOST_UNSAVED_CPU_S, 10 * self._saving_cpu_s)
            or time.time() - self._checkpoint.written_at > _LONGEST_UNSAVED_S
            or any(network.checkpoint_due for network in self.networks.values())
        )

    def _apply(self, record: bytes | None) -> None:
        start = time.thread_time()
        for entry in log_format.decode(record):
            self._follow(entry)
        self._unsaved_cpu_s += time.thread_time() - start
        self._position, self._applied_at = self._position + 1, time.monotonic()
        self._status.log_positions[self._partition] = self._position
        self._status.recovery_progress_at = time.time()
        if self._checkpoint_due:
            self.checkpoint()
        self.commit(older_than_s=_LONGEST_TRANSACTION_S)

    def _follow(self, entry: Entry) -> None:
        match entry:
            case Batch(network=name) if name not in self._unreadable:
                network = self.networks.get(name) or self._create(name)
                if self._step(network.push(*entry.unpack()), name):
                    self._read_at_ms.append(entry.now_ms)
            case Beat(clock):
                for name, network in self.networks.items():
                    self._step(network.clock(clock), name)
            case Configure():
                self._settings = entry
                for name, network in self.networks.items():
                    self._step(_configure(network, entry), name)
            case Reset(name):
                self.networks.pop(name, None)
                self._unreadable.pop(name, None)
                self._status.networks.pop(name, None)
                self._reset.add(name)
                logger.info("Network %r was reset", name)

    def _create(self, name: str) -> Network:
        network = Network(name, self._settings.network(name))
        self.networks[name] = self._status.networks[name] = network
        return network

    def _step(self, outputs: Iterator[Output], name: str) -> bool:
        """Run the engine, and publish what no earlier owner has. Tells if there was any."""
        published = False
        while True:
            with self._status.engine_lock:
                output = next(outputs, None)
            self._status.recovery_progress_at = time.time()
            if output is None:
                return published and self._publisher.opened_at is not None
            if self._position >= self._replica.mark:
                published = True
                self._publisher.publish(output.records())
                self._publisher.refuse(self._context.refused.fetch(output.refusals))
                for notice in output.notices:
                    logger.info("Network %r: %s", name, notice)

    def _restore(self) -> int:
        """Returns the end of the log."""
        try:
            self._replica.load(self._context.reader, self._load)
        except DamagedError as error:
            raise GapmendError(f"the changelog is damaged: {error}; {_AFRESH}") from None
        held = self._context.reader.span(self._log, self._partition)
        if self._position < held.start or self._replica.mark > held.stop:
            raise GapmendError(f"{self._log} has lost records that the state needs; {_AFRESH}")
        if self._unreadable:
            self._require_resets(held.stop)
        return held.stop

    def _load(self, stored: dict[bytes, bytes], last_try: bool) -> None:
        self._checkpoint, self.networks = Checkpoint.take(stored), {}
        self._position, self._settings = self._checkpoint.position, self._checkpoint.settings
        for name in self._checkpoint.seals:
            try:
                self.networks[name] = Network.load(self._checkpoint.take_parts(stored, name))
            except DamagedError as error:
                if not last_try:
                    raise
                self._unreadable[name] = f"{error}; `gapmend reset {name}` forgets the network"
            except GapmendError as error:
                self._unreadable[name] = str(error)
        if not self._unreadable:
            self._replica.discard(stored)

    def _require_resets(self, stop: int) -> None:
        rest = self._context.reader.read(self._log, self._partition, self._position, stop)
        entries = (entry for message in rest for entry in log_format.decode(message.value()))
        resets = {entry.network for entry in entries if isinstance(entry, Reset)}
        for name in sorted(self._unreadable.keys() - resets):
            raise GapmendError(f"cannot load network {name!r}: {self._unreadable[name]}")

    def _report_checkpoint(self) -> None:
        checkpoint = self._checkpoint
        self._status.checkpoints[self._partition] = checkpoint.written_at, checkpoint.size

    def _trim(self) -> None:
        upto = [TopicPartition(self._log, self._partition, self._position)]
        try:
            for answer in self._context.admin.delete_records(upto, request_timeout=5).values():
                answer.result()
        except KafkaException as error:  # The next checkpoint makes up for it.
            logger.warning("Could not trim %s: %s", self._log, error.args[0].str())


def _configure(network: Network, entry: Configure) -> Iterator[Output]:
    """Only a network's owner can refuse a setting at its start. Another worker's is passed over."""
    settings = entry.network(network.name)
    try:
        network.check_settings(settings)
    except GapmendError as error:
        logger.error("Keeping the old settings: %s", error)
    else:
        yield from network.configure(settings)
