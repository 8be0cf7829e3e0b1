"""What a user can say about a table, where it cannot speak for itself."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """docs/files.md explains each option. Whatever is left unset is worked out from the table."""

    time: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    quantity: str | None = None
    ignore: tuple[str, ...] = ()
    time_format: str | None = None
    timezone: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    file_per_station: bool | None = None
    drop_invalid: bool = False
