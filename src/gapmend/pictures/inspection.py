"""The picture of `gapmend inspect`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gapmend.api.periods import Period
from gapmend.engine.similarity.one_base import bucket_table, measure_pair, regression_line, shared
from gapmend.engine.similarity.ranking import Measure, best_references, places
from gapmend.engine.similarity.result import Similarities
from gapmend.engine.similarity.terms import FULL_CIRCLE
from gapmend.engine.similarity.widths import width_interval
from gapmend.models.arrays import Floats, Ints
from gapmend.models.errors import GapmendError
from gapmend.models.times import DAY_MS, HOUR_MS, MINUTE_MS, format_time
from gapmend.pictures import style
from gapmend.pictures.style import GREEN, GREY, INK, ORANGE, PALETTE, short

_MOST_POINTS = 20_000
_MOST_BUCKETS = 150
_LENGTHS = 18


def draw_inspection(period: Period, base: str, reference: str | None, path: Path) -> None:
    names, values = period.table.names, period.table.values
    own, whole = names.index(base), period.measure(base)
    shown = _references_to_show(whole, own, reference, names)
    circular = period.settings.kind == "direction"
    s, r = shared(values[:, own], values[:, shown[0]])
    if circular:
        s, r = s % FULL_CIRCLE, r % FULL_CIRCLE
    steps = np.geomspace(max(len(values) / 250, min(len(values), 4)), len(values), _LENGTHS)
    lengths = np.unique(np.rint(steps).astype(np.int64))
    by_length = [period.measure(base, rows) for rows in lengths[:-1]] + [whole]

    with style.picture(path, (13, 7.6)) as figure:
        first, last = (
            format_time(int(ms))[:16].replace("T", " ") for ms in period.times_ms[[0, -1]]
        )
        style.heading(figure, f"{short(base)} and its references, {first} to {last} UTC")
        halves = figure.add_gridspec(1, 2, width_ratios=[2, 3], wspace=0.03)
        left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        scatter, sweep = left.subplots(2, 1, height_ratios=[2, 1])
        width, name = whole.bucket_width[shown[0]], short(names[shown[0]])
        _draw_scatter(scatter, s, r, width, circular)
        scatter.set(xlabel=f"{name} (reference)", ylabel=f"{short(base)} (base)")
        scatter.set_title(
            f"PCC {whole.pcc[own, shown[0]]:.3f} and CMS {whole.cms[own, shown[0]]:.3g}, "
            f"over {len(s):,} shared ticks"
        )
        _draw_widths(sweep, s, r, width, circular)

        spans, unit = _in_a_readable_unit(lengths * period.table.grid.step_ms)
        grid = right.subplots(2, 2, sharex=True)
        measures: tuple[Measure, ...] = "pcc", "cms"
        for measure, (above, below) in zip(measures, grid.T, strict=True):
            found = np.array([getattr(one, measure)[own, shown] for one in by_length])
            ranks = np.array([places(one, measure, names)[own, shown] for one in by_length])
            _draw_against_length(above, spans, found)
            _draw_against_length(below, spans, ranks)
            above.set_title(f"{measure.upper()} against window length")
            below.set_title(f"Rank by {measure.upper()}")
            below.set_xlabel(f"window length in {unit}, back from the end")
            _rank_axis(below, np.nanmax(ranks, initial=2))
        _log_if_positive(grid[0, 1], found)
        if period.settings.bucket_width is None:
            grid[0, 1].set_title("CMS against window length, at default widths")
        lines = [Line2D([], [], color=colour, linewidth=2.4) for colour in PALETTE[: len(shown)]]
        labels = [short(names[series], 16) for series in shown]
        right.legend(lines, labels, loc="outside lower center", ncols=len(shown), handlelength=1.2)


def _references_to_show(
    whole: Similarities, base: int, reference: str | None, names: list[str]
) -> Ints:
    """The pair's own reference first, then the best by either measure."""
    by_pcc = best_references(whole, "pcc", len(PALETTE), names)[base]
    by_cms = best_references(whole, "cms", len(PALETTE), names)[base]
    first = by_pcc[0] if reference is None else names.index(reference)
    if first < 0 or np.isnan(whole.pcc[base, first]):
        other = repr(reference) if reference else "another series"
        raise GapmendError(
            f"{names[base]!r} cannot be compared with {other}: "
            "a pair must share enough ticks (see --min-overlap), and both must vary over them"
        )
    candidates = dict.fromkeys([first, *np.column_stack([by_pcc, by_cms]).ravel()])
    return np.array([series for series in candidates if series >= 0][: len(PALETTE)])


def _draw_scatter(axes: Axes, s: Floats, r: Floats, width: float, circular: bool) -> None:
    every = len(s) // _MOST_POINTS + 1
    size, alpha = (22, 0.8) if len(s) < 300 else (5, max(0.12, 12 / len(s[::every]) ** 0.5))
    axes.scatter(r[::every], s[::every], size, GREY, alpha=alpha, linewidths=0, rasterized=True)
    axes.grid(False)
    buckets = bucket_table(s, r, width)
    if len(buckets.size) <= _MOST_BUCKETS:
        edges = np.union1d(buckets.lower_edge, buckets.lower_edge + width)
        axes.vlines(edges, 0, 1, "#e3e6ea", lw=0.6, transform=axes.get_xaxis_transform(), zorder=0)
    if circular:
        # A straight line and a plain mean say nothing about angles.
        axes.set(xticks=range(0, 361, 90), yticks=range(0, 361, 90))
        return
    line, ends = regression_line(s, r), np.array([r.min(), r.max()])
    equation = f"{line.intercept:.4g} {line.slope:+.4g} x".replace(" +", " + ").replace(" -", " - ")
    label = f"regression line {equation}, R² {line.r_squared:.3f}"
    axes.plot(ends, line.intercept + line.slope * ends, color=INK, label=label, zorder=3)
    if len(buckets.size) <= _MOST_BUCKETS:
        axes.errorbar(
            buckets.lower_edge + width / 2, buckets.mean, buckets.deviation,
            fmt="o", markersize=2.5, linewidth=1, color=ORANGE, zorder=4,
            label=f"mean ± standard deviation in buckets of {width:g}",
        )  # fmt: skip
    corner = "upper left" if line.slope > 0 else "upper right"
    axes.legend(loc=corner, frameon=True, edgecolor="none", framealpha=0.85)  # type: ignore[call-overload]


def _draw_widths(axes: Axes, s: Floats, r: Floats, width: float, circular: bool) -> None:
    value_range = np.array(FULL_CIRCLE if circular else np.ptp(r))
    lower, upper = map(float, width_interval(value_range, np.array(len(r))))
    widths = np.geomspace(width / 14, max(min(2 * upper, 100 * width), 2 * width), 40)
    widths = np.union1d([float(f"{one:.2g}") for one in widths], [width])
    cms = np.array([measure_pair(s, r, one, circular).cms[0, 1] for one in widths.tolist()])
    if lower < upper:
        axes.axvspan(
            lower, upper, color=GREEN, alpha=0.1, lw=0, label="from 3 values a bucket to 2 buckets"
        )
    axes.plot(widths, cms, color=ORANGE)
    axes.plot(width, cms[widths == width], "o", color=INK, label=f"width in use: {width:g}")
    axes.set(xscale="log", xlim=widths[[0, -1]], xlabel="bucket width", ylabel="CMS")
    _log_if_positive(axes, cms)
    axes.set_title("CMS against bucket width")
    style.plain_log_ticks(axes.xaxis)
    axes.legend(loc="upper left")


def _draw_against_length(axes: Axes, spans: Floats, lines: Floats) -> None:
    """`lines` is [length, reference]; the first reference stands out."""
    for index, line in enumerate(lines.T):
        weight = 1.1 if index else 2.4
        axes.plot(
            spans, line, "o-", color=PALETTE[index], lw=weight, ms=1.6 * weight, zorder=9 - index
        )
    axes.set_xscale("log")
    style.plain_log_ticks(axes.xaxis)


def _log_if_positive(axes: Axes, values: Floats) -> None:
    if np.nanmax(values) > 5 * np.nanmin(values) > 0:
        axes.set_yscale("log")
        style.plain_log_ticks(axes.yaxis)


def _rank_axis(axes: Axes, worst: float) -> None:
    if worst > 12:
        axes.set(yscale="log", ylim=(worst * 1.2, 0.85))
        style.plain_log_ticks(axes.yaxis)
    else:
        axes.set_ylim(worst + 0.4, 0.6)
        axes.yaxis.set_major_locator(MaxNLocator(12, integer=True))


def _in_a_readable_unit(spans_ms: Ints) -> tuple[Floats, str]:
    units = {"days": DAY_MS, "hours": HOUR_MS, "minutes": MINUTE_MS}
    unit = next((name for name, ms in units.items() if spans_ms[-1] >= 4 * ms), "seconds")
    return spans_ms / units.get(unit, 1000), unit
