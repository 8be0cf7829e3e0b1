"""Following each series from tick to tick: when it is due, and where its gaps open and close."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.cadence import MEMORY, PERIOD, SEEN, note_interval
from gapmend.engine.compiled import kernel
from gapmend.engine.mending.window import AWAITED, STATUS, WITHHELD
from gapmend.engine.placing import SILENT, OffTick
from gapmend.engine.recovery.method import Withheld
from gapmend.models.arrays import Codes, Floats, Ints

NEVER = -(2**62)

# A report is a reading or a null. `gap_*` describe the open gap, and `edge_*` what has expired:
# the last reading, and the part of a gap after it. `changed_*` span the late readings that
# the series' gaps do not reflect yet.
TICK_FIELDS = (
    "last_report",
    "last_observed",
    "gap_start",
    "gap_end",
    "edge_observed",
    "edge_start",
    "edge_end",
    "changed_from",
    "changed_to",
)
_OTHER_FIELDS = ("gap_ticks", "gap_reason", "edge_ticks", "unlearned", "ranked")
TRACK = np.dtype([(name, "<i8") for name in TICK_FIELDS + _OTHER_FIELDS])
Tracks = NDArray[Any]

# An event is a row of: kind, series, tick, and the start, end, ticks and reason of its gap.
OPENED, CLOSED, OUTGREW, NEW_RHYTHM = range(4)
_TOO_LONG = int(Withheld.TOO_LONG)


def new_tracks(count: int) -> Tracks:
    tracks = np.zeros(count, TRACK)
    for name in TICK_FIELDS:
        tracks[name] = NEVER
    return tracks


@kernel
def follow(
    observed: Floats,
    off_tick: OffTick,
    first_tick: int,
    tracks: Tracks,
    rhythms: Ints,
    retire_ticks: int,
    max_gap_ticks: int,
    state: Codes,
    events: Ints,
) -> tuple[int, int]:
    """Mark the missing cells of new rows. Returns how many rows and events it got through.

    It stops after a row whose event revises earlier cells, so that the revision sees the same
    rows however the ticks were grouped.
    """
    count = 0
    for row in range(len(observed)):
        tick = first_tick + row
        stop = False
        for series in range(len(tracks)):
            track = tracks[series]
            present = not np.isnan(observed[row, series])
            reported = off_tick[row, series] != SILENT
            period = rhythms[series, PERIOD]
            if not present and track["last_observed"] == NEVER:
                continue
            kind = -1
            if present or tick - track["last_observed"] > retire_ticks:
                if track["gap_ticks"]:
                    kind = CLOSED
            elif reported or (period and (tick - track["last_report"]) % period == 0):
                if not track["gap_ticks"]:
                    track["gap_start"], track["gap_reason"] = tick, 0
                    kind = OPENED
                track["gap_end"] = tick
                track["gap_ticks"] += 1
                too_long = tick - track["gap_start"] + max(period, 1) > max_gap_ticks
                if too_long and track["gap_reason"] != _TOO_LONG:
                    track["gap_reason"] = _TOO_LONG
                    kind, stop = OUTGREW, True
                withheld = track["gap_reason"] == _TOO_LONG
                state[row, series] = WITHHELD + _TOO_LONG if withheld else AWAITED
            if kind >= 0:
                event = events[count]
                event[0], event[1], event[2] = kind, series, tick
                event[3], event[4] = track["gap_start"], track["gap_end"]
                event[5], event[6] = track["gap_ticks"], track["gap_reason"]
                count += 1
                if kind == CLOSED:
                    track["gap_ticks"] = 0
            if reported:
                if track["last_report"] != NEVER:
                    interval = tick - track["last_report"]
                    note_interval(rhythms, series, interval)
                    seen = rhythms[series, SEEN]
                    unbroken = seen == 1 and interval == 1
                    if rhythms[series, PERIOD] != period and seen <= MEMORY and not unbroken:
                        event = events[count]
                        event[0], event[1], event[2] = NEW_RHYTHM, series, tick
                        count += 1
                        stop = True
                track["last_report"] = tick
                if present:
                    track["last_observed"] = tick
        if stop:
            return row + 1, count
    return len(observed), count


@kernel
def note_expired(observed: Floats, state: Codes, first_tick: int, tracks: Tracks) -> None:
    """Remember of these rows what is needed to name a gap that began in them."""
    for series in range(len(tracks)):
        track = tracks[series]
        after = len(observed)
        while after and np.isnan(observed[after - 1, series]):
            after -= 1
        if after:
            track["edge_observed"], track["edge_ticks"] = first_tick + after - 1, 0
        for row in range(after, len(observed)):
            if state[row, series] & STATUS:
                if not track["edge_ticks"]:
                    track["edge_start"] = first_tick + row
                track["edge_end"] = first_tick + row
                track["edge_ticks"] += 1
