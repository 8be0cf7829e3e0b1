"""What a worker knows about itself. The agents write it, and the web views read it."""

import threading
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from gapmend.agents.dead_letters import DeadLetter
from gapmend.engine.network import Network

LATENCY_BOUNDS_S = (0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, float("inf"))
_EXAMPLES = 50


@dataclass
class Status:
    """Other threads change it, so copy a dict or deque before looping over it.

    Instants are `time.time()`. Counters start at zero with the process.
    """

    url: str
    started_at: float = field(default_factory=time.time)
    ready: bool = False  # the state of every partition assigned to this worker is loaded
    broker_reachable: bool = True

    # `records` read, `readings` passed on or `refused`, records `skipped` as empty, and records
    # `lost` to retention. What became of the readings passed on is in each network's `counts`.
    ingested: Counter[str] = field(default_factory=Counter)
    ingest_progress_at: float | None = None  # moves every second, with or without input
    input_lag: dict[tuple[str, int], int] = field(default_factory=dict)  # by topic and partition
    dead_letters: Counter[str] = field(default_factory=Counter)  # by cause
    dead_letter_examples: deque[tuple[float, DeadLetter]] = field(
        default_factory=lambda: deque(maxlen=_EXAMPLES)
    )

    # Hold `engine_lock` while reading a network, briefly and never on the event loop.
    networks: dict[str, Network] = field(default_factory=dict)
    engine_lock: threading.Lock = field(default_factory=threading.Lock)
    recovery_progress_at: float | None = None  # moves every second, while any partition is owned
    published: Counter[tuple[str, str]] = field(default_factory=Counter)  # by topic and status
    # From reading a batch to committing its results, by the least of LATENCY_BOUNDS_S that holds.
    latency_counts: Counter[float] = field(default_factory=Counter)
    latency_sum_s: float = 0.0

    # By partition of the internal log. The first two hold only this worker's.
    checkpoints: dict[int, tuple[float, int]] = field(default_factory=dict)  # instant and bytes
    log_positions: dict[int, int] = field(default_factory=dict)
    log_ends: dict[int, int] = field(default_factory=dict)
    worker_urls: dict[int, str] = field(default_factory=dict)
    network_partitions: dict[str, int] = field(default_factory=dict)  # of all workers' networks

    _counting: threading.Lock = field(default_factory=threading.Lock)

    def owner_url(self, network: str) -> str | None:
        return self.worker_urls.get(self.network_partitions.get(network, -1))

    def log_lag(self) -> int:
        """Records of the internal log that this worker has yet to apply."""
        positions = dict(self.log_positions).items()
        return sum(max(self.log_ends.get(partition, 0) - at, 0) for partition, at in positions)

    def count_dead_letters(self, letters: Iterable[DeadLetter]) -> None:
        with self._counting:
            for letter in letters:
                self.dead_letters[letter.cause] += 1
                self.dead_letter_examples.append((time.time(), letter.excerpt()))

    def count_latency(self, seconds: float) -> None:
        self.latency_counts[LATENCY_BOUNDS_S[bisect_left(LATENCY_BOUNDS_S, seconds)]] += 1
        self.latency_sum_s += max(seconds, 0.0)
