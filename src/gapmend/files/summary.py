"""Telling the user what was understood, and what looks doubtful."""

import re

import numpy as np

from gapmend.engine.table import Table
from gapmend.files import vocabulary
from gapmend.files.networks import Networks
from gapmend.files.sheet import counted, listed, shown
from gapmend.files.stack import Stack
from gapmend.models.settings import Settings
from gapmend.models.times import format_time

# What loggers and archives write for no value, besides the codes that count as missing anyway.
_LIKELY_CODE = re.compile(r"-?([679]?99+|8888+)(\.9+)?|-?3276[78]|65535")


def describe(stack: Stack, networks: Networks) -> str:
    """One line: series, span, step, missing share, and what was left out."""
    tables, lanes = networks.tables, networks.lanes.values()
    series = list(dict.fromkeys(name for table in tables.values() for name in table.names))
    text = f"Read {len(series):,} series ({listed(series, 3)})"
    if len(tables) > 1:
        text += f" in {len(tables)} networks ({listed(list(tables), 4)})"
    ends = np.array([stack.time_ms.min(), stack.time_ms.max()])
    first, last = (
        format_time(ms).replace("T", " ").removesuffix("Z").removesuffix(":00")
        for ms in stack.style.zone.wall_ms(ends).tolist()
    )
    steps = " and ".join(dict.fromkeys(lane.timeline.step for lane in lanes))
    empty = 1 - networks.tally["observed"] / sum(table.values.size for table in tables.values())
    text += f", {first} to {last}, step {steps}, {empty:.1%} missing"
    if orders := {part.date_order for part in stack.parts if part.date_order}:
        text += f", dates {' or '.join(sorted(orders))} first"
    clauses = [text]
    if networks.tally["moved"]:
        clauses.append(f"{counted(networks.tally['moved'], 'stamp')} snapped to the grid")
    if networks.tally["repeated"]:
        clauses.append(f"{counted(networks.tally['repeated'], 'reading')} repeated")
    reasons: dict[str, list[str]] = {}
    for name, why in networks.left_out.items():
        reasons.setdefault(why, []).append(name)
    if reasons:
        groups = (f"{listed(names, 3)} ({why})" for why, names in reasons.items())
        clauses.append(f"left out: {', '.join(groups)}")
    return "; ".join(clauses) + "."


def doubts(networks: Networks, settings: Settings) -> list[str]:
    found = []
    if conflicting := networks.tally["conflicting"]:
        found.append(
            f"{counted(conflicting, 'conflicting reading')} gave way to another for the same tick, "
            f"the nearer or else the later one (first at {networks.conflict})"
        )
    cells = sum(table.values.size for table in networks.tables.values())
    if networks.tally["observed"] < cells / 20:
        found.append(
            "over 95% of the table is missing; check its first and last stamp and its step"
        )
    unset: dict[str, list[str]] = {}
    codes: dict[str, list[str]] = {}
    for name, table in networks.tables.items():
        place = networks.placements[name]
        for code, series in _likely_codes(table):
            codes.setdefault(code, []).append(place.columns[series % len(place.columns)])
        kinds = {vocabulary.quantity_of(place.quantity or column) for column in place.columns[:5]}
        kind = kinds.pop() if len(kinds) == 1 else None
        if kind in ("direction", "precipitation") and settings.network(name).kind == "continuous":
            unset.setdefault(kind, []).append(
                name if len(networks.tables) > 1 else place.columns[0]
            )
    for code, columns in codes.items():
        found.append(
            f"{code} lies far from all other values of {listed(list(dict.fromkeys(columns)), 3)} "
            f"and was taken as a reading; if it means no value, pass --missing {code}"
        )
    for kind, names in unset.items():
        where = (
            f"under [networks.{shown(names[0])}]"
            if len(networks.tables) > 1
            else f"(--kind {kind})"
        )
        found.append(f'by its name, {listed(names, 3)} needs kind = "{kind}" {where}')
    return found


def _likely_codes(table: Table) -> list[tuple[str, int]]:
    """Extremes such as 9999 or -99.9 that stand apart from the rest of their series."""
    found = []
    for extreme in (np.fmin, np.fmax):
        for series, value in enumerate(extreme.reduce(table.values, axis=0).tolist()):
            if _LIKELY_CODE.fullmatch(code := f"{value:.10g}"):
                column = table.values[:, series]
                rest = column[(column != value) & ~np.isnan(column)]
                if len(rest) and np.abs(rest - value).min() > 1.5 * np.ptp(rest) > 0:
                    found.append((code, series))
    return found
