"""The record of the public input topic, and the headers that it gets if it is refused."""

from typing import Annotated

from msgspec import Meta, Struct

from gapmend.models.limits import MAX_MAGNITUDE, MAX_NAME_LENGTH

Value = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
# Only stated here. Ingest checks each distinct name once, rather than in every record.
Name = Annotated[str, Meta(extra_json_schema={"pattern": r"\S", "maxLength": MAX_NAME_LENGTH})]
Digits = Annotated[str, Meta(pattern=r"^-?\d+$")]


class Measurement(Struct, gc=False):
    """One reading. `series` defaults to the record's key, and `time` to its timestamp.

    `time` is ISO 8601, or seconds or milliseconds since 1970. A null `value` means missing.
    """

    value: Value | None
    series: Name | int | None = None
    time: str | float | None = None
    network: Name | None = None


class DeadLetterHeaders(Struct):
    """A dead letter's headers, as text. Its key and value are the refused record's own bytes."""

    reason: str
    cause: str
    topic: str
    partition: Digits
    offset: Digits
    timestamp: Digits | None = None
    truncated: Digits | None = None
