"""From input records to readings. What cannot be used is set aside with its reason."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from gapmend.agents.dead_letters import DeadLetter
from gapmend.models import limits
from gapmend.models.errors import GapmendError
from gapmend.models.measurement import Measurement
from gapmend.models.settings import DEFAULT_NETWORK
from gapmend.models.times import parse_time

K = TypeVar("K")
V = TypeVar("V")

ROW = np.dtype([("offset", "<i8"), ("time_ms", "<i8"), ("value", "<f8"), ("series", "<i4")])
_pack_row = struct.Struct("<qqdi").pack
_YEARS_MS = range(parse_time("1700-01-01"), parse_time("2300-01-01"))
_LONGEST_STAMP = 64
_MOST_REMEMBERED = 100_000


class UnusableError(ValueError):
    """Why a record, or a reading in it, is refused. `cause` is one of a few fixed words."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclass(frozen=True)
class Format:
    """How a topic's records hold readings.

    `split` gives a record's one measurement, or pieces for `read` to make measurements of. So one
    bad reading does not take the others in its record with it.
    """

    split: Callable[[bytes], Measurement | list[Any]]
    read: Callable[[Any], Measurement]


MEASUREMENTS = Format(
    msgspec.json.Decoder(Measurement | list[msgspec.Raw]).decode,
    msgspec.json.Decoder(Measurement).decode,
)


@dataclass
class Decoded:
    rows: dict[str, NDArray[Any]] = field(default_factory=dict)  # by network, of type ROW
    names: Sequence[str] = ()  # what the rows' `series` stands for
    dead_letters: list[DeadLetter] = field(default_factory=list)
    records: int = 0
    refused: int = 0  # readings; a record that cannot be split counts as one
    skipped: int = 0  # tombstones and empty arrays


class _Memo(dict[K, V], Generic[K, V]):
    """Like `functools.cache`, at the price of a plain look-up."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, key: K) -> V:
        value = self[key] = self._function(key)
        return value


class Decoder:
    """Checks each distinct stamp and name once, which is most of why ingest is quick."""

    def __init__(self, admit: Callable[[str], bool]) -> None:
        """`admit` is asked about the network of each series that is new since the last `forget`."""
        self._admit = admit
        self.forget()

    def forget(self) -> None:
        self._names: list[str] = []
        self._network_of: list[int] = []
        self._networks: list[str] = []
        self._times = _Memo(_time_ms)
        self._codes = _Memo(self._add_network)

    def decode(self, messages: Iterable[Message], form: Format) -> Decoded:
        """`messages` come from one partition, in order."""
        if len(self._names) + len(self._networks) + len(self._times) > _MOST_REMEMBERED:
            self.forget()
        decoded = Decoded(names=self._names)
        rows: list[bytes] = []
        split, times, codes = form.split, self._times, self._codes
        most_bytes = limits.MAX_RECORD_BYTES
        records = 0
        for message in messages:
            records += 1
            payload = message.value()
            if payload is None:
                decoded.skipped += 1
                continue
            try:
                if len(payload) > most_bytes:
                    raise _too_large(len(payload), most_bytes, "bytes")
                found: Any = split(payload)
                pieces: Sequence[Any] = (found,)
                if type(found) is list:
                    pieces = found
                    decoded.skipped += not pieces
                    if len(pieces) > limits.MAX_READINGS_PER_RECORD:
                        raise _too_large(len(pieces), limits.MAX_READINGS_PER_RECORD, "readings")
            except (ValueError, RecursionError) as error:
                decoded.refused += 1
                decoded.dead_letters.append(DeadLetter.of(message, *_explain(error)))
                continue
            refused_before = decoded.refused
            for piece in pieces:
                try:
                    reading: Measurement = piece if piece is found else form.read(piece)
                    stamp, series, value = reading.time, reading.series, reading.value
                    rows.append(
                        _pack_row(
                            message.offset(),
                            _record_time_ms(message) if stamp is None else times[stamp],
                            math.nan if value is None else value,
                            codes[reading.network][message.key() if series is None else series],
                        )
                    )
                except (ValueError, RecursionError) as error:
                    if decoded.refused == refused_before:
                        cause, reason = _explain(error)
                        if len(pieces) > 1:
                            reason = f"reading {pieces.index(piece) + 1} of {len(pieces)}: {reason}"
                        decoded.dead_letters.append(DeadLetter.of(message, cause, reason))
                    decoded.refused += 1
        decoded.records = records
        decoded.rows = self._by_network(np.frombuffer(b"".join(rows), ROW))
        return decoded

    def _by_network(self, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if not len(rows):
            return {}
        if len(self._networks) == 1:
            return {self._networks[0]: rows}
        network = np.array(self._network_of, np.int32)[rows["series"]]
        order = np.argsort(network, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(network[order])) + 1)
        return {self._networks[network[group[0]]]: rows.take(group) for group in groups}

    def _add_network(self, written: str | None) -> _Memo[Any, int]:
        if written is None:
            return self._codes[DEFAULT_NETWORK]
        self._networks.append(_name(written, "network"))
        return _Memo(partial(self._add_series, len(self._networks) - 1))

    def _add_series(self, network: int, written: str | int | bytes | None) -> int:
        if written is None:
            raise UnusableError("series", "the record has neither a `series` nor a key")
        if isinstance(written, str):
            name = _name(written, "series")
            if not self._admit(self._networks[network]):
                raise _no_room(self._networks[network])
            self._names.append(name)
            self._network_of.append(network)
            return len(self._names) - 1
        try:
            text = written.decode() if isinstance(written, bytes) else str(written)
        except UnicodeDecodeError:
            raise UnusableError(
                "series", "there is no `series`, and the key is not UTF-8"
            ) from None
        return self._codes[self._networks[network]][text]


def _name(text: str, cause: str) -> str:
    if not text.strip():
        raise UnusableError(cause, f"the {cause} name is empty")
    if len(text) > limits.MAX_NAME_LENGTH:
        raise UnusableError(cause, f"the {cause} name is over {limits.MAX_NAME_LENGTH} characters")
    return text


def _time_ms(stamp: str | float) -> int:
    if isinstance(stamp, str) and len(stamp) > _LONGEST_STAMP:
        raise UnusableError("time", f"the time is over {_LONGEST_STAMP} characters")
    # "1701011200000" is also a date in ISO 8601's compact form.
    if isinstance(stamp, str) and stamp[:9].isdecimal() and len(stamp) > len("20250101"):
        raise UnusableError("time", f"the time {stamp!r} is ambiguous; send a number unquoted")
    try:
        time_ms = parse_time(stamp)
    except GapmendError as error:
        raise UnusableError("time", str(error)) from None
    if time_ms not in _YEARS_MS:
        raise UnusableError("time", f"the time {stamp!r} is not in the years 1700 to 2299")
    return time_ms


def _record_time_ms(message: Message) -> int:
    time_ms = message.timestamp()[1]
    if not 0 <= time_ms < _YEARS_MS.stop:
        raise UnusableError("time", "there is no `time`, and the record has no usable timestamp")
    return time_ms


def _too_large(amount: int, limit: int, unit: str) -> UnusableError:
    return UnusableError("too-large", f"the record has {amount:,} {unit}; the limit is {limit:,}")


def _no_room(network: str) -> UnusableError:
    reason = f"network {network!r} is past the limit of {limits.MAX_NETWORKS:,}"
    return UnusableError("too-many-networks", f"{reason}; make room with `gapmend reset`")


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, UnusableError):
        return error.cause, str(error)
    if isinstance(error, RecursionError):
        return "too-large", "the JSON is nested too deeply"
    if isinstance(error, msgspec.ValidationError):
        return "not-a-reading", str(error)
    return "not-json", f"not valid JSON in UTF-8: {error}"
