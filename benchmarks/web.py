"""How quickly the web views answer under full load, and what an open dashboard costs.

A worker on real Kafka works through a backlog of 1,268 simulated series twice: alone, and while
an overview and a series' page are polled as browsers poll them. A full window takes too long to
fill that way, so the views' own work at that length is timed on a window that is written directly.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np

from benchmarks.measuring import Row, cpu_seconds
from benchmarks.worker import WINDOW_TICKS, local_kafka, work_through
from gapmend.agents.status import Status
from gapmend.agents.web.answers import Answers, Query
from gapmend.agents.web.cache import Question, encode
from gapmend.agents.web.watcher import Watcher
from gapmend.engine.mending.window import CHUNK, FINAL
from gapmend.engine.network import Network
from gapmend.engine.recovery.method import Estimates, Withheld
from gapmend.engine.replay import table_readings
from gapmend.engine.table import Table
from gapmend.simulation import simulate
from tests.kafka.workers import Cluster, Worker, measurements

_SERIES = 1268
_POLL_S = 2
_NETWORK = "/api/networks/default"


def measure(quick: bool) -> list[Row]:
    table = simulate(_SERIES, 450 if quick else 3000)[1]
    with local_kafka() as (fresh, folder):
        alone_s, _ = _work(fresh("alone"), folder / "alone", table, [])
        watched_s, waits = _work(fresh("watched"), folder / "watched", table, _paths(table))
    view, slowest_s = max(((path, max(each)) for path, each in waits.items()), key=lambda x: x[1])
    all_waits = np.concatenate(list(waits.values()))
    work, share = f"Web views, {_SERIES:,} series", 1 - alone_s / watched_s
    spread = f"median {np.median(all_waits):.3f} s; slowest was `{view}`"
    return [
        Row(f"{work}, worker at full load: the slowest of {len(all_waits):,} answers", "",
            f"{slowest_s:.2f} s", "", spread, "1 s", slowest_s <= 1),
        Row("The same: throughput lost to two open dashboard pages", "No page open",
            f"{watched_s:.1f} CPU-s", f"{alone_s:.1f} CPU-s", f"{share:.1%}", "5%", share < 0.05),
        _at_full_window(work, WINDOW_TICKS // (30 if quick else 1)),
    ]  # fmt: skip


def _paths(table: Table) -> list[str]:
    """What the two pages poll, both set to show the whole window, and the other views."""
    overview = [
        "/api/networks",
        _NETWORK,
        "/api/gaps?network=default",
        f"{_NETWORK}/map?columns=300",
    ]
    series = ["/api/networks", f"{_NETWORK}/series/{table.names[0]}"]
    return [*overview, *series, "/", "/healthz", "/readyz", "/metrics", "/api/gaps"]


def _records(table: Table) -> Iterator[tuple[str, bytes]]:
    for row in range(len(table.values)):
        values = [value for _, value in measurements(table, rows=slice(row, row + 1))]
        yield str(row), b"[" + b",".join(values) + b"]"


def _work(
    cluster: Cluster, folder: Path, table: Table, paths: list[str]
) -> tuple[float, dict[str, list[float]]]:
    """The worker's CPU time for the table, and how long each request took meanwhile."""
    waits: dict[str, list[float]] = defaultdict(list)
    records, done = list(_records(table)), threading.Event()

    def poll(worker: Worker) -> None:
        due_s = 0.0
        while not done.wait(0.05):
            # Paced by the worker's CPU time, which at full load on a core of its own is the clock.
            if (used_s := _cpu_s(worker)) < due_s:
                continue
            due_s = used_s + _POLL_S
            for path in paths:
                started = time.monotonic()
                with suppress(_NotYetError):
                    _get(f"http://127.0.0.1:{worker.port}{path}", is_known=path in waits)
                    waits[path].append(time.monotonic() - started)

    with Worker(cluster.settings, folder) as worker, ThreadPoolExecutor(1) as browser:
        polling = browser.submit(poll, worker.ready())
        try:
            total = int(np.isfinite(table.values).sum())
            cost = work_through([worker], partial(cluster.send, records), total)
        finally:
            done.set()
        polling.result()
    if unanswered := set(paths) - waits.keys():
        raise RuntimeError(f"never answered: {sorted(unanswered)}")
    return cost.cpu_s[0], waits


def _cpu_s(worker: Worker) -> float:
    user, system = Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class _NotYetError(Exception):
    """The network has not closed its first tick."""


def _get(url: str, is_known: bool) -> None:
    try:
        with urlopen(url, timeout=60) as response:
            response.read()
    except HTTPError as error:
        if is_known:
            raise
        raise _NotYetError from error


def _at_full_window(work: str, ticks: int) -> Row:
    network = _full_network(ticks)
    status = Status("", networks={network.name: network})
    watcher = Watcher(status)
    watcher.look()
    answers = Answers(status, watcher, stall_seconds=120)
    query = {"network": network.name, "series": network.mender.window.names[0]}

    def answer(question: Question, query: Query) -> bytes:
        return encode(question(query))

    costs = {
        question.__name__: cpu_seconds(partial(answer, question, query))
        for question in (answers.worker, answers.gaps, answers.network, answers.map, answers.series)
    }
    each = ", ".join(f"{name} {1000 * seconds:.0f} ms" for name, seconds in costs.items())
    work = f"{work}, all of {ticks:,} ticks: the dearest answer, uncached"
    dearest = max(costs.values())
    return Row(work, "", f"{dearest:.2f} CPU-s", "", each, "1 s", dearest <= 1)


def _full_network(ticks: int) -> Network:
    """The engine closes the last day. Earlier ticks are written in, with the truth as estimates."""
    truth, table = simulate(_SERIES, ticks)
    network, older = Network(step="10min"), ticks - 144
    for _ in network.push(table_readings(table, older)):
        pass
    network.flush()
    window, archive = network.mender.window, network.mender.ledger.archive
    window.cover(table.first_tick, window.stop)
    columns = [table.names.index(name) for name in window.names]
    for start in range(0, older, CHUNK):
        part = slice(start, min(start + CHUNK, older))
        window.observed[part] = window.usable[part] = table.values[part][:, columns]
        rows, series = np.nonzero(np.isnan(window.observed[part]))
        window.state[part][rows, series] = FINAL
        estimates = Estimates.empty(len(rows), Withheld.NO)
        estimates.value[:] = truth.values[part][:, columns][rows, series]
        estimates.lower[:], estimates.upper[:] = estimates.value - 1, estimates.value + 1
        archive.note(table.first_tick + start + rows, series, estimates)
    return network
