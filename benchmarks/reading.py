"""Reading clean files beside Polars, and what a command costs before it does any work."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import Row, cpu_seconds
from gapmend.files.reader import ReadOptions, read_files
from gapmend.models.settings import Settings
from gapmend.simulation import simulate

SERIES = 117
GAPMEND = [sys.executable, "-m", "gapmend"]


def measure(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [*_reading(folder, 1_000_000 if quick else 10_000_000), *_start_up(folder)]
        return rows if quick else [*rows, _ten_years(folder)]


def _wide(series: int, ticks: int, missing: float = 0.05) -> pl.DataFrame:
    _, table = simulate(series, ticks, missing=missing)
    time = pl.Series("time", table.times_ms()).cast(pl.Datetime("ms", "UTC"))
    return pl.DataFrame(table.values, table.names, nan_to_null=True).insert_column(0, time)


def _save(frame: pl.DataFrame, path: Path) -> Path:
    frame.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return path


def _within_twice(work: str, peer: str, ours_s: float, theirs_s: float) -> Row:
    ratio = ours_s / theirs_s
    result = f"{ratio:.2f} times as long"
    return Row(work, peer, f"{ours_s:.3g} s", f"{theirs_s:.3g} s", result, "at most 2", ratio <= 2)


def _reading(folder: Path, values: int) -> list[Row]:
    wide = _wide(SERIES, values // SERIES + 1)
    long = wide.unpivot(index="time", variable_name="series").sort("time", maintain_order=True)
    rows = []
    for shape, frame in (("wide", wide), ("long", long)):
        path = _save(frame, folder / f"{shape}.csv")
        table = read_files([path], ReadOptions(), Settings()).networks["default"]
        np.testing.assert_array_equal(table.values, wide.drop("time").to_numpy())
        ours_s = cpu_seconds(lambda path=path: read_files([path], ReadOptions(), Settings()))
        theirs_s = cpu_seconds(lambda path=path: pl.read_csv(path, try_parse_dates=True))
        work = f"Read a {shape} CSV of {values:,} values onto its grid"
        rows.append(_within_twice(work, "Polars' `read_csv` with dates", ours_s, theirs_s))
    return rows


def _run(command: list[str]) -> resource.struct_rusage:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed")
    return usage


def _least_seconds(*commands: list[str]) -> list[float]:
    """Taking turns, so that both see the same machine. The first round warms the caches."""
    rounds = [[_run(command) for command in commands] for _ in range(6)][1:]
    return np.min([[run.ru_utime + run.ru_stime for run in runs] for runs in rounds], 0).tolist()


def _start_up(folder: Path) -> list[Row]:
    small = _save(_wide(5, 500), folder / "small.csv")
    imports = "import numba, polars"
    fill_s, help_s, imports_s = _least_seconds(
        [*GAPMEND, "fill", str(small), "-o", str(folder / "filled.csv")],
        [*GAPMEND, "--help"],
        [sys.executable, "-c", imports],
    )
    peer, share = f'`python -c "{imports}"`', f"{help_s / imports_s:.2f} times as long"
    return [
        _within_twice("A warm `gapmend fill` of 5 series by 500 ticks", peer, fill_s, imports_s),
        Row("`gapmend --help`", peer, f"{help_s:.3g} s", f"{imports_s:.3g} s", share, "", None),
    ]


def _ten_years(folder: Path) -> Row:
    given = _save(_wide(SERIES, 525_600, missing=1 / 3), folder / "years.csv")
    out, report = str(folder / "filled.csv"), str(folder / "report.parquet")
    # A child starts out with its parent's peak, so a small process stands in between.
    relay = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)"
    )
    fill = [*GAPMEND, "fill", str(given), "-o", out, "--report", report]
    printed = subprocess.check_output(
        [sys.executable, "-c", relay, *fill], stderr=subprocess.DEVNULL
    )
    peak, seconds = map(float, printed.split())
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    work = f"`gapmend fill` with a report: CSV of {SERIES} series by 525,600 ticks, a third missing"
    return Row(work, "", f"{seconds:.3g} s", "", f"{gigabytes:.2f} GB", "4 GB", gigabytes <= 4)
