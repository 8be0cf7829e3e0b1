"""Where a row of sums keeps each base's count and words."""

import mmap
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import aligned

Counts = NDArray[np.int32]
Words = NDArray[np.uint64]
# Words in a cache line. Loops over whole, aligned lines run twice as fast.
_LINE = 8
# Buckets grow a row at a time. On the heap, large ones would leave holes as large as themselves.
_MAPPED_BYTES = 2**20


@dataclass(frozen=True)
class Layout:
    """For each channel `lanes` sums, low words and high words; then the counts, two to a word.

    All of them add up as plain words, so one loop adds one row to another.
    """

    bases: int
    channels: int

    @cached_property
    def lanes(self) -> int:
        return -(-self.bases // _LINE) * _LINE if self.bases > _LINE else self.bases

    @cached_property
    def size(self) -> int:
        words = 3 * self.channels * self.lanes + (self.lanes + 1) // 2
        return -(-words // _LINE) * _LINE if self.bases > _LINE else words

    @property
    def row_bytes(self) -> int:
        return 8 * self.size

    def zeros(self, rows: int) -> Words:
        if rows * self.row_bytes < _MAPPED_BYTES:
            return aligned(np.zeros, (rows, self.size), np.uint64)
        pages = mmap.mmap(-1, rows * self.row_bytes, access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, np.uint64).reshape(rows, self.size)

    def empty(self, rows: int) -> Words:
        return aligned(np.empty, (rows, self.size), np.uint64)

    def words(self, rows: Words) -> Words:
        """A view: [row, channel * 3, base]."""
        words = rows[:, : 3 * self.channels * self.lanes]
        return words.reshape(len(rows), 3 * self.channels, self.lanes)[:, :, : self.bases]

    def counts(self, rows: Words) -> Counts:
        """A view: [row, base]."""
        return rows[:, 3 * self.channels * self.lanes :].view(np.int32)[:, : self.bases]
