"""The picture of `gapmend fill --plot`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from gapmend.engine.filling import Filled
from gapmend.engine.similarity.terms import FULL_CIRCLE
from gapmend.engine.table import Table
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.pictures import style
from gapmend.pictures.style import BLUE, GREY, ORANGE, short

_MOST_SERIES = 6
# A longer gap would not show its shape in a close-up.
_CLOSE_UP_TICKS = 200
_BAND: dict[str, Any] = {"color": ORANGE, "alpha": 0.22, "linewidth": 0}
_WITHHELD: dict[str, Any] = {"color": GREY, "alpha": 0.18, "linewidth": 0}


@dataclass(frozen=True)
class _Trace:
    """One series at the ticks at which it was due. An observed value is its own estimate."""

    time: NDArray[np.datetime64]
    missing: Bools
    value: Floats
    lower: Floats
    upper: Floats

    def __getitem__(self, ticks: slice) -> "_Trace":
        return _Trace(*(column[ticks] for column in vars(self).values()))


def draw_filled(table: Table, filled: Filled, path: Path) -> None:
    """The series with the most estimates: each as a whole, and close up on one gap."""
    count = len(table.names)
    estimated = np.bincount(filled.series[~np.isnan(filled.estimates.value)], minlength=count)
    chosen = np.sort(np.argsort(-estimated, kind="stable")[:_MOST_SERIES])
    if estimated.any():
        chosen = chosen[estimated[chosen] > 0]
    with style.picture(path, (12, 1.1 + 1.75 * len(chosen))) as figure:
        title = (
            f"{estimated.sum():,} of {len(filled.rows):,} missing values filled by {filled.method}"
        )
        if len(chosen) < count:
            title += f"; shown are the {len(chosen)} of {count:,} series with the most"
        style.heading(figure, title if len(filled.rows) else "Nothing was missing")
        rows = figure.subplots(len(chosen), 2, squeeze=False, width_ratios=[3, 2])
        for series, (whole, close) in zip(chosen, rows, strict=True):
            trace = _trace(table, filled, series)
            _draw(whole, trace)
            whole.set_title(f"{short(table.names[series], 50)}: {estimated[series]:,} estimated")
            _draw_close_up(close, whole, trace)
        legend = {
            "observed": Line2D([], [], color=BLUE),
            "estimated": Line2D([], [], color=ORANGE),
            "90% interval": Patch(**_BAND),
            "withheld": Patch(**_WITHHELD),
        }
        if not np.isnan(filled.estimates.value).any():
            del legend["withheld"]
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(legend))


def _trace(table: Table, filled: Filled, series: int) -> _Trace:
    cells = np.flatnonzero(filled.series == series)
    rows, estimates = filled.rows[cells], filled.estimates[cells]
    missing = np.zeros(len(table.values), np.bool_)
    missing[rows] = True
    lines = np.tile(table.values[:, series], (3, 1))
    lines[:, rows] = estimates.value, estimates.lower, estimates.upper
    due = missing | np.isfinite(table.values[:, series])
    return _Trace(table.times_ms()[due].astype("datetime64[ms]"), missing[due], *lines[:, due])


def _draw_close_up(axes: Axes, whole: Axes, trace: _Trace) -> None:
    starts, stops = _runs(trace.missing & ~np.isnan(trace.value))
    if not len(starts):
        axes.set_axis_off()
        return
    lengths = stops - starts
    gap = np.argmax(np.where(lengths <= _CLOSE_UP_TICKS, lengths, -lengths))
    margin = max(int(lengths[gap]), 12)
    part = trace[max(starts[gap] - margin, 0) : stops[gap] + margin]
    _draw(axes, part)
    began = np.datetime_as_string(trace.time[starts[gap]], "m").replace("T", " ")
    ticks = f"{lengths[gap]:,} ticks from" if lengths[gap] > 1 else "one tick at"
    axes.set_title(f"{ticks} {began} UTC", color=GREY)
    if len(part.time) < len(trace.time):
        whole.axvspan(*part.time[[0, -1]], fill=False, edgecolor=GREY, lw=0.6, zorder=5)


def _draw(axes: Axes, trace: _Trace) -> None:
    if not len(trace.time):
        return
    few, time = len(trace.time) <= 120, trace.time
    look: dict[str, Any] = {
        "linewidth": 1.2 if len(time) < 1000 else 0.5,
        "marker": "o" * few,
        "markersize": 2.5,
    }
    # Estimates are drawn from the reading before a gap to the one after it.
    joined = np.convolve(trace.missing, [1, 1, 1])[1:-1] > 0
    lower, upper = np.where(joined, [trace.lower, trace.upper], np.nan)
    # Only a direction's interval ends below its start: it crosses north.
    crosses = lower > upper
    lower -= FULL_CIRCLE * (crosses & (lower > trace.value))
    upper += FULL_CIRCLE * (crosses & (upper < trace.value))
    for turn in (0, -FULL_CIRCLE, FULL_CIRCLE) if crosses.any() else (0,):
        axes.fill_between(time, lower + turn, upper + turn, rasterized=len(time) > 20_000, **_BAND)
    if crosses.any():
        axes.set(ylim=(0, FULL_CIRCLE), yticks=range(0, 361, 90))
    axes.plot(time, np.where(joined, trace.value, np.nan), color=ORANGE, **look)
    axes.plot(time, np.where(trace.missing, np.nan, trace.value), color=BLUE, **look)
    starts, stops = _runs(np.isnan(trace.value))
    before, after = time[(starts - 1).clip(0)], time[stops.clip(max=len(time) - 1)]
    spans = list(zip(before, after - before, strict=True))
    if spans:
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **_WITHHELD)
    style.date_ticks(axes.xaxis)
    axes.margins(x=0.005)


def _runs(marked: Bools) -> tuple[Ints, Ints]:
    changes = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return changes[::2], changes[1::2]
