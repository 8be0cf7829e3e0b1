"""Real workers on real Kafka, through random faults, against an undisturbed run.

    python -m benchmarks.faults [SEED]

Simulated history is sent in slices, and a fault strikes while each is being worked on.
"""

import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException

from benchmarks.measuring import Row, print_table
from gapmend.agents.clients import SESSION_TIMEOUT_S
from gapmend.broker.local import LocalBroker
from gapmend.engine.table import Table
from gapmend.models.settings import Settings
from gapmend.simulation import simulate
from tests.kafka.workers import OUTPUTS, Cluster, Worker, differences, measurements, wait_for

FAULTS = ("kill", "wipe", "pause", "join_or_leave", "terminate", "kill_broker", "stop_broker")
# So short a window expires many times, and has checkpoints under way for much of the run.
WINDOW_TICKS = 1500


class Run:
    """Two workers at first. A method of each name in FAULTS does that to them."""

    def __init__(
        self, broker: LocalBroker, settings: Settings, folder: Path, tables: dict[str, Table]
    ) -> None:
        self.cluster, self._broker, self._tables = Cluster(settings), broker, tables
        config = f"window = {WINDOW_TICKS}"
        self._all = [Worker(settings, folder / name, config) for name in "abc"]
        self._ticks = min(len(table.values) for table in tables.values())
        self._sent = 0

    def through(self, faults: list[str], seed: int) -> dict:
        """Returns the last record of every key. A repeated or falling revision raises."""
        rng = random.Random(seed)
        with ExitStack() as stack:
            for worker in self._all:
                stack.callback(worker.kill)
            for worker in [each.start() for each in self._all[: 2 if faults else 1]]:
                worker.ready()
            # Half of a slice comes before its fault, and half during or just after it.
            self._slice = self._ticks // (2 * len(faults) + 1)
            for number, fault in enumerate(faults, 1):
                self._send(self._sent + self._slice)
                time.sleep(rng.uniform(0, 0.3))
                print(f"fault {number}: {fault}", file=sys.stderr, flush=True)
                getattr(self, fault)(rng.choice(self._running))
                self._send(2 * number * self._slice)
                if rng.random() < 0.7:  # The rest run into the next fault.
                    self._settle(self._sent - 3)
            self._send(self._ticks)
            self._settle(self._ticks - 1)
            for worker in self._running:
                worker.ready().stop()
        assert not self.cluster.dead_letters()
        return self.cluster.outputs()

    def kill(self, worker: Worker) -> None:
        worker.kill()
        worker.start()

    def wipe(self, worker: Worker) -> None:
        worker.kill()
        shutil.rmtree(worker.data_dir, ignore_errors=True)
        worker.start()

    def pause(self, worker: Worker) -> None:
        worker.signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_S + 3)
        self._send(self._sent + self._slice)
        time.sleep(0.2)
        worker.signal(signal.SIGCONT)

    def join_or_leave(self, worker: Worker) -> None:
        if idle := [each for each in self._all if each.child is None]:
            idle[0].start()
        else:
            worker.ready().stop()

    def terminate(self, worker: Worker) -> None:
        worker.ready().stop()
        worker.start()

    def kill_broker(self, _: Worker) -> None:
        self._broker.kill()
        self._broker.start()

    def stop_broker(self, _: Worker) -> None:
        self._broker.stop()
        self._broker.start()

    @property
    def _running(self) -> list[Worker]:
        return [each for each in self._all if each.child is not None and each.alive()]

    def _send(self, stop: int) -> None:
        rows, self._sent = slice(self._sent, stop), stop
        self.cluster.send(
            record
            for name, table in self._tables.items()
            for record in measurements(table, name, rows)
        )

    def _settle(self, row: int) -> None:
        def settled() -> bool:
            with suppress(KafkaException):  # The broker may only just be back.
                ranked = (self.cluster.ranked_at(t, name, row) for name, t in self._tables.items())
                return bool(self._running) and all(ranked)
            return False

        wait_for(settled, "the workers to catch up", 180)


def networks(count: int, series: int, ticks: int) -> dict[str, Table]:
    return {f"network-{n}": simulate(series, ticks, seed=n)[1] for n in range(count)}


def measure(quick: bool, seed: int = 0) -> list[Row]:
    count, tables = (7, networks(3, 10, 3000)) if quick else (30, networks(5, 25, 9000))
    faults = random.Random(seed).sample(FAULTS * (count // len(FAULTS) + (not quick)), count)
    folder = Path(tempfile.mkdtemp(prefix="gapmend-faults-"))
    print(f"If the run fails, the logs stay in {folder}", file=sys.stderr)
    with LocalBroker(folder / "kafka", properties={"log.cleaner.backoff.ms": 500}) as broker:
        calm, stormy = (
            Run(broker, Settings(broker=broker.address, topic_prefix=f"{at}-"), folder / at, tables)
            for at in ("calm", "stormy")
        )
        expected = calm.through([], seed)
        wrong = differences(stormy.through(faults, seed), expected)
        readings = sum(map(len, stormy.cluster.spans(stormy.cluster.topics.measurements)))
        keys = [
            f"{sum(len(run.cluster.latest(topic)) for topic in OUTPUTS):,} keys"
            for run in (stormy, calm)
        ]
    assert not wrong, f"{len(wrong)} keys differ, first {wrong[0]}"
    shutil.rmtree(folder)
    kinds = ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in Counter(faults).most_common())
    work = f"{count} faults ({kinds}); {readings:,} readings in {len(tables)} networks"
    return [Row(work, "An undisturbed run", *keys, f"{len(wrong)} differ", "0", not wrong)]


if __name__ == "__main__":
    print_table(measure(quick=False, seed=int(sys.argv[1]) if sys.argv[1:] else 0))
