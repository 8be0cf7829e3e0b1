"""Which partition of the internal log each network uses.

A hash of the name would leave some workers idle and others with several networks. So networks
take partitions in turn, in the order of a topic that every worker reads. A record there names a
network in its key; a null value, written by a reset, frees its place under the limit.
"""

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
                self._turns.setdefault(name, len(self._turns))
                self.partitions[name] = self.partition(name)
        self.position = end

    def ever_used(self, name: str) -> bool:
        return name in self._turns

    def partition(self, name: str) -> int:
        """A network's partition, even after a reset."""
        return self._turns[name] % self._partition_count

    def admit(self, name: str) -> bool:
        """Give a new network a partition. False if that would pass the limit."""
        if name not in self.partitions and len(self.partitions) < MAX_NETWORKS:
            self._write(name, b"")
        return name in self.partitions

    def release(self, name: str) -> None:
        self._write(name, None)

    def _write(self, name: str, value: bytes | None) -> None:
        self._sender.send(self._topic, value, name.encode(), on_delivery=self._sender.note)
        self._sender.flush()
        self.refresh()
