"""The network's time, and the ticks that it lets close."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapmend.engine.cadence import PERIOD
from gapmend.engine.mending.mender import Mender
from gapmend.engine.mending.tracks import NEVER
from gapmend.engine.ordering.roster import DOUBTED, HEARD, LATEST, SECOND, Roster
from gapmend.engine.ordering.waiting import Waiting
from gapmend.engine.placing import SILENT
from gapmend.models.arrays import Bools, Ints
from gapmend.models.times import HOUR_MS, SECOND_MS

_LOOK_AHEAD_TICKS = 2048


def far_ms(step_ms: int) -> int:
    """A stamp this far past the network's time needs others to agree before it is believed."""
    return max(6 * HOUR_MS, 6 * step_ms)


def present_ms(step_ms: int) -> int:
    """A stamp this close to the wall clock reports the present."""
    return max(30 * SECOND_MS, 4 * step_ms)


@dataclass(frozen=True)
class Pace:
    """One look at a network, which it never changes. `ids` are the columns' roster ids."""

    mender: Mender
    roster: Roster
    waiting: Waiting
    ids: Ints

    def agreed_tick(self) -> int:
        """The tick that most of the reporting series have reached."""
        latest, voters = self._latest, self._voters
        if not voters.any():
            return NEVER
        if voters.sum() > 1:
            return int(np.sort(latest[voters])[(voters.sum() - 1) // 2])
        second = self.mender.grid.tick(int(self.roster.votes[voters, SECOND][0]))
        lone = int(latest[voters][0])
        return lone if lone - max(second, self.mender.window.stop) <= self._far_ticks else second

    def survivors_tick(self, agreed: int) -> int:
        """Where a minority has got to, by carrying on while most series fell silent."""
        latest, voters = self._latest, self._voters
        start = max(agreed, self.mender.window.stop - 1)
        ahead = voters & (latest > start + 1)
        if not ahead.any() or self._is_wrong_clock(ahead, latest, start):
            return NEVER
        grid = self.mender.grid
        near = self.waiting.before(grid.time_ms(start + _LOOK_AHEAD_TICKS))
        ticks = np.unique(grid.ticks(near.time_ms[voters[near.series]]))
        ticks = np.concatenate([[start], ticks[ticks > start]])
        holes = np.flatnonzero(np.diff(ticks) > self._far_ticks)
        reached = int(ticks[holes[0] if len(holes) else -1])
        if reached > start + 1:
            return min(reached, int(latest[ahead].max()))
        # Across a long hole it takes two, heard since the others were, and nothing may expire.
        heard = self.roster.votes[:, HEARD]
        returned = np.sort(latest[ahead & (heard > heard[voters & ~ahead].max(initial=-1))])
        if len(returned) > 1 and returned[-2] - start < self.mender.window_ticks // 2:
            return int(returned[-2])
        return NEVER

    def is_complete(self, tick: int) -> bool:
        """Whether every series that is due at this tick has reported."""
        ledger, grid = self.mender.ledger, self.mender.grid
        tracks, period = ledger.tracks, np.maximum(ledger.rhythms[:, PERIOD], 1)
        awake = tick - tracks["last_observed"] <= ledger.retire_ticks
        due = awake & ((tick - tracks["last_report"]) % period == 0)
        votes = self.roster.votes[self.ids[due]]
        short = (votes[:, LATEST] < grid.end_ms(tick - 1)) & (votes[:, DOUBTED] == 0)
        if not due.any() or short.any():
            return False
        reported = np.zeros(len(self.roster.names), np.bool_)
        reported[self.waiting.before(grid.end_ms(tick)).series] = True
        return bool(reported[self.ids[due]].all())

    @property
    def _far_ticks(self) -> int:
        return far_ms(self.mender.grid.step_ms) // self.mender.grid.step_ms

    @cached_property
    def _latest(self) -> Ints:
        return self.mender.grid.ticks(self.roster.votes[:, LATEST])

    @cached_property
    def _voters(self) -> Bools:
        """The series that had not missed two of their turns when readings last came."""
        period = np.ones(len(self.roster.names), np.int64)
        period[self.ids] = np.maximum(self.mender.ledger.rhythms[:, PERIOD], 1)
        recent = self._latest >= self.mender.last_observed - 2 * period
        voters: Bools = recent & (self.roster.votes[:, DOUBTED] == 0)
        return voters

    def _is_wrong_clock(self, ahead: Bools, latest: Ints, start: int) -> bool:
        """A lone series that leads by as many ticks as it once skipped has not outlived others."""
        columns = np.flatnonzero(ahead[self.ids])
        lead = latest[ahead].max() - start
        if ahead.sum() > 1 or len(columns) != 1 or lead < 6:
            return False
        reports = np.flatnonzero(self.mender.window.off_tick[:, columns[0]] != SILENT)
        return bool((np.abs(np.diff(reports, prepend=-1) - 1 - lead) <= 1).any())
