"""The record of the public input topic."""

from typing import Annotated

from msgspec import Meta, Struct

from gapmend.models.limits import MAX_MAGNITUDE, MAX_NAME_LENGTH, MAX_READINGS_PER_RECORD

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class Measurement(Struct, kw_only=True, gc=False):
    """One reading. Other fields are ignored."""

    series: Annotated[Name | None, Meta(description="Default: the record's key.")] = None
    time: Annotated[
        str | float | None,
        Meta(
            description="ISO 8601, UTC unless it says otherwise, or seconds or milliseconds "
            "since 1970. Default: the record's timestamp."
        ),
    ] = None
    value: Annotated[
        Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)] | None,
        Meta(description="Null means missing, and withdraws an earlier reading."),
    ]
    network: Name = "default"


MeasurementRecord = (
    Measurement | Annotated[list[Measurement], Meta(max_length=MAX_READINGS_PER_RECORD)]
)
