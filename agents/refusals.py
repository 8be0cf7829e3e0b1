"""Dead letters for readings that the engine refuses. The log has only their offsets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from confluent_kafka.admin import AdminClient

from gapmend.agents import clients
from gapmend.agents.clients import Reader
from gapmend.agents.dead_letters import DeadLetter
from gapmend.agents.sources import Source
from gapmend.models.readings import Refusal
from gapmend.models.settings import Settings
from gapmend.models.times import format_time

# Reading past this many other records is quicker than another fetch.
_LONGEST_SKIP = 5000


class RefusedRecords:
    def __init__(self, settings: Settings, admin: AdminClient) -> None:
        self._admin = admin
        self._reader = Reader(settings)

    def fetch(self, refusals: Iterable[Refusal]) -> Iterator[DeadLetter]:
        """One dead letter for each record, with the reason for its first refused reading."""
        by_source: dict[str, dict[int, Refusal]] = defaultdict(dict)
        for refusal in refusals:
            by_source[refusal.source].setdefault(refusal.offset, refusal)
        for name, wanted in by_source.items():
            source = Source.parse(name)
            for start, stop in self._stretches(source, sorted(wanted)):
                for message in self._reader.read(source.topic, source.partition, start, stop):
                    if found := wanted.pop(message.offset(), None):
                        yield DeadLetter.of(message, found.cause, found.reason)
            for offset, gone in wanted.items():
                reading = f"{gone.series!r} at {format_time(gone.time_ms)}"
                reason = f"{gone.reason} (the input no longer holds the record, of {reading})"
                yield DeadLetter(gone.cause, reason, source.topic, source.partition, offset)

    def _stretches(self, source: Source, offsets: list[int]) -> list[list[int]]:
        topic_id, _ = clients.describe(self._admin, [source.topic]).get(source.topic, ("", 0))
        if topic_id != source.topic_id:
            return []
        stretches: list[list[int]] = []
        for offset in filter(
            self._reader.span(source.topic, source.partition).__contains__, offsets
        ):
            if stretches and offset - stretches[-1][1] < _LONGEST_SKIP:
                stretches[-1][1] = offset + 1
            else:
                stretches.append([offset, offset + 1])
        return stretches
