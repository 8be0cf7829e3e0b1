"""How the networks of one log partition are laid out in the state table.

    ["temperature","window/12",0]    chunk 0 of a part of the window
    ["temperature","pairs/SIO",0]    chunk 0 of one base series' PCC and CMS state
    ["","index",0]                   the settings, and each part's chunk count and checksum
    manifest                         format version, log position, and the index's checksum

This module only turns state into table writes and back. It knows nothing of Kafka or RocksDB.
"""

import struct
import time
import zlib
from collections.abc import Iterator

import msgspec
import orjson

from gapmend.agents.log_format import Configure
from gapmend.models.errors import GapmendError

VERSION = 1
MANIFEST = b"manifest"
# Kafka refuses records over 1 MiB by default.
CHUNK_BYTES = 900_000

Write = tuple[bytes, bytes | None]  # None deletes the key
_Seal = tuple[int, int]  # a part's number of chunks, and its CRC-32
_INDEX = ("", "index")
# Every version starts with its number, and ends with the CRC-32 of the rest.
_MANIFEST = struct.Struct("<HQII")


class DamagedError(Exception):
    """What is stored is not what was written."""


class Checkpoint(msgspec.Struct):
    """The last checkpoint: the state after all log records before `position`."""

    position: int = 0
    settings: Configure = msgspec.field(default_factory=Configure)
    seals: dict[str, dict[str, _Seal]] = {}  # by network and part
    index_chunks: int = 0
    size: int = 0  # bytes written for it
    written_at: float = msgspec.field(default_factory=time.time)

    @classmethod
    def take(cls, stored: dict[bytes, bytes]) -> "Checkpoint":
        """Read the manifest and index, and remove them from `stored`."""
        if not stored:
            return cls()
        manifest = stored.pop(MANIFEST, b"")
        if len(manifest) < 6 or manifest != _sealed(manifest[:-4]):
            raise DamagedError("the manifest is missing or fails its checksum")
        version = int.from_bytes(manifest[:2], "little")
        if version != VERSION:
            raise GapmendError(
                f"the stored state has format {version}, and this gapmend reads format {VERSION}; "
                "run the version that wrote it, or a later one"
            )
        _, position, chunks, checksum = _MANIFEST.unpack(manifest[:-4])
        index = _join(stored, *_INDEX, (chunks, checksum))
        shape = tuple[Configure, dict[str, dict[str, _Seal]], int, float]
        settings, seals, size, written_at = msgspec.msgpack.decode(index, type=shape)
        return cls(position, settings, seals, chunks, size, written_at)

    def take_parts(self, stored: dict[bytes, bytes], network: str) -> dict[str, bytes]:
        """Read what a network saved, and remove it from `stored`."""
        seals = self.seals[network]
        return {part: _join(stored, network, part, seal) for part, seal in seals.items()}

    def advance(
        self,
        position: int,
        settings: Configure,
        changes: dict[str, dict[str, bytes | None]],
        reset: set[str],
    ) -> tuple["Checkpoint", list[Write]]:
        """The next checkpoint, and the writes that lead to it, the manifest last.

        `changes` is emptied on the way, so that a large state is not held twice.
        """
        seals = {name: dict(parts) for name, parts in self.seals.items() if name not in reset}
        writes: list[Write] = []
        for network, parts in changes.items():
            own = seals.setdefault(network, {})
            for part in list(parts):
                content = parts.pop(part)
                if content is None:
                    own.pop(part, None)
                else:
                    own[part] = _cut(writes, network, part, content)
        size, now = sum(len(value or b"") for _, value in writes), time.time()
        index = _cut(writes, *_INDEX, msgspec.msgpack.encode((settings, seals, size, now)))
        following = Checkpoint(position, settings, seals, index[0], size, now)
        writes += [(key, None) for key in sorted({*self.keys()} - {*following.keys()})]
        writes.append((MANIFEST, _sealed(_MANIFEST.pack(VERSION, position, *index))))
        return following, writes

    def keys(self) -> Iterator[bytes]:
        yield from _keys(*_INDEX, self.index_chunks)
        for network, parts in self.seals.items():
            for part, (chunks, _) in parts.items():
                yield from _keys(network, part, chunks)


def _keys(network: str, part: str, chunks: int) -> list[bytes]:
    return [orjson.dumps((network, part, chunk)) for chunk in range(chunks)]


def _cut(writes: list[Write], network: str, part: str, content: bytes) -> _Seal:
    starts = range(0, len(content), CHUNK_BYTES)
    chunks = (content[start : start + CHUNK_BYTES] for start in starts)
    writes += zip(_keys(network, part, len(starts)), chunks, strict=True)
    return len(starts), zlib.crc32(content)


def _join(stored: dict[bytes, bytes], network: str, part: str, seal: _Seal) -> bytes:
    chunks, checksum = seal
    content = b"".join([stored.pop(key, b"") for key in _keys(network, part, chunks)])
    if zlib.crc32(content) != checksum:
        raise DamagedError(f"part {part!r} is incomplete or fails its checksum")
    return content


def _sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(4, "little")
