"""Rows as the integer terms that the sums of all pairs are made of."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.similarity.exact import product, scale, to_integer
from gapmend.engine.similarity.layout import Layout, Words
from gapmend.models.arrays import Bools, Floats, Ints

FULL_CIRCLE = 360.0


@dataclass(frozen=True)
class Coding:
    """How readings become integers. A direction has two channels: its cosine and its sine."""

    circular: bool
    unit: float

    @property
    def channels(self) -> int:
        return 2 if self.circular else 1

    def wrap(self, values: Floats) -> Floats:
        """Directions from 0 up to 360 degrees; anything else as it is."""
        # Twice, since a tiny negative angle rounds up to 360.
        return values % FULL_CIRCLE % FULL_CIRCLE if self.circular else values

    def scales(self, lowest: Floats, highest: Floats) -> Floats:
        """[series, 2]: the centre and gain for series with these extremes."""
        scales = np.empty((len(lowest), 2))
        if self.circular:
            scales[:] = 0.0, self.unit
        else:
            _scales(lowest, highest, self.unit, scales)
        return scales

    def step(self, scales: Floats) -> Floats:
        """What one integer step is worth. On the circle, a short chord is read as its arc."""
        return np.degrees(1 / scales[:, 1]) if self.circular else 1 / scales[:, 1]

    def integers(self, rows: Floats, scales: Floats) -> Ints:
        """[tick, channel, series], zero where missing."""
        if self.circular:
            angles = np.radians(rows)
            channels = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        else:
            channels = np.require(rows, np.float64, ["C", "W"])[:, None]
        integers = np.empty(channels.shape, np.int64)
        _integers(channels, scales[:, 0].copy(), scales[:, 1].copy(), self.unit, integers)
        return integers


def running_terms(rows: Floats, integers: Ints, signs: Ints, unit: float) -> Words:
    """[tick + 1, word]: the sums up to each row, so that any run of rows costs one subtraction.

    A row's sign is 1 if it enters the window and -1 if it leaves.
    """
    layout = Layout(integers.shape[2], integers.shape[1])
    running = layout.empty(len(rows) + 1)
    running[0] = 0
    _run(integers, np.isnan(rows, order="C"), signs, unit, layout.lanes, running)
    return running


def columns_of(window: Floats, chosen: Ints) -> Iterator[tuple[int, Floats]]:
    """Each chosen series with its readings. Neighbours share cache lines, so they go together."""
    for start in range(0, len(chosen), 8):
        group = chosen[start : start + 8]
        yield from zip(group.tolist(), window[:, group].T, strict=True)


@kernel
def _scales(lowest: Floats, highest: Floats, unit: float, scales: Floats) -> None:
    for series in range(len(scales)):
        scales[series, 0], scales[series, 1] = scale(lowest[series], highest[series], unit)


@kernel
def _integers(channels: Floats, centre: Floats, gain: Floats, unit: float, out: Ints) -> None:
    for tick in range(channels.shape[0]):
        for channel in range(channels.shape[1]):
            for series in range(channels.shape[2]):
                value = channels[tick, channel, series]
                out[tick, channel, series] = to_integer(value, centre[series], gain[series], unit)


@kernel
def _run(
    integers: Ints, missing: Bools, signs: Ints, unit: float, lanes: int, running: Words
) -> None:
    _, channels, bases = integers.shape
    row = np.zeros(running.shape[1], np.uint64)
    counts = row[3 * channels * lanes :].view(np.int32)
    for tick in range(len(signs)):
        for channel in range(channels):
            sums = 3 * channel * lanes
            lows, highs = sums + lanes, sums + 2 * lanes
            for base in range(bases):
                x = integers[tick, channel, base]
                row[np.uint64(sums + base)] = np.uint64(x)
                row[np.uint64(lows + base)], row[np.uint64(highs + base)] = product(x, x, unit)
        for base in range(bases):
            counts[base] = not missing[tick, base]
        sign = np.uint64(signs[tick])
        for word in range(len(row)):
            running[tick + 1, word] = running[tick, word] + sign * row[word]
