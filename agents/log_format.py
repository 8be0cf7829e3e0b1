"""The internal log. Everything that a network does is a pure function of these entries.

A record is one byte of format version, then a MessagePack array of entries.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from gapmend.agents.decoding import ROW
from gapmend.models.errors import GapmendError
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.readings import Clock, Origin, Readings
from gapmend.models.settings import Settings, network_settings, to_plain

VERSION = 1
# Only the readings of one input record, which are never split, can make a larger one.
RECORD_BYTES = 900_000


class Batch(msgspec.Struct, tag="batch", array_like=True):
    """One network's readings from one source."""

    network: str
    source: str
    now_ms: int
    names: list[str]
    rows: bytes  # of type ROW

    def unpack(self) -> tuple[Readings, Origin]:
        rows = np.frombuffer(self.rows, ROW)
        series = rows["series"].astype(np.int64)
        return (
            Readings(self.names, series, rows["time_ms"].copy(), rows["value"].copy()),
            Origin(self.source, rows["offset"].copy(), self.now_ms),
        )


class Beat(msgspec.Struct, tag="clock", array_like=True):
    """An ingest agent's clock, for every network on the partition."""

    clock: Clock


class Configure(msgspec.Struct, tag="configure", array_like=True):
    """The settings of the worker that started last."""

    defaults: dict[str, Any] = {}
    networks: dict[str, dict[str, Any]] = {}

    @classmethod
    def of(cls, settings: Settings) -> Self:
        networks = {name: to_plain(section) for name, section in settings.networks.items()}
        return cls(to_plain(settings.defaults), networks)

    def network(self, name: str) -> NetworkSettings:
        return network_settings(self.networks.get(name, self.defaults))


class Reset(msgspec.Struct, tag="reset", array_like=True):
    network: str


Entry = Batch | Beat | Configure | Reset
_decoder = msgspec.msgpack.Decoder(list[Entry])


def batches(
    network: str, source: str, now_ms: int, names: Sequence[str], rows: NDArray[Any]
) -> Iterator[Batch]:
    """The rows in order, with only the names that they use, in pieces that fit in a record."""
    used, series = np.unique(rows["series"], return_inverse=True)
    own_names = [names[code] for code in used.tolist()]
    offset = rows["offset"]
    size = rows.nbytes + len(msgspec.msgpack.encode(own_names))
    if size > RECORD_BYTES and offset[0] != offset[-1]:
        middle = offset[len(rows) // 2]
        cut = offset.searchsorted(middle) or offset.searchsorted(middle, "right")
        yield from batches(network, source, now_ms, names, rows[:cut])
        yield from batches(network, source, now_ms, names, rows[cut:])
        return
    packed = bytearray(rows.data)
    np.frombuffer(packed, ROW)["series"] = series
    yield Batch(network, source, now_ms, own_names, bytes(packed))


def encode(entries: Iterable[Entry]) -> Iterator[bytes]:
    """As few records as hold the entries."""
    pieces: list[msgspec.Raw] = []
    size = 0
    for entry in entries:
        piece = msgspec.Raw(msgspec.msgpack.encode(entry))
        if pieces and size + len(piece) > RECORD_BYTES:
            yield bytes([VERSION]) + msgspec.msgpack.encode(pieces)
            pieces, size = [], 0
        pieces.append(piece)
        size += len(piece)
    if pieces:
        yield bytes([VERSION]) + msgspec.msgpack.encode(pieces)


def decode(record: bytes | None) -> list[Entry]:
    if record and record[0] == VERSION:
        try:
            return _decoder.decode(memoryview(record)[1:])
        except ValueError:
            pass
    raise GapmendError(
        f"the internal log holds a record that is not in format {VERSION}: upgrade gapmend if "
        "a newer one wrote it, and let no other program write to that topic"
    )
