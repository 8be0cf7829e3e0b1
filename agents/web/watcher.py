"""The one thread that looks into the engine, so that no request ever waits for it."""

import logging
import threading
import time
import weakref
from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

from gapmend.agents.status import Status
from gapmend.agents.web.stand_in import StandIn
from gapmend.engine import downsampling
from gapmend.engine.network import Network
from gapmend.engine.selfcheck import SelfCheck
from gapmend.engine.views import Snapshot

log = logging.getLogger(__name__)

# Of one core, for each of: snapshots, the self-check, and every distinct view that is polled.
CPU_SHARE = 0.01
# A first call may compile for seconds, which must not freeze a view for minutes.
MOST_CHARGED_S = 0.1
SAMPLE_EVERY_S = 3.0
_SAMPLES = 300
_PAUSE_S = 0.25


class Allowance:
    """CPU time that accrues with the clock. Work may overdraw it, and must then wait."""

    _MOST_SAVED_S = 0.02

    def __init__(self) -> None:
        self._even_at = float("-inf")

    @property
    def is_left(self) -> bool:
        return self._even_at <= time.monotonic()

    def spend(self, cpu_s: float) -> None:
        earliest = time.monotonic() - self._MOST_SAVED_S / CPU_SHARE
        self._even_at = max(self._even_at, earliest) + cpu_s / CPU_SHARE


@dataclass
class Watched:
    source: weakref.ref[Network]
    snapshot: Snapshot
    check: SelfCheck = field(default_factory=SelfCheck)
    stand_in: StandIn = field(default_factory=StandIn)


class Watcher:
    """Other threads may read `networks`, which is replaced, never changed."""

    def __init__(self, status: Status) -> None:
        self.networks: dict[str, Watched] = {}
        self._status = status
        self._samples = deque([(time.monotonic(), 0)], maxlen=_SAMPLES + 1)
        self._looking, self._checking = Allowance(), Allowance()
        self._turn = 0
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def throughput(self) -> list[float]:
        """Readings per second, about every SAMPLE_EVERY_S, the latest last."""
        return [
            round((count - count_before) / (at - before), 1)
            for (before, count_before), (at, count) in pairwise(self._samples.copy())
        ]

    def look(self) -> None:
        """Renew the snapshots and go on with the self-check, if the engine is between steps."""
        lock = self._status.engine_lock
        if not lock.acquire(timeout=1):
            return
        try:
            networks = dict(self._status.networks)
            if self._looking.is_left or self._is_void(networks):
                self._renew(networks)
            self._check()
        finally:
            lock.release()

    def _run(self) -> None:
        downsampling.warm_up()
        while not self._stopping.wait(_PAUSE_S):
            if (now := time.monotonic()) - self._samples[-1][0] >= SAMPLE_EVERY_S:
                self._samples.append((now, self._status.ingested["readings"]))
            try:
                self.look()
            except Exception:
                # Watching changes nothing, so its failure is no reason to stop the worker.
                log.exception("could not look at the networks")

    def _is_void(self, networks: dict[str, Network]) -> bool:
        windows = (each.snapshot.window for each in self.networks.values())
        slid = any(window and not window.is_intact for window in windows)
        return slid or networks.keys() != self.networks.keys()

    def _renew(self, networks: dict[str, Network]) -> None:
        started, renewed = time.thread_time(), {}
        for name, network in networks.items():
            watched = self.networks.get(name)
            if watched is None or watched.source() is not network:
                watched = Watched(weakref.ref(network), Snapshot(network))
            elif not watched.snapshot.is_current(network):
                watched.snapshot = Snapshot(network)
            renewed[name] = watched
        self.networks = renewed
        self._looking.spend(min(time.thread_time() - started, MOST_CHARGED_S))

    def _check(self) -> None:
        """The networks take turns, until the allowance is spent or none is due."""
        queue, idle = list(self.networks.values()), 0
        while idle < len(queue) and self._checking.is_left:
            self._turn += 1
            watched, started = queue[self._turn % len(queue)], time.thread_time()
            network = watched.source()
            mender = network.mender if network else None
            idle = 0 if mender and watched.check.step(mender) else idle + 1
            self._checking.spend(time.thread_time() - started)
