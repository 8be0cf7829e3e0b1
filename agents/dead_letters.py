"""A refused record, and its form on the `dead-letters` topic."""

from dataclasses import dataclass, replace
from typing import Any, Self

# With its headers, a dead letter cut to this fits in Kafka's default limit of 1 MiB.
SAFE_BYTES = 1_000_000
_LONGEST_REASON = 500
_EXCERPT_BYTES = 500


@dataclass(frozen=True)
class DeadLetter:
    cause: str  # one of a few fixed words, fit for a metric's label
    reason: str
    topic: str
    partition: int
    offset: int
    # These are missing if the input topic no longer had the record when the engine refused it.
    timestamp_ms: int = -1
    key: bytes | None = None
    value: bytes | None = None

    @classmethod
    def of(cls, message: Any, cause: str, reason: str) -> Self:
        place = message.topic(), message.partition(), message.offset()
        content = message.timestamp()[1], message.key(), message.value()
        return cls(cause, reason[:_LONGEST_REASON], *place, *content)

    def excerpt(self) -> Self:
        """Small enough to keep in memory."""
        key, value = (part and part[:_EXCERPT_BYTES] for part in (self.key, self.value))
        return replace(self, key=key, value=value)

    def record(self, most_bytes: int) -> dict[str, Any]:
        """Keyword arguments for `produce`."""
        key = self.key and self.key[: most_bytes // 2]
        value = self.value and self.value[: most_bytes - len(key or b"")]
        headers = {
            "reason": self.reason,
            "cause": self.cause,
            "topic": self.topic,
            "partition": str(self.partition),
            "offset": str(self.offset),
            "timestamp": str(self.timestamp_ms),
        }
        if (key, value) != (self.key, self.value):
            headers["truncated"] = str(len(self.key or b"") + len(self.value or b""))
        return {"key": key, "value": value, "headers": headers}
