"""The worker at the papers' scale, on simulated data. In full it needs about 20 GB of disk.

History is sent with one record for each tick, to spare the broker's disk.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.measuring import Row
from benchmarks.worker import WINDOW_TICKS, local_kafka, peak_memory, send_paced, work_through
from gapmend.engine.table import Table
from gapmend.simulation import simulate
from tests.kafka.workers import Cluster, Worker, measurements

_TEN_YEARS_TICKS = 525_600
_STEP_S = 600


def measure(quick: bool) -> Iterator[Row]:
    shrink = 30 if quick else 1
    with local_kafka() as (fresh, folder):
        yield from _whole_country(fresh("country"), folder, WINDOW_TICKS // shrink, shrink)
    with local_kafka() as (fresh, folder):
        yield from _decade(fresh, folder, _TEN_YEARS_TICKS // shrink)


def _history(table: Table, ticks: int) -> Iterator[tuple[str, bytes]]:
    for row in range(ticks):
        values = [value for _, value in measurements(table, rows=slice(row, row + 1))]
        yield str(row), b"[" + b",".join(values) + b"]"


def _readings(table: Table, ticks: int) -> int:
    return int(np.isfinite(table.values[:ticks]).sum())


def _decade(fresh: Callable[[str], Cluster], folder: Path, ticks: int) -> list[Row]:
    table, cpu_s = simulate(117, ticks, missing=1 / 3)[1], []
    for length in (ticks // 10, ticks):
        cluster = fresh(f"decade-{length}")
        cluster.send(_history(table, length))
        with Worker(cluster.settings, folder / str(length)) as worker:
            cpu_s += work_through([worker.ready()], lambda: None, _readings(table, length)).cpu_s
            memory_gb = peak_memory(worker) / 1e9
    work, growth = f"Worker, 117 series, {ticks:,} ticks, a third missing", cpu_s[1] / cpu_s[0]
    spent = [f"{seconds:.1f} CPU-s" for seconds in reversed(cpu_s)]
    return [
        Row(f"{work}: peak memory", "", f"{memory_gb:.2f} GB", "", "", "4 GB", memory_gb <= 4),
        Row(
            "The same: time", "A tenth of the ticks", *spent, f"{growth:.1f}x", "12x", growth <= 12
        ),
    ]


def _whole_country(cluster: Cluster, folder: Path, ticks: int, shrink: int) -> list[Row]:
    """After the window has filled, ticks come one by one, a reading a record, 20 a second."""
    live = range(ticks, ticks + max(2016 // shrink, 200))
    table = simulate(1268, live.stop)[1]
    cluster.send(_history(table, ticks))
    bursts = (measurements(table, rows=slice(row, row + 1)) for row in live)
    with Worker(cluster.settings, folder / "country") as worker:
        work_through([worker.ready()], lambda: None, _readings(table, ticks))
        cost = work_through(
            [worker],
            lambda: send_paced(cluster, cluster.topics.measurements, bursts, 20),
            _readings(table, live.stop),
        )
        memory_gb = peak_memory(worker) / 1e9
    work = f"Worker, 1,268 series, {len(live):,} live ticks after {ticks:,}"
    real_s, (cpu_s,) = len(live) * _STEP_S, cost.cpu_s
    speed = real_s / cpu_s
    return [
        Row(f"{work}: peak memory", "", f"{memory_gb:.2f} GB", "", "", "8 GB", memory_gb <= 8),
        Row("The same: CPU time", "Real time", f"{cpu_s:.1f} s", f"{real_s:,} s",
            f"{speed:,.0f}x", "10,000x", speed >= 10_000),
    ]  # fmt: skip
