"""Readings stamped far ahead of their network, which wait until it has moved on without them."""

from dataclasses import dataclass, field

import numpy as np

from gapmend.engine.mending.mender import Mender
from gapmend.engine.ordering.pace import far_ms, present_ms
from gapmend.engine.ordering.waiting import Batch, Waiting
from gapmend.models.arrays import Bools, Ints
from gapmend.models.limits import MAX_SERIES

# A longer run far ahead may be one station's history, sent before the others'.
_FEW = 2


@dataclass
class Strays:
    """A stamp is wrong if the readings around it in its source say so, or if nothing backs it."""

    # Rows of: series, stamp, and the stamp of the next reading in the same source.
    leaps: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    # Where the network's time stood when a reading far ahead of it came, since the last check.
    far_since_ms: int | None = None

    def note(self, batch: Batch, leaps: Ints, network_ms: int, step_ms: int) -> None:
        if len(leaps):
            self.leaps = np.concatenate([self.leaps, leaps])
        if self.far_since_ms is None and batch.time_ms.max() > network_ms + far_ms(step_ms):
            self.far_since_ms = network_ms

    def include(self, batch: Batch) -> Bools:
        return _among(batch, self.leaps)

    def remove(self, waiting: Waiting, mender: Mender, now_ms: int, at_rest: bool) -> list[Batch]:
        """Take the wrong ones out. `at_rest` says that nothing is left to read."""
        if self.far_since_ms is None and not len(self.leaps):
            return []
        step_ms = mender.grid.step_ms
        limit_ms = mender.time_ms + far_ms(step_ms)
        leaps = self.leaps[self.leaps[:, 1] > limit_ms]
        passed = leaps[:, 2] + (0 if at_rest else 2 * step_ms) <= mender.time_ms
        self.leaps = leaps[~passed]
        moved_on = self.far_since_ms is not None and mender.time_ms > self.far_since_ms
        # Inside a backlog, the readings that back a stamp may just be unread.
        caught_up = at_rest or abs(mender.time_ms - now_ms) <= present_ms(step_ms)
        check_backing = moved_on and caught_up
        if not passed.any() and not check_backing:
            return []

        lonely = np.zeros(MAX_SERIES, np.bool_)
        if check_backing:
            self.far_since_ms = None
            if len(mender.window.names) > 1:
                far = (batch.series[batch.time_ms > limit_ms] for batch in waiting.remaining())
                counts = sum(np.bincount(series, minlength=MAX_SERIES) for series in far)
                lonely |= counts <= _FEW
        beyond_window_ms = mender.time_ms + mender.window_ticks * step_ms

        def is_wrong(batch: Batch) -> Bools:
            stamps = batch.time_ms
            unbacked = lonely[batch.series] | (check_backing & (stamps > beyond_window_ms))
            # The wall clock refuses nothing, but it does vouch for the present.
            vouched = np.abs(stamps - now_ms) <= present_ms(step_ms)
            wrong: Bools = (_among(batch, leaps[passed]) | unbacked) & (stamps > limit_ms)
            return wrong & ~vouched

        return waiting.remove(is_wrong)


def _among(batch: Batch, leaps: Ints) -> Bools:
    cells = leaps[:, 1] * MAX_SERIES + leaps[:, 0]
    return np.isin(batch.time_ms * MAX_SERIES + batch.series, cells)
