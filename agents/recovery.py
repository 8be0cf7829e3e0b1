"""The recovery agent's work: keep a shard open for each partition that this worker owns.

All of it runs on one thread, so the engine never holds up heartbeats or web views.
"""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import KafkaException

from gapmend.agents import clients
from gapmend.agents.publisher import Publisher
from gapmend.agents.shard import Context, Shard
from gapmend.agents.topics import Topics

logger = logging.getLogger(__name__)

# Time for a fenced worker to learn that it has lost the partition, before it fences in return.
_RETRY_AFTER_S = 3
_LONGEST_HOLD_S = 0.5


class Recovery:
    def __init__(self, context: Context) -> None:
        self.assigned: frozenset[int] | None = None  # set from the event loop; None in a rebalance
        self._context = context
        self._shards: dict[int, Shard] = {}
        self._retry_at: dict[int, float] = {}
        self._has_been_ready = False

    def take(self, partition: int, offset: int, record: bytes | None, more_waiting: bool) -> None:
        if partition in self._shards:
            with self._guard(partition):
                self._shards[partition].take(offset, record)
        self._commit(_LONGEST_HOLD_S if more_waiting else 0)

    def tend(self) -> None:
        """Close the shards that went to other workers, and open those that are missing."""
        self._commit(0)
        assigned = self.assigned
        if assigned is None:
            return
        for partition in self._shards.keys() - assigned:
            self._shards.pop(partition).close()
        for partition, shard in list(self._shards.items()):
            with self._guard(partition):
                shard.catch_up_if_stalled()
        if not assigned:
            self._context.status.recovery_progress_at = None
        missing = sorted(assigned - self._shards.keys())
        if missing:
            self._context.status.ready = False
            self._open([each for each in missing if self._retry_at.get(each, 0) < time.monotonic()])
        if assigned == self._shards.keys():
            if not self._has_been_ready:
                self._check_settings()
            self._context.status.ready = self._has_been_ready = True

    def drain(self) -> None:
        """Apply all that is in the log, and checkpoint."""
        log = Topics(self._context.settings).readings
        for partition, shard in list(self._shards.items()):
            with self._guard(partition):
                shard.catch_up(self._context.reader.span(log, partition).stop)
                shard.checkpoint()
                self._shards.pop(partition).close()

    def _open(self, partitions: list[int]) -> None:
        context, start = self._context, time.monotonic()
        # Fencing is mostly waiting, so it is done for all at once.
        with ThreadPoolExecutor(16) as pool:
            fences = {
                partition: pool.submit(Publisher, context.settings, partition, context.status)
                for partition in partitions
            }
        for partition, fence in fences.items():
            with self._guard(partition):
                shard = self._shards[partition] = Shard(context, partition, fence.result())
                shard.recover()
        if opened := [str(each) for each in partitions if each in self._shards]:
            seconds = time.monotonic() - start
            logger.info("Took over partitions %s of the log in %.2f s", ", ".join(opened), seconds)

    def _check_settings(self) -> None:
        for shard in self._shards.values():
            for name, network in shard.networks.items():
                network.check_settings(self._context.settings.network(name))

    def _commit(self, older_than_s: float) -> None:
        for partition, shard in list(self._shards.items()):
            with self._guard(partition):
                shard.commit(older_than_s)

    @contextmanager
    def _guard(self, partition: int) -> Iterator[None]:
        """Fenced, timed out or cut off: whichever it was, Kafka holds the truth."""
        try:
            yield
        except KafkaException as error:
            clients.raise_if_incurable(error)
            logger.warning("Partition %d is set aside after: %s", partition, error.args[0].str())
            self._retry_at[partition] = time.monotonic() + _RETRY_AFTER_S
            self._context.status.ready = False
            if shard := self._shards.pop(partition, None):
                shard.close()
