"""Every place where gapmend departs from stock Faust 0.15.3, each with its reason.

This is the only module that touches Faust's private names, which is why its version is pinned.
"""

import asyncio
import logging
import shutil
from pathlib import Path
from typing import Any, cast

import faust
import rocksdict
from aiokafka.errors import KafkaConnectionError
from faust.app import base
from faust.assignor import PartitionAssignor
from faust.assignor.client_assignment import ClientAssignment
from faust.stores import rocksdb
from faust.transport.drivers import aiokafka as driver
from faust.types import StoreT, TopicT, TransportT

from gapmend.agents.clients import SESSION_TIMEOUT_S

logger = logging.getLogger(__name__)
# Its services log under the name of the module that defines them, which would pass for ours.
_LIBRARY_LOG = logging.getLogger("faust")


class App(faust.App):
    logger = _LIBRARY_LOG

    class BootStrategy(base.BootStrategy):
        # Its producer only logs a failed delivery, and has no working transactions.
        enable_kafka_producer = False

    def _new_transport(self) -> TransportT:
        return _Transport(self.conf.broker_consumer, self)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _LIBRARY_LOG

    async def on_start(self) -> None:
        """Faust outlasts a broker that goes away at any other moment, but would crash here."""
        while True:
            try:
                return await super().on_start()
            except KafkaConnectionError as error:
                logger.warning("Waiting for Kafka: %s", error)
                await cast(Any, self._consumer).stop()
                await asyncio.sleep(1)


class _Transport(driver.Transport):
    class Consumer(driver.Consumer):
        logger = _LIBRARY_LOG

        def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
            return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class Assignor(PartitionAssignor):
    """Deals the log's partitions out in turn, and leaves the changelog to `StateTable`.

    Faust hands out runs of neighbouring partitions, which would put the first few networks, and
    often those are all, on one worker.
    """

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        self._update_member_urls(
            {member: self._get_client_metadata(told) for member, told in member_metadata.items()}
        )
        # By address, so that a restarted worker gets back the partitions that it has on disk.
        members = sorted(member_metadata, key=lambda member: (self._member_urls[member], member))
        (log,) = {*member_metadata[members[0]].subscription} - self.app.tables.changelog_topics
        partitions = sorted(cluster.partitions_for_topic(log) or ())
        shares = {
            member: ClientAssignment(actives={log: partitions[turn :: len(members)]}, standbys={})
            for turn, member in enumerate(members)
        }
        owners = self._get_external_topic_distribution(shares)
        return self._protocol_assignments(shares, {}, owners, {log: 0})


class StateTable(faust.Table[bytes, bytes]):
    """A RocksDB table whose changelog is written and read in transactions, by `Replica`.

    Faust would send changes without awaiting them and from a producer that cannot be fenced, so a
    paused worker could delete what its successor relies on. Its recovery reads aborted records,
    waits for ever behind a transaction marker, and cannot rebuild one damaged partition.
    """

    logger = _LIBRARY_LOG

    def _new_store(self) -> StoreT[bytes, bytes]:
        store = rocksdb.Store("rocksdb:", self.app, self, table_name=self.name, loop=self.loop)
        store.rocksdb_options = _StoreOptions(
            # Faust's defaults let each partition take over 2 GB of memory.
            write_buffer_size=16 * 2**20,
            max_write_buffer_number=2,
            block_cache_size=2**20,
            max_open_files=100,
        )
        return store

    def open(self, partition: int) -> rocksdict.Rdict:
        """Table access through Faust needs a current event, which start and SIGTERM lack."""
        database = cast(rocksdict.Rdict, self._store_itself._db_for_partition(partition))
        unlogged = rocksdict.WriteOptions()
        unlogged.disable_wal = True  # type: ignore[assignment, method-assign]
        database.set_write_options(unlogged)  # The changelog is the write-ahead log.
        return database

    def close(self, partition: int) -> None:
        """Faust leaves closing, and so the last flush, to the garbage collector."""
        database: Any = self._store_itself._dbs.pop(partition, None)
        if database is not None:
            database.close()

    def wipe(self, partition: int) -> None:
        self._store_itself._dbs.pop(partition, None)
        shutil.rmtree(self._store_itself.partition_path(partition), ignore_errors=True)

    async def on_rebalance(self, *_: Any, **__: Any) -> None:
        """Faust would open and close databases while the recovery agent's thread uses them."""

    @property
    def _store_itself(self) -> rocksdb.Store:
        return cast(rocksdb.Store, self.data)


class _StoreOptions(rocksdb.RocksDBOptions):
    def as_options(self) -> Any:
        options: Any = super().as_options()
        # RocksDB's own log would grow without end.
        options.set_max_log_file_size(2**18)
        options.set_keep_log_file_num(2)
        # Sums and weights do not compress.
        options.set_compression_type(rocksdict.DBCompressionType.none())
        # Large values get files of their own, which compaction seldom has to copy.
        options.set_enable_blob_files(True)
        options.set_min_blob_size(4096)
        options.set_enable_blob_gc(True)
        return options


def app_options(folder: Path) -> dict[str, Any]:
    return {
        "datadir": folder,
        "tabledir": folder / "tables",
        "store": "rocksdb://",
        "Table": StateTable,
        "PartitionAssignor": Assignor,
        "table_standby_replicas": 0,
        # It would create topics with one copy and a week's retention.
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "broker_session_timeout": SESSION_TIMEOUT_S,
        "broker_heartbeat_interval": 1,
        # The state says where to resume, and a shard fetches what it lacks by offset.
        "consumer_auto_offset_reset": "latest",
        # The default of 4,096 would be gigabytes of log records.
        "stream_buffer_maxsize": 64,
        "stream_wait_empty": False,
        # These pages would show all stored state to anyone who can reach the port.
        "web_tables_enabled": False,
        "web_router_enabled": False,
    }


def log_topic(app: faust.App, name: str) -> TopicT:
    """Commits no offsets. Faust's would run ahead of the state, and it dies if one fails."""
    return app.topic(name, key_serializer="raw", value_serializer="raw", acks=False)


def failure(app: faust.App) -> BaseException | None:
    """A crashed app only stops quietly, and its own worker then exits with status 0 or hangs."""
    return app.crash_reason
