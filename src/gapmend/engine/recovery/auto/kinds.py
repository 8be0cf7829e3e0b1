"""From readings to the numbers that are modelled, and from guesses back to readings."""

from enum import IntEnum

import numpy as np

from gapmend.engine.recovery.auto.model import DEVIATION, VALUE
from gapmend.engine.recovery.sampling import scattered_rows
from gapmend.models.arrays import Floats
from gapmend.models.network_settings import Kind


class Coding(IntEnum):
    """The numbers are stored, so they never change."""

    PLAIN = 0
    ROOT = 1  # for amounts and concentrations, whose errors grow with their size
    ANGLE = 2  # two channels: cosine and sine

    @classmethod
    def choose(cls, kind: Kind, values: Floats) -> "Coding":
        """`values` has a reading in every column."""
        if kind != "continuous":
            return cls.ANGLE if kind == "direction" else cls.ROOT
        sample = values[scattered_rows(len(values))]
        sample = sample[:, (~np.isnan(sample)).sum(axis=0) >= 48]
        if not sample.size:
            return cls.PLAIN
        ordered, counts = np.sort(sample, axis=0), (~np.isnan(sample)).sum(axis=0)
        places = (np.array([[0.02], [0.5], [0.98]]) * counts).astype(np.int64)
        low, middle, high = np.take_along_axis(ordered, places, axis=0)
        skewed = (low >= 0) & (low < middle / 2) & (high - middle > 2 * (middle - low))
        return cls.ROOT if skewed.mean() > 0.5 else cls.PLAIN

    @property
    def channel_count(self) -> int:
        return 2 if self == Coding.ANGLE else 1

    def channel(self, values: Floats, index: int) -> Floats:
        if self == Coding.ANGLE:
            wave: Floats = (np.cos, np.sin)[index](np.radians(values))
            return wave
        return self.encode(values)

    def encode(self, values: Floats) -> Floats:
        return np.copysign(np.sqrt(np.abs(values)), values) if self == Coding.ROOT else values

    def decode(self, coded: Floats) -> Floats:
        return coded * np.abs(coded) if self == Coding.ROOT else coded

    def join(self, channels: Floats) -> Floats:
        """One guess for each cell, from [channel, cell, column]."""
        guesses: Floats = channels.mean(axis=0)
        if self != Coding.ANGLE:
            return guesses
        cosine, sine = channels[0, :, VALUE].copy(), channels[1, :, VALUE].copy()
        length = np.hypot(cosine, sine)
        guesses[:, VALUE] = np.degrees(np.arctan2(sine, cosine))
        guesses[:, DEVIATION] = np.degrees(np.arctan2(guesses[:, DEVIATION].copy(), length))
        # The level of a direction tells nothing; how decided its channels are does.
        guesses[:, -2], guesses[:, -1] = length, length**2
        return guesses

    def errors(self, guesses: Floats, truth: Floats) -> Floats:
        errors = self.encode(truth) - guesses[:, VALUE]
        return np.abs((errors + 180) % 360 - 180 if self == Coding.ANGLE else errors)
