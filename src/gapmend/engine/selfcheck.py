"""How good the estimates are right now, found by hiding readings that the network does have."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from gapmend.engine.mending.mender import Mender
from gapmend.engine.recovery.method import Blocks, Frame
from gapmend.models.arrays import Floats, Ints

_GAP_LENGTHS = np.array([1, 2, 4, 8, 16, 32])
# Readings are hidden among the newest rows, which have had the least say in what was learned.
_NEWEST_ROWS = 288
_COPIED_ROWS = 2048
_FEWEST_ROWS = 24
# Hiding more at once would take away more references than real gaps do.
_HIDDEN_SHARE = 0.04
# The engine waits for a step, so a step is short.
_MOST_SERIES_AT_ONCE = 12
_TRIALS_KEPT = 32
# Every series is tried once in this many new ticks, and a few times over if they came in bulk.
_TICKS_PER_PASS = 24
_MOST_PASSES_OWED = 12


@dataclass(frozen=True)
class Score:
    """Over the hidden readings that got an estimate. The 90% intervals held `coverage` of them."""

    readings: int
    mae: float
    rmse: float
    coverage: float
    interval_width: float

    @classmethod
    def of(cls, sums: Floats) -> "Score":
        absolute, squared, covered, width = (sums[1:] / sums[0]).tolist()
        return cls(int(sums[0]), absolute, squared**0.5, covered, width)


class SelfCheck:
    """One network's recent trials. It only reads the network, and is not saved with it.

    Other threads may read `overall` and `scores`, which are replaced, never changed.
    """

    def __init__(self) -> None:
        self.overall: Score | None = None
        self.scores: dict[str, Score] = {}
        self._trials: dict[str, deque[Floats]] = {}
        self._sums: dict[str, Floats] = {}
        self._random = np.random.default_rng(0)
        self._next_column = 0
        self._passes_owed = 0.0
        self._seen_until: int | None = None

    def step(self, mender: Mender) -> bool:
        """Between two steps of the engine, try the next few series. False if none is due."""
        window = mender.window
        stop = mender.last_observed + 1
        length = stop - window.first
        if length < _FEWEST_ROWS or not window.names:
            return False
        arrived = length if self._seen_until is None else max(stop - self._seen_until, 0)
        self._passes_owed = min(self._passes_owed + arrived / _TICKS_PER_PASS, _MOST_PASSES_OWED)
        self._seen_until = stop
        if self._passes_owed <= 0:
            return False

        values = window.usable[:length][-_COPIED_ROWS:].copy()
        blocks = self._choose(*values.shape)
        self._passes_owed -= len(blocks) / len(window.names)
        sums = _try(mender, Frame(values, stop - len(values), mender.grid.step_ms), blocks)
        self._record(window.names, blocks.series, sums)
        return True

    def _choose(self, rows: int, series_count: int) -> Blocks:
        """A block for each of the next series, with a row to spare on either side."""
        stretch = min(rows // 2, _NEWEST_ROWS)
        choices = _GAP_LENGTHS[stretch // 2 >= _GAP_LENGTHS]
        count = int(_HIDDEN_SHARE * stretch * series_count / choices.mean())
        count = min(max(count, 1), series_count, _MOST_SERIES_AT_ONCE)
        series = (self._next_column + np.arange(count)) % series_count
        self._next_column = int(series[-1]) + 1
        lengths = self._random.choice(choices, count)
        start = self._random.integers(rows - stretch, rows - lengths)
        return Blocks(series, start, start + lengths)

    def _record(self, names: list[str], series: Ints, sums: Floats) -> None:
        scores = dict(self.scores)
        for column, trial in zip(series.tolist(), sums, strict=True):
            if trial[0]:
                name = names[column]
                trials = self._trials.setdefault(name, deque(maxlen=_TRIALS_KEPT))
                trials.append(trial)
                self._sums[name] = np.sum(trials, axis=0)
                scores[name] = Score.of(self._sums[name])
        for name in scores.keys() - set(names):
            del scores[name], self._sums[name], self._trials[name]
        self.scores = scores
        self.overall = Score.of(np.sum(list(self._sums.values()), axis=0)) if scores else None


def _try(mender: Mender, frame: Frame, blocks: Blocks) -> Floats:
    """[block, 5]: the readings hidden and estimated, and the sums that a `Score` is made of."""
    cells = blocks.cells()
    truth = frame.values[cells]
    frame.values[cells] = np.nan
    # As for a real gap, the estimate may see the reading that ends it and nothing later.
    found = mender.ledger.recovery.final(frame, blocks, blocks.stop + 1)
    error, width = np.abs(found.value - truth), found.upper - found.lower
    covered = (found.lower <= truth) & (truth <= found.upper)
    if mender.ledger.settings.kind == "direction":
        error = np.abs((error + 180) % 360 - 180)
        width = np.where(width < 0, width + 360, width)
        covered = (truth - found.lower) % 360 <= width
    terms = np.stack([np.ones(len(error)), error, error**2, covered, width], axis=1)
    terms[np.isnan(error)] = 0
    return np.add.reduceat(terms, np.cumsum(blocks.lengths) - blocks.lengths)
