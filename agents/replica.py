"""One partition of the state table: RocksDB as a cache of what the changelog has committed."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from gapmend.agents.checkpoints import MANIFEST, DamagedError, Write
from gapmend.agents.clients import Reader
from gapmend.agents.faust_fixes import StateTable
from gapmend.agents.publisher import MARK
from gapmend.agents.status import Status

logger = logging.getLogger(__name__)

T = TypeVar("T")
# The changelog's topic id, and the offset of the last manifest applied. It is written after that
# checkpoint's chunks, so a crash in between only has them applied again.
_APPLIED = b"applied"


class Replica:
    """Open it only after fencing other writers, so that the changelog stands still."""

    def __init__(
        self, table: StateTable, partition: int, changelog_id: str, status: Status
    ) -> None:
        self.mark = 0
        self._status = status
        self._table, self._partition, self._changelog_id = table, partition, changelog_id

    def load(self, reader: Reader, read: Callable[[dict[bytes, bytes], bool], T]) -> T:
        """Catch up, and `read` all keys and values. On damage, once more from the changelog alone.

        `read` is also told whether this is the last try.
        """
        try:
            return read(self._restore(reader), False)
        except DamagedError as error:
            logger.warning(
                "Local state of partition %d is damaged (%s); rebuilding it from the changelog",
                *(self._partition, error),
            )
        self._table.wipe(self._partition)
        return read(self._restore(reader), True)

    def apply(self, writes: Iterable[Write], offset: int) -> None:
        """Store a committed checkpoint. `offset` lies between its manifest and its mark."""
        database = self._table.open(self._partition)
        for key, value in writes:
            _write(database, key, value)
        database[_APPLIED] = f"{self._changelog_id} {offset}".encode()

    def discard(self, keys: Iterable[bytes]) -> None:
        """Compaction may have dropped these keys' tombstones while the worker was away."""
        database = self._table.open(self._partition)
        for key in keys:
            del database[key]

    def close(self) -> None:
        self._table.close(self._partition)

    def _restore(self, reader: Reader) -> dict[bytes, bytes]:
        topic = self._table.changelog_topic.get_topic_name()
        held = reader.span(topic, self._partition)
        database, applied = self._local(self._open)
        if not applied < held.stop:
            raise DamagedError("it is ahead of the changelog")
        for message in reader.read(topic, self._partition, max(applied, held.start), held.stop):
            key, value = message.key(), message.value()
            self._status.recovery_progress_at = time.time()
            if key == MARK:
                self.mark = int(value)
            elif key == MANIFEST:
                self.apply([(key, value)], message.offset())
            else:
                _write(database, key, value)
        stored: dict[bytes, bytes] = self._local(lambda: dict(database.items()))
        if stored.pop(_APPLIED, None) is None and applied >= 0:
            raise DamagedError("RocksDB cannot list its keys")
        return stored

    def _open(self) -> tuple[Any, int]:
        database: Any = self._table.open(self._partition)
        topic_id, offset = database.get(_APPLIED, b" -1").decode().split(" ")
        if topic_id not in ("", self._changelog_id):
            raise DamagedError("it belongs to another cluster, or to a deleted changelog")
        return database, int(offset)

    @staticmethod
    def _local(action: Callable[[], T]) -> T:
        try:
            return action()
        except Exception as error:  # RocksDB's binding raises nothing more specific.
            raise DamagedError(str(error)) from error


def _write(database: Any, key: bytes, value: bytes | None) -> None:
    if value is None:
        del database[key]
    else:
        database[key] = value
