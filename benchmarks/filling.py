"""`gapmend.fill` against scikit-learn's IterativeImputer, and its growth with the table.

The data is simulated. To compare on your own tables, each with a `time` column and one per series:

    python -m benchmarks.filling TABLE.parquet ...
"""

import sys
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

import gapmend
from benchmarks.measuring import Row, cpu_seconds, print_table, speed_up
from gapmend.models.times import HOUR_MS
from gapmend.simulation import simulate

_TEN_YEARS_TICKS = 525_600


def _simulated(series: int, ticks: int, missing: float, step_ms: int) -> pd.DataFrame:
    table = simulate(series, ticks, step_ms, missing)[1]
    return pd.DataFrame(table.values, pd.to_datetime(table.times_ms(), unit="ms"), table.names)


def _fill(frame: pd.DataFrame) -> object:
    """The peer fills every cell, so no series may retire."""
    return gapmend.fill(frame, retire_after=len(frame))


def _impute(frame: pd.DataFrame) -> object:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return IterativeImputer(max_iter=10, tol=0).fit_transform(frame.to_numpy())


def against_peer(tables: Iterable[tuple[str, pd.DataFrame]]) -> list[Row]:
    rows = []
    for name, frame in tables:
        with threadpool_limits(1):
            ours_s = cpu_seconds(partial(_fill, frame))
            theirs_s = cpu_seconds(partial(_impute, frame), 1)
        work = f"`gapmend.fill`: {name}, {frame.shape[1]} series x {len(frame):,}"
        rows.append(speed_up(work, "IterativeImputer, 10 rounds", ours_s, theirs_s, 20))
    return rows


def _growth(ticks: int) -> Row:
    frame = _simulated(117, ticks, 1 / 3, 600_000)
    long_s, short_s = (
        cpu_seconds(partial(_fill, frame[:length]), 1) for length in (ticks, ticks // 10)
    )
    work, growth = f"`gapmend.fill`: 117 series x {ticks:,}, a third missing", long_s / short_s
    spent = f"{long_s:.3g} s", f"{short_s:.3g} s"
    return Row(work, "A tenth of the rows", *spent, f"{growth:.1f}x", "12x", growth <= 12)


def measure(quick: bool) -> list[Row]:
    shapes = [(50, 2000)] if quick else [(50, 2000), (117, 8760)]
    rows = against_peer(("simulated", _simulated(*shape, 0.1, HOUR_MS)) for shape in shapes)
    return [*rows, _growth(_TEN_YEARS_TICKS // (30 if quick else 1))]


if __name__ == "__main__":
    paths = map(Path, sys.argv[1:])
    print_table(against_peer((at.stem, pd.read_parquet(at).set_index("time")) for at in paths))
