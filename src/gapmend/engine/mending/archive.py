"""The estimates that were published, kept beside the window for those who watch."""

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.mending.window import CHUNK
from gapmend.engine.recovery.method import Estimates
from gapmend.models.arrays import Floats, Ints

# A cell is `tick * _STRIDE + series`; its figures are the value, lower and upper edge.
_STRIDE = 1 << 16
Entries = tuple[Ints, NDArray[np.float32]]
_LARGEST = float(np.finfo(np.float32).max)


class Archive:
    """Sparse, by chunk of the window, and in single precision. A cell's last entry counts."""

    def __init__(self) -> None:
        self._chunks: dict[int, list[Entries]] = {}

    def note(self, ticks: Ints, series: Ints, estimates: Estimates) -> None:
        figures = np.stack([estimates.value, estimates.lower, estimates.upper], axis=1)
        self._add(ticks * _STRIDE + series, figures.clip(-_LARGEST, _LARGEST).astype(np.float32))

    def of_series(self, series: int, first: int, stop: int) -> Floats:
        """[tick, 3] for these ticks. Only cells whose state says so hold a current estimate."""
        found = np.full((stop - first, 3), np.nan)
        for chunk in range(first // CHUNK, (stop - 1) // CHUNK + 1):
            for cells, figures in self._chunks.get(chunk, ()):
                own = np.flatnonzero(cells % _STRIDE == series)
                rows = cells[own] // _STRIDE - first
                inside = (rows >= 0) & (rows < len(found))
                found[rows[inside]] = figures[own[inside]]
        return found

    def expire(self, first: int, stop: int) -> None:
        for chunk in range(first // CHUNK, stop // CHUNK):
            self._chunks.pop(chunk, None)

    def drop_series(self, kept: Ints) -> None:
        for chunk in self._chunks:
            self._chunks[chunk] = [_renumbered(self._merged(chunk), kept)]

    def refined(self, factor: int, shift: int) -> "Archive":
        finer = Archive()
        for cells, figures in map(self._merged, self._chunks):
            finer._add((cells // _STRIDE * factor + shift) * _STRIDE + cells % _STRIDE, figures)
        return finer

    def save_chunk(self, chunk: int) -> Entries | None:
        return self._merged(chunk) if chunk in self._chunks else None

    def load_chunk(self, chunk: int, saved: Entries | None, old: Ints | None) -> None:
        if saved is not None:
            self._chunks[chunk] = [saved if old is None else _renumbered(saved, old)]

    def _add(self, cells: Ints, figures: NDArray[np.float32]) -> None:
        chunks = cells // (_STRIDE * CHUNK)
        order = np.argsort(chunks, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1):
            if len(part):
                entries = self._chunks.setdefault(int(chunks[part[0]]), [])
                entries.append((cells[part], figures[part]))
                if len(entries) > 32:
                    self._merged(int(chunks[part[0]]))

    def _merged(self, chunk: int) -> Entries:
        entries = self._chunks[chunk]
        if len(entries) > 1:
            cells, figures = (np.concatenate(each)[::-1] for each in zip(*entries, strict=True))
            cells, latest = np.unique(cells, return_index=True)
            entries[:] = [(cells, figures[latest])]
        return entries[0]


def _renumbered(entries: Entries, old: Ints) -> Entries:
    cells, figures = entries
    new = np.full(_STRIDE, -1)
    new[old[old >= 0]] = np.flatnonzero(old >= 0)
    series = new[cells % _STRIDE]
    return (cells - cells % _STRIDE + series)[series >= 0], figures[series >= 0]
