"""Readings whose tick has not closed yet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gapmend.models.arrays import Bools, Floats, Ints

_BATCH_LIMIT = 1 << 16


@dataclass(frozen=True)
class Batch:
    """Readings of one source. Series are roster ids."""

    source: str
    series: Ints
    time_ms: Ints
    value: Floats
    offset: Ints

    @classmethod
    def again(cls, series: Ints, time_ms: Ints, value: Floats) -> "Batch":
        """Readings that were counted before, and are offered anew."""
        return cls("", series, time_ms, value, np.full(len(series), -1))

    @property
    def uncounted(self) -> Bools:
        return self.offset >= 0

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, chosen: Any) -> "Batch":
        columns = self.series, self.time_ms, self.value, self.offset
        return Batch(self.source, *(column[chosen] for column in columns))


class Waiting:
    """Batches in order of arrival, each sorted by time and consumed from its front.

    A batch never changes under its number, so it is stored once however long it waits.
    """

    def __init__(self) -> None:
        self.batches: dict[int, Batch] = {}
        self.consumed: dict[int, int] = {}
        self.next_number = 0
        self._front_ms: dict[int, int] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def earliest_ms(self) -> int:
        return min(self._front_ms.values())

    def add(self, batch: Batch) -> None:
        if (batch.time_ms[1:] < batch.time_ms[:-1]).any():
            batch = batch[np.argsort(batch.time_ms, kind="stable")]
        for start in range(0, len(batch), _BATCH_LIMIT):
            self.put(self.next_number, batch[start : start + _BATCH_LIMIT], 0)

    def put(self, number: int, batch: Batch, consumed: int) -> None:
        self.batches[number], self.consumed[number] = batch, consumed
        self._front_ms[number] = int(batch.time_ms[consumed])
        self._count += len(batch) - consumed
        self.next_number = max(self.next_number, number + 1)

    def before(self, stop_ms: int) -> Batch:
        """All readings stamped before this. Those for one stamp keep their order of arrival."""
        parts = [self.batches[n][self.consumed[n] : stop] for n, stop in self._cuts(stop_ms)]
        if len(parts) == 1:
            return parts[0]
        parts.append(Batch("", *(np.zeros(0, kind) for kind in "qqdq")))
        keys = "series", "time_ms", "value", "offset"
        return Batch("", *(np.concatenate([getattr(p, key) for p in parts]) for key in keys))

    def drop_before(self, stop_ms: int) -> None:
        for number, stop in list(self._cuts(stop_ms)):
            self._count -= stop - self.consumed[number]
            if stop < len(self.batches[number]):
                self.consumed[number] = stop
                self._front_ms[number] = int(self.batches[number].time_ms[stop])
            else:
                del self.batches[number], self.consumed[number], self._front_ms[number]

    def remaining(self) -> Iterator[Batch]:
        return (batch[self.consumed[number] :] for number, batch in self.batches.items())

    def remove(self, chosen: Callable[[Batch], Bools]) -> list[Batch]:
        marked = [(batch, chosen(batch)) for batch in self.remaining()]
        removed = [batch[marks] for batch, marks in marked if marks.any()]
        if removed:
            # From the first batch that changes on, all are numbered anew, to keep their order.
            first = next(i for i, (_, marks) in enumerate(marked) if marks.any())
            for number, (batch, marks) in zip(
                list(self.batches)[first:], marked[first:], strict=True
            ):
                del self.batches[number], self.consumed[number], self._front_ms[number]
                self._count -= len(batch)
                self.add(batch[~marks] if marks.any() else batch)
        return removed

    def _cuts(self, stop_ms: int) -> Iterator[tuple[int, int]]:
        for number, front_ms in self._front_ms.items():
            if front_ms < stop_ms:
                yield number, int(self.batches[number].time_ms.searchsorted(stop_ms))
