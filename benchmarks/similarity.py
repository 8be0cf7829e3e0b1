"""PCC and CMS against numbagg, pandas, Polars and river, on simulated temperatures with gaps."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numba
import numbagg
import numpy as np
import pandas as pd
import polars as pl
from river import stats, utils

import gapmend
from benchmarks.measuring import Row, cpu_seconds, speed_up
from gapmend.engine.similarity.pairs import PairState
from gapmend.engine.similarity.ranking import rankings
from gapmend.models.arrays import Floats
from gapmend.simulation import simulate

WINDOW = 64_800
RANK_EVERY = 144
MIN_OVERLAP = 10
NUMBAGG = "numbagg.move_corrmatrix"


def readings(series: int, ticks: int, rounded: bool = True) -> Floats:
    """With one decimal, as stations report, or with all the digits that a double has."""
    values = simulate(series, ticks)[1].values
    return values if rounded else values + np.random.default_rng(0).uniform(0, 0.1, values.shape)


def digits(rounded: bool) -> str:
    return "one decimal" if rounded else "full precision"


def with_numbagg(values: Floats, window: int) -> Floats:
    return numbagg.move_corrmatrix(values, window=window, min_count=min(MIN_OVERLAP, window))


def with_pandas(values: Floats, window: int) -> object:
    return pd.DataFrame(values).rolling(window, min_periods=MIN_OVERLAP).corr()


def with_polars(values: Floats, window: int) -> object:
    frame = pl.DataFrame(values, nan_to_null=True)
    return frame.select(
        pl.rolling_corr(a, b, window_size=window, min_samples=MIN_OVERLAP).alias(f"{a} {b}")
        for a, b in combinations(frame.columns, 2)
    )


def with_river(values: Floats, window: int) -> None:
    for a, b in combinations(values.T.tolist(), 2):
        pcc = utils.Rolling(stats.PearsonCorr, window_size=window)
        for x, y in zip(a, b, strict=True):
            if x == x and y == y:
                pcc.update(x, y)
            pcc.get()


def seconds_per_tick(peer: Callable[[Floats, int], object], values: Floats, repeats: int) -> float:
    """A quarter of the ticks fill the window. No peer's time per tick depends on its length."""
    peer(values[:40, :2], 10)
    return cpu_seconds(partial(peer, values, len(values) // 4), repeats) / len(values)


def per_tick(work: str, peer: str, ours_s: float, theirs_s: float, target: float | None) -> Row:
    row = speed_up(work, peer, ours_s, theirs_s, target)
    ours, theirs = (
        f"{seconds * 1e6:,.{int(seconds < 1e-4)}f} µs a tick" for seconds in (ours_s, theirs_s)
    )
    return Row(work, peer, ours, theirs, row.result, row.target, row.met)


def kept_and_ranked(series: int, window: int, rounds: int, rounded: bool) -> Row:
    """The mean over all rounds, so that the occasional rebuild counts."""
    values = readings(series, window + (rounds + 1) * RANK_EVERY, rounded)
    names, state = [str(name) for name in range(series)], PairState(series, None, False)
    state.measure(values[:window], None)
    spent = []
    for first in range(RANK_EVERY, len(values) - window + 1, RANK_EVERY):
        start = time.process_time()
        state.remove(values[first - RANK_EVERY : first])
        state.add(values[first + window - RANK_EVERY : first + window])
        rankings(state.measure(values[first : first + window], None), names, 20)
        spent.append(time.process_time() - start)
    work = (
        f"PCC and CMS over {window:,} expiring ticks, ranked every {RANK_EVERY}: "
        f"{series:,} series, {digits(rounded)}, {state.nbytes / 1e6:,.0f} MB"
    )
    del state
    # numbagg returns a matrix for every tick, so it gets as many ticks as fit in 400 MB.
    theirs_s = seconds_per_tick(with_numbagg, values[: 50_000_000 // series**2], 2)
    return per_tick(work, NUMBAGG, float(np.mean(spent[1:])) / RANK_EVERY, theirs_s, 10)


def at_every_tick(series: int, ticks: int, rounded: bool, others: bool) -> Iterator[Row]:
    values, ours = (
        readings(series, ticks, rounded),
        partial(gapmend.rolling_pcc, min_overlap=MIN_OVERLAP),
    )
    # Where a series is constant, numbagg's rounding errors make a value of their own.
    difference = np.abs(ours(values[:400], 100) - with_numbagg(values[:400], 100))
    assert np.nanquantile(difference, 0.999) < 1e-8
    work = f"PCC of all pairs at every tick: {series} series, {digits(rounded)}"
    ours_s = seconds_per_tick(ours, values, 3)
    yield per_tick(work, NUMBAGG, ours_s, seconds_per_tick(with_numbagg, values, 3), 2)
    if others:
        yield per_tick(work, "Polars", ours_s, seconds_per_tick(with_polars, values, 1), None)
        yield per_tick(work, "pandas", ours_s, seconds_per_tick(with_pandas, values, 1), None)
        few = values[: max(1_000_000 // series**2, 80)]
        yield per_tick(work, "river", ours_s, seconds_per_tick(with_river, few, 1), None)


def whole_table(series: int, ticks: int, rounded: bool, repeats: int) -> Row:
    times = pd.date_range("2024-01-01", periods=ticks, freq="10min")
    frame = pd.DataFrame(readings(series, ticks, rounded), times).add_prefix("S")
    gapmend.rank(frame[:200])
    work = f"`gapmend.rank`, both measures: {ticks:,} x {series}, {digits(rounded)}"
    ours_s, theirs_s = (
        cpu_seconds(run, repeats) for run in (partial(gapmend.rank, frame), frame.corr)
    )
    return speed_up(work, "pandas' `DataFrame.corr`, PCC alone", ours_s, theirs_s, 2)


def measure(quick: bool) -> list[Row]:
    numba.set_num_threads(1)
    if quick:
        return [
            *at_every_tick(10, 5000, rounded=True, others=True),
            kept_and_ranked(117, 5000, 10, rounded=True),
            whole_table(117, 5000, rounded=True, repeats=1),
        ]
    rows: list[Row] = []
    for rounded in True, False:
        rows += at_every_tick(10, 100_000, rounded, others=rounded)
        rows += at_every_tick(117, 3000, rounded, others=rounded)
    rows += [kept_and_ranked(117, WINDOW, 365, rounded) for rounded in (True, False)]
    rows += [kept_and_ranked(1000, WINDOW, 30, rounded=True)]
    return rows + [whole_table(117, WINDOW, rounded, repeats=3) for rounded in (True, False)]
