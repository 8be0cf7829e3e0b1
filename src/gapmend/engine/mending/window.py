"""The sliding window: every closed tick of every series, and what was published about it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.placing import SILENT, OffTick
from gapmend.models.arrays import Codes, Floats, Ints

# Ticks per stored chunk. Chunk `k` holds the ticks from `k * CHUNK` on.
CHUNK = 128

# A cell's state. The low bits are 0 unless the cell is missing; the numbers are stored.
PROVISIONAL, FINAL, AWAITED = 1, 2, 3
WITHHELD = 8  # plus the reason
STATUS = 31
RETRACTED = 32
# Set by a late reading, until the series' gaps have been revised.
WAS_OBSERVED, CHANGED = 64, 128

_BLANKS: dict[str, NDArray[Any]] = {
    "observed": np.array(np.nan),
    "usable": np.array(np.nan),
    "off_tick": np.array(SILENT, np.int32),
    "state": np.array(0, np.uint8),
}


class Window:
    """Ticks `first` up to, but without, `stop`, as arrays [tick, series] with row 0 at `first`.

    Rows before `first` stay in memory until their whole chunk has expired, so that a chunk is
    always stored whole.
    """

    def __init__(self, names: list[str], first: int) -> None:
        self.names = names
        self.first = self.stop = first
        self.unsaved: set[int] = set()
        # Tells a reader in another thread that rows may have shifted under its view.
        self.moves = 0
        self._base = first // CHUNK * CHUNK
        self._planes = {key: self._blank(key, CHUNK) for key in _BLANKS}

    def __len__(self) -> int:
        return self.stop - self.first

    @property
    def observed(self) -> Floats:
        return self._rows("observed", self.first, self.stop)

    @property
    def usable(self) -> Floats:
        """The observed values without spikes and stuck sensors."""
        return self._rows("usable", self.first, self.stop)

    @property
    def off_tick(self) -> OffTick:
        return self._rows("off_tick", self.first, self.stop)

    @property
    def state(self) -> Codes:
        return self._rows("state", self.first, self.stop)

    def cover(self, first: int, stop: int) -> None:
        """Grow to hold these ticks too. New cells are silent."""
        first, stop = min(first, self.first), max(stop, self.stop)
        if first < self._base or stop > self._base + len(self._planes["state"]):
            self._make_room(first // CHUNK * CHUNK, stop)
        for key, blank in _BLANKS.items():
            self._rows(key, self.stop, stop)[:] = blank
            if first < self.first:
                self._rows(key, first // CHUNK * CHUNK, self.first)[:] = blank
        self.touch(first, self.first)
        self.touch(self.stop, stop)
        self.first, self.stop = first, stop

    def touch(self, first: int, stop: int) -> None:
        """Note that these ticks changed."""
        if first < stop:
            self.unsaved.update(range(first // CHUNK, (stop - 1) // CHUNK + 1))

    def touch_rows(self, rows: Ints) -> None:
        chunks = (rows + self.first) // CHUNK
        self.unsaved.update(chunks[np.flatnonzero(np.diff(chunks, prepend=-(2**62)))].tolist())

    def reindex(self, names: list[str], old: Ints) -> None:
        self.names = names
        for key, plane in self._planes.items():
            self._planes[key] = pick_columns(plane, old, _BLANKS[key])

    def refined(self, factor: int, shift: int) -> "Window":
        """The same cells on a grid on which tick `t` has become `t * factor + shift`."""
        finer = Window(self.names, self.first * factor + shift)
        finer.cover(finer.first, (self.stop - 1) * factor + shift + 1)
        for key in _BLANKS:
            getattr(finer, key)[::factor] = getattr(self, key)
        return finer

    def save_chunk(self, chunk: int) -> dict[str, Any]:
        """The values in full, and of the other planes only the cells that differ from the usual."""
        first, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, self.stop)
        observed, usable, off_tick, state = (self._rows(key, first, stop) for key in _BLANKS)
        missing = np.isnan(observed)
        stamped = np.flatnonzero(off_tick != missing * _BLANKS["off_tick"])
        marked = np.flatnonzero(state != 0)
        return {
            "names": self.names,
            "observed": observed,
            "suspect": np.flatnonzero(np.isnan(usable) ^ missing).astype(np.int32),
            "stamped": stamped.astype(np.int32),
            "off_tick": off_tick.ravel()[stamped],
            "marked": marked.astype(np.int32),
            "state": state.ravel()[marked],
        }

    def make_room_to_load(self, stop: int) -> None:
        self._make_room(self._base, stop)
        self.stop = stop

    def load_chunk(self, chunk: int, saved: dict[str, Any], old: Ints | None) -> None:
        """`old` picks the columns, if they have changed since the chunk was saved."""
        observed = saved["observed"]
        planes = {
            "observed": observed,
            "usable": observed.copy(),
            "off_tick": np.isnan(observed) * _BLANKS["off_tick"],
            "state": np.zeros(observed.shape, np.uint8),
        }
        planes["usable"].ravel()[saved["suspect"]] = np.nan
        planes["off_tick"].ravel()[saved["stamped"]] = saved["off_tick"]
        planes["state"].ravel()[saved["marked"]] = saved["state"]
        for key, plane in planes.items():
            rows = self._rows(key, chunk * CHUNK, chunk * CHUNK + len(plane))
            rows[:] = plane if old is None else pick_columns(plane, old, _BLANKS[key])

    def _rows(self, key: str, first: int, stop: int) -> NDArray[Any]:
        return self._planes[key][first - self._base : stop - self._base]

    def _blank(self, key: str, rows: int) -> NDArray[Any]:
        return np.full((rows, len(self.names)), _BLANKS[key])

    def _make_room(self, base: int, stop: int) -> None:
        """Slide the rows to the front of the buffers, or into larger ones, once in a while."""
        kept = max(base, self._base)
        needed = stop - base
        in_place = base >= self._base and needed + needed // 16 <= len(self._planes["state"])
        self.moves += in_place  # Otherwise, those who watch go on reading the old buffers.
        for key, plane in self._planes.items():
            rows = self._rows(key, kept, self.stop).reshape(-1)
            if not in_place:
                spare = max(needed // 8, min(needed, 2**22 // max(len(self.names), 1)))
                plane = np.empty((needed + spare, len(self.names)), plane.dtype)
                plane[: kept - base] = _BLANKS[key]
            # In one dimension NumPy moves overlapping memory without a copy.
            plane[kept - base :].reshape(-1)[: len(rows)] = rows
            self._planes[key] = plane
        self._base = base


def positions(names: list[str], among: list[str]) -> Ints:
    """Where each name stands in `among`, or -1."""
    index = {name: position for position, name in enumerate(among)}
    return np.array([index.get(name, -1) for name in names], np.int64)


def pick_columns(rows: NDArray[Any], old: Ints, blank: Any = np.nan) -> NDArray[Any]:
    """Column `i` is the one that was `old[i]`, or blank where that is -1."""
    if not rows.shape[1]:
        return np.full((len(rows), len(old)), blank, rows.dtype)
    picked = rows.take(old, axis=1)
    picked[:, old < 0] = blank
    return picked
