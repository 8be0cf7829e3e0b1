"""A real worker on real Kafka, at default settings, on simulated data. Needs Linux and uv.

The runs at the papers' scale are in benchmarks/worker_scale.py.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from benchmarks.measuring import Row, on_one_core, speed_up
from gapmend.agents.connection import consumer_config, producer_config
from gapmend.broker.local import LocalBroker
from gapmend.broker.processes import Child
from gapmend.engine.table import Table
from gapmend.models.settings import Settings
from gapmend.models.times import parse_time
from gapmend.simulation import simulate
from tests.kafka.workers import Cluster, Worker, measurements

WINDOW_TICKS = 64_800
TICKS_PER_SECOND = 10
_PEERS = str(Path(__file__).with_name("worker_peers.py").resolve())
# Quix Streams holds confluent-kafka back, so it gets an environment of its own.
_QUIX_PYTHON = ["uv", "run", "--quiet", "--no-project", "--with", "quixstreams>=3.28,<4", "python"]


@dataclass(frozen=True)
class Cost:
    readings: float
    wall_s: float
    cpu_s: list[float]  # of each worker, all threads counted


@contextmanager
def local_kafka() -> Iterator[tuple[Callable[[str], Cluster], Path]]:
    """A way to get fresh topics, and a folder."""
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "kafka")) as broker:
        yield (
            lambda name: Cluster(Settings(broker=broker.address, topic_prefix=f"{name}-")),
            Path(folder),
        )


def work_through(workers: list[Worker], send: Callable[[], object], total: int) -> Cost:
    """From now until the workers' networks have taken in `total` readings since their start."""

    def each(name: str) -> list[float]:
        return [worker.metric(name) for worker in workers if worker.alive()]

    cpu_before, start = each("process_cpu_seconds_total"), time.monotonic()
    before = sum(each("gapmend_readings_total"))
    send()
    # The last ticks of history may stay open, with a reading or two of each series.
    while total - sum(each("gapmend_readings_total")) > 2 * sum(each("gapmend_series")):
        time.sleep(0.5)
    while sum(each("gapmend_log_lag_records")):
        time.sleep(0.05)
    wall_s = time.monotonic() - start
    cpu_s = np.subtract(each("process_cpu_seconds_total"), cpu_before).tolist()
    return Cost(total - before, wall_s, cpu_s)


def peak_memory(worker: Worker) -> int:
    status = Path(f"/proc/{worker.pid}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def measure(quick: bool) -> list[Row]:
    ticks, live_ticks = (8000, 150) if quick else (WINDOW_TICKS, 1000)
    table = simulate(117, ticks + live_ticks + 100)[1]
    with local_kafka() as (fresh, folder):
        cluster = fresh("one")
        total = cluster.send(measurements(table, rows=slice(ticks)))
        rates = {
            "faust": _peer_rate([sys.executable], "faust", cluster, total // 30, folder),
            "quix": _peer_rate(_QUIX_PYTHON, "quix", cluster, total // 4, folder),
            "bare": _peer_rate([sys.executable], "bare", cluster, total, folder),
        }
        with ExitStack() as stack:
            with on_one_core():
                worker = stack.enter_context(Worker(cluster.settings, folder / "one"))
            replay = work_through([worker.ready()], lambda: None, total)
            rows = _throughput(replay, rates, peak_memory(worker))
            rows.append(_latency(cluster, table, range(ticks, ticks + live_ticks), folder))
            rows += _restarts(cluster, worker, table, ticks + live_ticks, replay)
        return rows + _eight_networks(fresh, folder, ticks // 4)


def _peer_rate(python: list[str], peer: str, cluster: Cluster, count: int, folder: Path) -> float:
    arguments = [peer, cluster.settings.broker, cluster.topics.measurements, str(count)]
    with on_one_core():
        printed = subprocess.check_output([*python, "-P", _PEERS, *arguments], cwd=folder)
    return float(printed.split()[-1])


def _throughput(cost: Cost, rates: dict[str, float], memory: int) -> list[Row]:
    ours = cost.readings / cost.cpu_s[0]
    work = f"Worker, 117 series, readings per CPU-second (peak memory {memory / 1e9:.2f} GB)"
    return [
        Row(work, peer, f"{ours:,.0f}", f"{rates[key]:,.0f}", f"{ours / rates[key]:.3g}x",
            f"{target:g}x", ours / rates[key] >= target)
        for key, peer, target, work in (
            ("quix", "Quix Streams, only parsing", 2, work),
            ("faust", "A Faust agent, only parsing", 10, "The same"),
            ("bare", "A bare confluent-kafka and orjson loop", 0.3, "The same"),
        )
    ]  # fmt: skip


@contextmanager
def _arrivals(cluster: Cluster, topic: str) -> Iterator[list[tuple[float, bytes]]]:
    """A growing list of a topic's new committed values, each with the time that it came."""
    arrivals: list[tuple[float, bytes]] = []
    ended = threading.Event()

    def listen() -> None:
        while not ended.is_set():
            if (message := consumer.poll(0.1)) and not message.error():
                arrivals.append((time.monotonic(), message.value()))

    with closing(Consumer(consumer_config(cluster.settings, "listener"))) as consumer:
        consumer.assign([TopicPartition(topic, 0, cluster.spans(topic)[0].stop)])
        listener = threading.Thread(target=listen)
        listener.start()
        try:
            yield arrivals
        finally:
            ended.set()
            listener.join()


def send_paced(
    cluster: Cluster, topic: str, bursts: Iterable[Iterable], per_second: float
) -> list[float]:
    """Returns when each burst began."""
    producer, began = Producer(producer_config(cluster.settings) | {"linger.ms": 1}), []
    producer.list_topics(topic, timeout=10)
    start = time.monotonic() + 2
    for number, burst in enumerate(bursts):
        time.sleep(max(start + number / per_second - time.monotonic(), 0))
        began.append(time.monotonic())
        for key, value in burst:
            producer.produce(topic, value, key)
        producer.flush(30)
    return began


def _latency(cluster: Cluster, table: Table, rows: range, folder: Path) -> Row:
    """An incomplete tick is closed by the next tick's readings. The time runs from their first."""
    bursts = [[*measurements(table, rows=slice(row, row + 1))] for row in rows]
    with _arrivals(cluster, cluster.topics.imputations) as arrivals:
        began = send_paced(cluster, cluster.topics.measurements, bursts, TICKS_PER_SECOND)
        time.sleep(1)
    closing_began = dict(zip(table.times_ms()[rows].tolist(), began[1:], strict=False))
    records = ((at, orjson.loads(value)) for at, value in arrivals)
    came = {parse_time(x["time"]): at for at, x in records if x["status"] == "provisional"}
    ours = [came[tick] - closing_began[tick] for tick in came.keys() & closing_began.keys()]

    hops = [f"{cluster.topics.prefix}hop-{number}" for number in range(3)]
    for created in cluster.admin.create_topics([NewTopic(hop, 1, 1) for hop in hops]).values():
        created.result()
    with ExitStack() as stack:
        for number in range(2):
            arguments = ["relay", cluster.settings.broker, *hops[number : number + 2]]
            relay = Child([sys.executable, "-P", _PEERS, *arguments], folder / f"relay-{number}")
            stack.callback(relay.kill)
        time.sleep(3)
        arrivals = stack.enter_context(_arrivals(cluster, hops[2]))
        began = send_paced(cluster, hops[0], [burst[:1] for burst in bursts], TICKS_PER_SECOND)
        time.sleep(1)
    relayed = [at - sent for (at, _), sent in zip(arrivals, began, strict=True)]

    (ours_ms, ours_median), (relayed_ms, relayed_median) = (
        1000 * np.quantile(delays, [0.99, 0.5]) for delays in (ours, relayed)
    )
    return Row(
        f"From closing a tick to its provisional values, 99th percentile of {len(ours)}",
        "A record relayed twice",
        f"{ours_ms:.0f} ms (median {ours_median:.0f})",
        f"{relayed_ms:.0f} ms (median {relayed_median:.0f})",
        f"{ours_ms - relayed_ms:.0f} ms more",
        "100 ms more",
        bool(ours_ms - relayed_ms <= 100),
    )


def _restarts(cluster: Cluster, worker: Worker, table: Table, row: int, replay: Cost) -> list[Row]:
    def takeover_s() -> float:
        return float(re.findall(r"Took over .* in ([\d.]+) s", worker.ready().log)[0])

    with _arrivals(cluster, cluster.topics.imputations) as arrivals:
        time.sleep(4)  # for all that is under way
        worker.kill()
        killed, published = time.monotonic(), len(arrivals)
        worker.start()
        cluster.send(measurements(table, rows=slice(row, None)))
        worker.until(lambda: len(arrivals) > published, "new estimates")
    silent_s, from_disk_s = arrivals[published][0] - killed, takeover_s()
    worker.kill()
    shutil.rmtree(worker.data_dir)
    worker.start()
    work = f"Restart after kill -9 with {row:,} ticks of 117 series, from partition assignment on"
    return [
        Row(
            "Publishing again after kill -9",
            "",
            f"{silent_s:.1f} s",
            "",
            "",
            "20 s",
            silent_s <= 20,
        ),
        speed_up(work, "Replaying the input", from_disk_s, replay.wall_s, 20),
        speed_up("The same with no local state", "The same", takeover_s(), replay.wall_s, None),
    ]


def _eight_networks(fresh: Callable[[str], Cluster], folder: Path, ticks: int) -> list[Row]:
    tables = {f"network-{n}": simulate(30, ticks, seed=n)[1] for n in range(8)}
    total = sum(int(np.isfinite(table.values).sum()) for table in tables.values())
    rows = []
    for count in (1, 2):
        cluster = fresh(f"eight-{count}")

        def send(cluster: Cluster = cluster) -> None:
            cluster.send(
                record
                for start in range(0, ticks, 100)
                for name, table in tables.items()
                for record in measurements(table, name, slice(start, start + 100))
            )

        with ExitStack() as stack:
            folders = [folder / f"eight-{count}-{number}" for number in range(count)]
            workers = [stack.enter_context(Worker(cluster.settings, each)) for each in folders]
            for worker in workers:
                worker.ready()
            time.sleep(5)  # for both groups to settle
            cost, shares = work_through(workers, send, total), []
            for worker, cpu_s in zip(workers, cost.cpu_s, strict=True):
                owned = sum(
                    bool(worker.metric("gapmend_readings_total", network=n)) for n in tables
                )
                memory_mb = peak_memory(worker) / 1e6
                worker.stop()
                disk_mb = sum(file.stat().st_size for file in worker.data_dir.rglob("*")) / 1e6
                shares.append(
                    f"{owned} networks, {cpu_s:.1f} CPU-s, "
                    f"{memory_mb:.0f} MB of memory, {disk_mb:.0f} MB on disk"
                )
        work = (
            f"Eight networks of 30 series, {total:,} readings, on {count} worker{'s' * (count > 1)}"
        )
        rows.append(Row(work, "", "; ".join(shares), "", "", "", None))
    return rows
