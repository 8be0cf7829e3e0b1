"""The formats of `[[inputs]]`: other producers' JSON, read by dotted paths."""

from collections.abc import Iterator
from typing import Any

import msgspec
import orjson

from gapmend.agents.decoding import Format, UnusableError
from gapmend.models.errors import GapmendError
from gapmend.models.measurement import Measurement
from gapmend.models.settings import Input
from gapmend.models.times import EPOCH_SECONDS_BELOW

_ABSENT = object()


def input_format(spec: Input) -> Format:
    if spec.preset is None and not spec.values:
        raise GapmendError(
            f"bad setting inputs: topic {spec.topic!r} needs a `preset`, or `values` like "
            '{"data.temp" = "temperature"}'
        )
    layout = _Telegraf(spec) if spec.preset == "telegraf" else _Paths(spec)
    return Format(layout.split, layout.read)


class _Paths:
    """A record is one object or an array of them, each with any of the listed values."""

    def __init__(self, spec: Input) -> None:
        self._series, self._time, self._values = spec.series, spec.time, spec.values

    def split(self, payload: bytes) -> list[Any]:
        pieces: list[Any] = []
        for entry in self._entries(orjson.loads(payload)):
            # An entry without any value is still one piece, for `read` to refuse.
            pieces += [(entry, *found) for found in self._quantities(entry)] or [None]
        return pieces

    def read(self, piece: tuple[Any, str, str, Any] | None) -> Measurement:
        if piece is None:
            wanted = ", ".join(f"`{path}`" for path in self._values) or "a number in `fields`"
            raise UnusableError("not-a-reading", f"none of these is in the record: {wanted}")
        entry, path, network, value = piece
        fields = {
            "value": value,
            "series": _required(entry, self._series, "series"),
            "time": self._stamp(_required(entry, self._time, "time")),
            "network": network,
        }
        try:
            return msgspec.convert(fields, Measurement)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at ")
            paths = {"`$.series`": self._series, "`$.time`": self._time}
            reason = f"{problem} - at `{paths.get(place, path)}`"
            raise UnusableError("not-a-reading", reason) from None

    def _entries(self, document: Any) -> list[Any]:
        return document if isinstance(document, list) else [document]

    def _quantities(self, entry: Any) -> Iterator[tuple[str, str, Any]]:
        for path, network in self._values.items():
            if (value := _find(entry, path)) is not _ABSENT:
                yield path, network, value

    def _stamp(self, written: Any) -> Any:
        return written


class _Telegraf(_Paths):
    """Telegraf's JSON output, single or batched. Without `values`, every numeric field counts."""

    def __init__(self, spec: Input) -> None:
        self._series = spec.series or "tags.host"
        self._time = spec.time or "timestamp"
        self._values = {
            f"fields.{path.removeprefix('fields.')}": network
            for path, network in spec.values.items()
        }

    def _entries(self, document: Any) -> list[Any]:
        batch = _find(document, "metrics")
        return super()._entries(batch if isinstance(batch, list) else document)

    def _quantities(self, entry: Any) -> Iterator[tuple[str, str, Any]]:
        if self._values:
            yield from super()._quantities(entry)
            return
        name, fields = _find(entry, "name"), _find(entry, "fields")
        if isinstance(name, str) and isinstance(fields, dict):
            for field, value in fields.items():
                if type(value) in (int, float):
                    yield f"fields.{field}", f"{name}_{field}", value

    def _stamp(self, written: Any) -> Any:
        # `json_timestamp_units` can also be microseconds or nanoseconds.
        while type(written) is int and written >= EPOCH_SECONDS_BELOW * 1000:
            written //= 1000
        return written


def _required(entry: Any, path: str | None, cause: str) -> Any:
    """None where no path is set, which leaves it to the record's key or timestamp."""
    if path is None:
        return None
    found = _find(entry, path)
    if found is _ABSENT or found is None:
        raise UnusableError(cause, f"the record has no `{path}` for its {cause}")
    return found


def _find(node: Any, path: str) -> Any:
    """A number in the path picks from an array. The last key may hold dots, as "pm2.5" does."""
    if isinstance(node, dict) and path in node:
        return node[path]
    step, _, rest = path.partition(".")
    if isinstance(node, dict) and step in node:
        return _find(node[step], rest)
    if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
        return _find(node[int(step)], rest) if rest else node[int(step)]
    return _ABSENT
