"""Which partition of the internal log each network uses.

A hash of the name would leave some workers idle and others with several networks. So networks
take partitions in turn, in the order of a topic that every worker reads. A record there names a
network in its key; a null value, written by a reset, frees its place under the limit.
"""

from collections.abc import Iterable

from gapmend.agents.clients import Reader, Sender
from gapmend.agents.topics import Topics
from gapmend.models.limits import MAX_NETWORKS
from gapmend.models.settings import Settings


class Registry:
    def __init__(self, settings: Settings, partition_count: int, sender: Sender) -> None:
        self.partitions: dict[str, int] = {}  # of the networks in use
        self.position = 0
        self._topic = Topics(settings).networks
        self._partition_count = partition_count
        self._reader = Reader(settings)
        self._sender = sender
        # Also those that were reset: their readings may still be on the way to their partition.
        self._turns: dict[str, int] = {}

    def refresh(self) -> None:
        end = self._reader.span(self._topic, 0).stop
        for message in self._reader.read(self._topic, 0, self.position, end):
            name = message.key().decode()
            if message.value() is None:
                self.partitions.pop(name, None)
            elif len(self.partitions) < MAX_NETWORKS:
                turn = self._turns.setdefault(name, len(self._turns))
                self.partitions[name] = turn % self._partition_count
        self.position = end

    def ever_used(self, name: str) -> int | None:
        """A network's partition, even after a reset."""
        return self._turns[name] % self._partition_count if name in self._turns else None

    def admit(self, names: Iterable[str]) -> None:
        """Give partitions to the new ones, as far as the limit allows."""
        new = sorted({*names} - self.partitions.keys())
        self._write(new[: MAX_NETWORKS - len(self.partitions)], b"")

    def release(self, name: str) -> None:
        self._write([name], None)

    def _write(self, names: list[str], value: bytes | None) -> None:
        for name in names:
            self._sender.send(self._topic, value, name.encode(), on_delivery=self._sender.note)
        if names:
            self._sender.flush()
            self.refresh()
