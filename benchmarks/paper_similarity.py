"""The experiments of Chételat and Schneider (2017), sections 5.3 and 7, on any table.

The paper's stations are looked for under MeteoSwiss' abbreviations.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gapmend.engine.similarity.one_base import bucket_table, measure_base
from gapmend.engine.similarity.pairs import PairState
from gapmend.engine.similarity.ranking import best_references, places
from gapmend.engine.table import Table
from gapmend.models.arrays import Floats
from gapmend.models.times import DAY_MS, format_time
from gapmend.pictures import style

BASE = "MVE"
REFERENCES = ("SIO", "EVO", "SCU", "GVE", "SBE", "SAM", "ROB")
MEASURES = ("PCC", "CMS 0.5", "CMS 1")
WIDTHS = (0.1, 0.2, 0.5, 1, 2, 5, 10)
COLOURS = (*style.PALETTE, style.GREY)
PERIOD_DAYS = 8


@dataclass(frozen=True)
class Phenomenon:
    """It is on at the ticks at which the reference is more than `excess` warmer than the base."""

    name: str
    base: str
    reference: str
    excess: float


PHENOMENA = Phenomenon("Föhn", "GUT", "VAD", 6), Phenomenon("Inversion", "CHU", "VAB", 0)


def run(table: Table, images: Path | None, base: str | None = None) -> None:
    own = table.names.index(base or (BASE if BASE in table.names else table.names[0]))
    references = [table.names.index(name) for name in REFERENCES if name in table.names]
    if table.names[own] != BASE or not references:
        found = measure_base(table.values, own, None, False, None)
        best = best_references(found, "pcc", len(COLOURS))[own]
        references = best[best >= 0].tolist()
    names = [table.names[series] for series in (own, *references)]
    few = Table(names, table.values[:, [own, *references]], table.grid, table.first_tick)
    against_window_length(few, images)
    against_bucket_width(few, table.values)
    for phenomenon in PHENOMENA:
        if {phenomenon.base, phenomenon.reference} <= set(table.names):
            during(phenomenon, table)


def measures_and_ranks(values: Floats, names: list[str], base: int) -> tuple[Floats, Floats]:
    """Both are [one of MEASURES, reference]."""
    fine, coarse = (measure_base(values, base, width, False, None) for width in (0.5, 1.0))
    ranks = places(fine, "pcc", names), places(fine, "cms", names), places(coarse, "cms", names)
    return np.array([fine.pcc, fine.cms, coarse.cms])[:, base], np.array(ranks)[:, base]


def against_window_length(table: Table, images: Path | None) -> None:
    """Figures 13 to 17 and table 8. The base is series 0, and the window grows from the start."""
    lengths = np.linspace(0, len(table.values), 35)[1:].astype(int)
    days = lengths * table.grid.step_ms / DAY_MS
    found = [measures_and_ranks(table.values[:rows], table.names, 0) for rows in lengths]
    values, ranks = np.array(found)[..., 1:].swapaxes(0, 1)
    print_rows(
        f"References of {table.names[0]} over {days[-1]:.0f} days: value (rank)",
        ["Reference", *MEASURES],
        (
            [table.names[1 + r], *map("{:.3f} ({:.0f})".format, values[-1, :, r], ranks[-1, :, r])]
            for r in np.argsort(ranks[-1, 0])
        ),
    )
    quarters = np.array_split(np.arange(1, len(lengths)), 4)
    moves = np.abs(np.diff(ranks, axis=0, prepend=np.nan)) > 0
    print_rows(
        f"Share of ranks that change when the window grows by {days[0]:.0f} days",
        ["Window", *MEASURES],
        (
            [f"up to {days[part[-1]]:.0f} days", *map("{:.0%}".format, moves[part].mean((0, 2)))]
            for part in quarters
        ),
    )
    if images:
        with style.picture(images / "window-length.png", (10, 5), dpi=100) as figure:
            style.heading(figure, f"References of {table.names[0]} as the window grows")
            for m, (above, below) in enumerate(figure.subplots(2, 3, sharex=True).T):
                for axes, lines in (above, values[:, m]), (below, ranks[:, m]):
                    axes.set_prop_cycle(color=COLOURS)
                    drawn = axes.plot(days, lines)
                above.set_title(MEASURES[m].replace("CMS", "CMS at width"))
                below.set(
                    xlabel="days", ylabel="" if m else "rank", yticks=range(1, len(drawn) + 1)
                )
                below.invert_yaxis()
            figure.legend(drawn, table.names[1:], loc="outside lower center", ncols=len(drawn))


def against_bucket_width(few: Table, everything: Floats) -> None:
    """Figures 12 and 24."""
    rows = []
    for width in WIDTHS:
        found = measure_base(few.values, 0, width, False, None)
        order = best_references(found, "cms", len(few.names) - 1, few.names)[0]
        buckets = len(bucket_table(few.values[:, 0], few.values[:, 1], width).size)
        ranking = " ".join(few.names[reference] for reference in order if reference >= 0)
        cost = f"{seconds_per_pair_and_tick(everything, width) * 1e9:.0f} ns"
        rows.append([f"{width:g}", str(buckets), f"{found.cms[0, 1]:.4f}", ranking, cost])
    header = ["Width", "Buckets", f"CMS({few.names[0]}, {few.names[1]})", "Ranking", "Time"]
    title = "Bucket width. Time is per pair and tick, measuring all series every 24 ticks"
    print_rows(title, header, rows)


def seconds_per_pair_and_tick(values: Floats, width: float, every: int = 24) -> float:
    """A window of half the table moves on, and is measured again, up to 30 times."""
    window, state = len(values) // 2, PairState(values.shape[1], width, False)
    state.measure(values[:window], None)
    spent = []
    for first in range(every, min(window, 30 * every) + 1, every):
        start = time.process_time()
        state.remove(values[first - every : first])
        state.add(values[first + window - every : first + window])
        state.measure(values[first : first + window], None)
        spent.append(time.process_time() - start)
    return float(np.median(spent)) / every / values.shape[1] ** 2


def during(phenomenon: Phenomenon, table: Table) -> None:
    """Tables 9, 10, 13 and 14, with the phenomenon's own ticks taken out as a control."""
    base, reference = map(table.names.index, (phenomenon.base, phenomenon.reference))
    is_on = table.values[:, reference] - table.values[:, base] > phenomenon.excess
    size = PERIOD_DAYS * DAY_MS // table.grid.step_ms
    periods = [np.arange(start, start + size) for start in range(0, len(is_on) - size + 1, size)]

    def row(label: str, choices: Sequence[np.ndarray]) -> list[str]:
        found = [measures_and_ranks(table.values[rows], table.names, base) for rows in choices]
        values, ranks = np.nanmedian(np.array(found)[..., reference], axis=0)
        share = is_on[np.concatenate(choices)].mean()
        return [label, f"{share:.0%}", *map("{:.3f} ({:.0f})".format, values, ranks)]

    most, everything = max(periods, key=lambda rows: is_on[rows].sum()), np.arange(len(is_on))
    rows = [
        row(f"{PERIOD_DAYS} days from {format_time(int(table.times_ms()[most[0]]))[:10]}", [most]),
        row("The same, without those ticks", [most[~is_on[most]]]),
    ]
    if calm := [rows for rows in periods if not is_on[rows].any()]:
        rows.append(row(f"Median of {len(calm)} such periods with none", calm))
    rows += [
        row("All rows", [everything]),
        row("The same, without those ticks", [everything[~is_on]]),
    ]
    print_rows(
        f"{phenomenon.name} ({phenomenon.reference} over {phenomenon.excess:g} degrees warmer than "
        f"{phenomenon.base}): value (rank among {len(table.names) - 1}) as its reference",
        ["Period", phenomenon.name, *MEASURES],
        rows,
    )


def print_rows(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n{title}\n")
    for cells in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(cells)} |")
