"""From stacked rows to one table per network."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from gapmend.engine.cleaning import is_missing_code
from gapmend.engine.grid import spacing
from gapmend.engine.table import Table
from gapmend.files import columns as roles
from gapmend.files import vocabulary
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import matching, shown
from gapmend.files.snapping import Snap, Timeline, find_timeline, stamps_by_group
from gapmend.files.stack import Stack
from gapmend.models.arrays import Floats, Ints
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_CELLS, MAX_SERIES
from gapmend.models.readings import Readings
from gapmend.models.settings import DEFAULT_NETWORK, Settings


@dataclass(frozen=True)
class Placement:
    """Where a network's series stand in the user's table: in one column, or in one group."""

    names: list[str]
    columns: list[str]
    groups: list[int]
    quantity: str | None


@dataclass(frozen=True)
class Lane:
    """Rows that share a grid: those of one quantity, if a column tells quantities apart."""

    quantity: str | None
    timeline: Timeline
    first_tick: int
    tick_count: int

    def times_ms(self) -> Ints:
        return self.timeline.times_ms(self.first_tick + np.arange(self.tick_count))


class Networks:
    """Builds the tables, and counts what happened to the readings on the way."""

    def __init__(self, stack: Stack, options: ReadOptions, settings: Settings) -> None:
        self._stack, self._settings = stack, settings
        self._codes = tuple(
            float(word.replace(",", "."))
            for word in options.missing
            if re.fullmatch(r"-?\d+([.,]\d+)?", word)
        )
        self._lanes: dict[tuple[str | None, int | None], Lane] = {}
        self._snaps: dict[object, Snap] = {}
        self.left_out = dict(stack.left_out)
        self.tally: Counter[str] = Counter()
        self.conflict = ""  # where the first one is
        self.placements = self._name_networks(self._plan(options))
        self.lanes = {name: self._lane(name) for name in self.placements}
        self._check_size()
        self.tables = {name: self._table(name) for name in self.placements}
        self._drop_what_was_never_measured()
        self._check_conflicts()

    def readings(self, network: str) -> Readings:
        """With their own stamps, in time order."""
        stack, place = self._stack, self.placements[network]
        position = np.zeros(len(stack.groups), np.int64)
        position[place.groups] = np.arange(len(place.groups))
        pieces = []
        for j, column in enumerate(place.columns):
            rows, values = self._cells(column, place.quantity, network)
            kept = ~np.isnan(values)
            series = position[stack.group[rows][kept]] + j
            pieces.append((series, stack.time_ms[rows][kept], values[kept]))
        series, time_ms, value = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(time_ms, kind="stable")
        return Readings(place.names, series[order], time_ms[order], value[order])

    def _plan(self, options: ReadOptions) -> dict[str, Placement]:
        stack = self._stack
        quantities = list(dict.fromkeys(quantity for _, quantity in stack.groups))
        named = [quantity for quantity in quantities if quantity]
        ignored = matching(options.ignore, named)
        quantities = [q for q in matching(options.values, named) or quantities if q not in ignored]
        self.left_out |= {name: roles.NOT_ASKED for name in named if name not in quantities}
        if not quantities:
            raise GapmendError("--ignore leaves no quantity to read")
        is_long = bool(stack.parts[0].series)
        columns = [c for c in stack.measured if options.values or not self._is_site_fact(c)]
        columns = columns or stack.measured
        self.left_out |= {c: roles.CONSTANT for c in stack.measured if c not in columns}
        plan = {}
        for quantity in quantities:
            groups = [g for g, key in enumerate(stack.groups) if key[1] == quantity]
            if is_long:
                for column in columns:
                    name = (
                        f"{quantity} {column}" if quantity and columns[1:] else quantity or column
                    )
                    names = [stack.groups[g][0] for g in groups]
                    plan[name] = Placement(names, [column], groups, quantity)
            elif quantity:
                names = columns if columns[1:] else [stack.parts[0].sheet.name]
                plan[quantity] = Placement(names, columns, groups, quantity)
            else:
                for name, members in self._by_quantity(columns).items():
                    plan[name] = Placement(members, members, groups, None)
        return plan

    def _is_site_fact(self, column: str) -> bool:
        """Whether the column only describes each station, as its height or its number does."""
        stack = self._stack
        if not (stack.parts[0].series and stack.measured[1:]):
            return False
        hints = vocabulary.is_site_fact, vocabulary.is_identifier, vocabulary.is_coordinate
        named = any(hint(column) for hint in hints)
        values, group = stack.values(column), stack.group[stack.rows(stack.holders(column))]
        last = np.zeros(len(stack.groups))
        last[group] = values
        telling = (
            len(values) > 20 * len(last)
            and len(set(last)) == len(last) > 1
            and (last % 1 == 0).all()
        )
        return bool((named or telling) and (last[group] == values).all())

    def _by_quantity(self, columns: list[str]) -> dict[str, list[str]]:
        """A wide table is one network, unless its names or units speak of several quantities."""
        units = self._stack.parts[0].sheet.units
        known = {name: vocabulary.quantity_of(name, units.get(name, "")) for name in columns}
        found = list(filter(None, known.values()))
        several = len(set(found)) > 1 and 3 * len(found) >= len(columns)
        networks: dict[str, list[str]] = {}
        for column in columns:
            if column in self._settings.networks and len(columns) > 1:
                name = column
            elif several:
                name = (found.count(known[column] or "") > 1 and known[column]) or column
            else:
                name = DEFAULT_NETWORK
            networks.setdefault(name, []).append(column)
        return networks

    def _name_networks(self, plan: dict[str, Placement]) -> dict[str, Placement]:
        """Without empty quantities. A lone one needs no name, unless the user gave it one."""
        stack = self._stack

        def has_cells(column: str) -> bool:
            return any(column not in stack.parts[i].left_out for i in stack.holders(column))

        plan = {n: p for n, p in plan.items() if any(map(has_cells, p.columns))} or plan
        name, place = next(iter(plan.items()))
        if len(plan) == 1 and not place.quantity and name not in self._settings.networks:
            return {DEFAULT_NETWORK: place}
        return plan

    def _rows(self, column: str, quantity: str | None) -> tuple[Ints | slice, Ints | slice]:
        """The stack's rows that hold the column's cells, and which of its values those are."""
        stack = self._stack
        rows = stack.rows(stack.holders(column))
        if quantity is None:
            return rows, slice(None)
        wanted = np.array([key[1] == quantity for key in stack.groups])
        picks = np.flatnonzero(wanted[stack.group[rows]])
        return picks if isinstance(rows, slice) else rows[picks], picks

    def _cells(
        self, column: str, quantity: str | None, network: str
    ) -> tuple[Ints | slice, Floats]:
        rows, picks = self._rows(column, quantity)
        values = self._stack.values(column)[picks]
        lowest, highest = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
        codes = (*self._settings.network(network).missing, *self._codes)
        codes = tuple(
            code for code in codes if lowest - 1 <= code <= highest + 1 or abs(code) > 1e7
        )
        if not codes and np.isfinite(highest - lowest):
            return rows, values
        missing = is_missing_code(values, codes) | np.isinf(values)
        return rows, np.where(missing, np.nan, values) if missing.any() else values

    def _lane(self, network: str) -> Lane:
        stack, quantity = self._stack, self.placements[network].quantity
        step_ms = self._settings.network(network).step_ms
        if lane := self._lanes.get((quantity, step_ms)):
            return lane
        columns = [c for p in self.placements.values() if p.quantity == quantity for c in p.columns]
        stamps = []
        for column in {stack.holders(column): column for column in columns}.values():
            rows, _ = self._rows(column, quantity)
            stamps += stamps_by_group(stack.group[rows], stack.time_ms[rows])
        first_ms, last_ms = min(s[0] for s in stamps), max(s[-1] for s in stamps)
        if len(stamps) == 1 < len(columns) and not (spacing(stamps[0][:1000]) or (0, True))[1]:
            # The rows of loggers that each keep their own time have no rhythm together.
            cells = (self._cells(column, quantity, network) for column in columns)
            own = [np.sort(stack.time_ms[rows][~np.isnan(values)]) for rows, values in cells]
            stamps = [series for series in own if len(series) > 3] or stamps
        timeline = find_timeline(stamps, step_ms, stack.style.zone)
        if timeline is None and len(self.placements) > 1:
            everything = stamps_by_group(stack.group, stack.time_ms)
            timeline = find_timeline(everything, step_ms, stack.style.zone)
        if timeline is None:
            raise GapmendError(
                f"{stack.parts[0].sheet.label}: no series has two different stamps, so the step "
                "cannot be told; check --time, or set `step`"
            )
        first, last = timeline.grid.ticks(np.array([first_ms, last_ms])).tolist()
        lane = self._lanes[quantity, step_ms] = Lane(quantity, timeline, first, last - first + 1)
        return lane

    def _check_size(self) -> None:
        cells = 0
        for name, place in self.placements.items():
            lane = self.lanes[name]
            cells += lane.tick_count * len(place.names)
            label = self._stack.parts[0].sheet.label
            if len(place.names) > MAX_SERIES:
                raise GapmendError(
                    f"{label} has {len(place.names):,} series in one network, past the limit of "
                    f"{MAX_SERIES:,}; split it, or check --series"
                )
            chosen = self._settings.network(name).step is not None
            sparse = lane.tick_count > max(1000 * len(self._stack.time_ms), 1_000_000)
            if cells > MAX_CELLS or (sparse and not chosen):
                raise GapmendError(
                    f"{label} would become {lane.tick_count:,} rows of {len(place.names):,} series "
                    f"at a step of {lane.timeline.step}; look for wrong stamps, set a longer "
                    f"`step`, or split it into at most {MAX_CELLS:,} cells"
                )

    def _table(self, network: str) -> Table:
        stack, place, lane = self._stack, self.placements[network], self.lanes[network]
        grid, width = lane.timeline.grid, len(place.groups)
        cells = np.empty((len(place.columns), lane.tick_count * width))
        for j, column in enumerate(place.columns):
            rows, given = self._cells(column, place.quantity, network)
            key = lane, stack.holders(column)
            if key not in self._snaps:
                group = stack.group[rows]
                if place.quantity:
                    group = np.searchsorted(place.groups, group)
                self._snaps[key] = Snap(grid, lane.first_tick, width, group, stack.time_ms[rows])
                self.tally["moved"] += self._snaps[key].moved * lane.timeline.is_even
            clash = self._snaps[key].place(given, cells[j], self.tally)
            if clash and not self.conflict:
                pair = np.sort(np.arange(len(stack.time_ms))[rows][list(clash)])
                self.conflict = f"{stack.place(*pair)}, column {shown(column)}"
        self.tally["observed"] += cells.size - int(np.count_nonzero(np.isnan(cells)))
        values = np.ascontiguousarray(cells.T).reshape(lane.tick_count, -1)
        return Table(place.names, values, grid, lane.first_tick)

    def _drop_what_was_never_measured(self) -> None:
        """Among several quantities, a station that has no value for one does not measure it."""
        if not self.tally["observed"]:
            raise GapmendError(f"{self._stack.parts[0].sheet.label} has no values")
        for name, table in list(self.tables.items()) if len(self.tables) > 1 else []:
            place, has_values = self.placements[name], ~np.isnan(table.values).all(axis=0)
            if not has_values.any():
                del self.tables[name], self.placements[name], self.lanes[name]
            elif not has_values.all() and len(place.groups) > 1:
                names = np.array(place.names, object)[has_values].tolist()
                groups = np.array(place.groups)[has_values].tolist()
                self.placements[name] = replace(place, names=names, groups=groups)
                self.tables[name] = replace(table, names=names, values=table.values[:, has_values])
        used = {column for place in self.placements.values() for column in place.columns}
        self.left_out = self.left_out | {
            c: roles.EMPTY for c in self._stack.measured if c not in used and c not in self.left_out
        }

    def _check_conflicts(self) -> None:
        conflicting, observed = self.tally["conflicting"], self.tally["observed"]
        step_chosen = any(self._settings.network(name).step for name in self.tables)
        if conflicting < max(observed / 4, 4) or (step_chosen and self.tally["moved"]):
            return
        way_out = (
            "set the `step` that you want"
            if self.tally["moved"] >= conflicting / len(self._stack.measured) / 2
            else "name the columns that tell such rows apart with --series or --quantity, "
            "or the full time with --time"
        )
        raise GapmendError(
            f"{self.conflict}: two values for one series and tick, as for {conflicting:,} "
            f"readings in all; {way_out}"
        )
