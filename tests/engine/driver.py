"""A network without a broker: several partitions, a clock that the test moves, and crashes."""

import zlib
from collections import defaultdict

import numpy as np
import orjson

from gapmend.engine.grid import Grid
from gapmend.engine.network import Network
from gapmend.engine.table import Table
from gapmend.models.readings import Clock, Origin, Readings
from gapmend.models.settings import network_settings
from gapmend.models.times import MINUTE_MS, parse_time

START_MS = parse_time("2025-01-01T00:00:00Z")
STEP_MS = 10 * MINUTE_MS
NOW_MS = parse_time("2026-06-01T00:00:00Z")


def at(tick):
    return START_MS + round(tick * STEP_MS)


def tick_of(time):
    return (parse_time(time) - START_MS) / STEP_MS


def weather(series, ticks, seed=0):
    """Simulated, correlated values [tick, series] with one decimal."""
    random = np.random.default_rng(seed)
    shared = 5 * np.sin(np.arange(ticks) / 9) + random.normal(0, 0.4, ticks).cumsum()
    return (shared[:, None] + random.normal(0, 0.3, (ticks, series)) + np.arange(series)).round(1)


def readings_of(values, first=0):
    """(series, stamp, value) in time order. The series are named A, B, C, ..."""
    return [
        (chr(ord("A") + column), at(first + row), float(values[row, column]))
        for row, column in np.argwhere(~np.isnan(values)).tolist()
    ]


def table_of(values):
    names = [chr(ord("A") + column) for column in range(values.shape[1])]
    return Table(names, values, Grid(STEP_MS), START_MS // STEP_MS)


class Driver:
    """Plays the agents' part: it keeps the log, checkpoints, and replays in silence."""

    def __init__(self, partitions=1, now_ms=NOW_MS, **keys):
        self.now_ms = now_ms
        self.partitions = [[] for _ in range(partitions)]
        self.read = [0] * partitions
        self.records, self.refusals, self.notices = [], [], []
        self.store = {}
        self.network = Network("net", **keys)
        self.checkpoint()

    def send(self, readings, partition=None):
        for reading in readings:
            by_key = zlib.crc32(reading[0].encode()) % len(self.partitions)
            self.partitions[by_key if partition is None else partition].append(reading)

    def deliver(self, partition, count=None, again=0):
        """Read on in one partition, after repeating its last `again` records."""
        records = self.partitions[partition]
        start = max(self.read[partition] - again, 0)
        stop = len(records) if count is None else min(self.read[partition] + count, len(records))
        self.read[partition] = stop
        if start < stop:
            series, stamps, values = zip(*records[start:stop], strict=True)
            names = sorted(set(series))
            codes = np.array([names.index(name) for name in series])
            readings = Readings(names, codes, np.array(stamps), np.array(values, float))
            self._step(
                "push", readings, Origin(str(partition), np.arange(start, stop), self.now_ms)
            )

    def wait(self, seconds=1.0):
        """Let time pass, with a clock about every second, as ingest sends it."""
        clocks = min(int(np.ceil(seconds)), 4)
        for _ in range(clocks):
            self.now_ms += round(1000 * seconds / clocks)
            sources = [str(partition) for partition in range(len(self.partitions))]
            behind = [str(partition) for partition in self.unread()]
            drained = {name: self.read[int(name)] for name in sources if name not in behind}
            self._step("clock", Clock(self.now_ms, sources, drained, behind))

    def unread(self):
        return [i for i, records in enumerate(self.partitions) if self.read[i] < len(records)]

    def run(self, readings=()):
        """Send, deliver everything, and wait until the input counts as quiet."""
        self.send(readings)
        self.wait()
        for partition in self.unread():
            self.deliver(partition)
        self.wait(4)
        return self

    def configure(self, **keys):
        self._step("configure", network_settings(keys))

    def checkpoint(self):
        for name, packed in self.network.save().items():
            if packed is None:
                del self.store[name]
            else:
                self.store[name] = packed
        self._log, self._checkpointed = [], len(self.records)

    def crash(self):
        """The replay from the last checkpoint must repeat exactly what was published."""
        self.network = Network.load(self.store)
        replayed = [
            record
            for call, arguments in self._log
            for output in getattr(self.network, call)(*arguments)
            for record in output.records()
        ]
        assert replayed == self.records[self._checkpointed :]

    def last(self, topic):
        """The last record of each key, by the key's fields after the network."""
        found, revisions = {}, defaultdict(lambda: -1)
        for record in self.records:
            if record.topic == topic:
                _, series, *time = orjson.loads(record.key())
                key = (series, tick_of(time[0])) if time else series
                assert record.revision > revisions[key]
                found[key], revisions[key] = record, record.revision
        return found

    def statuses(self, series, tick):
        return [
            record.status
            for record in self.records
            if record.topic == "imputations"
            and (record.series, tick_of(record.time)) == (series, tick)
        ]

    def gaps(self):
        """(series, first tick, last tick, status) of the gaps that stand."""
        return sorted(
            (gap.series, tick_of(gap.start), tick_of(gap.end), gap.status)
            for gap in self.last("gaps").values()
            if gap.status != "withdrawn"
        )

    def ever(self, topic):
        return [record for record in self.records if record.topic == topic]

    def _step(self, call, *arguments):
        self._log.append((call, arguments))
        for output in getattr(self.network, call)(*arguments):
            self.records += output.records()
            self.refusals += output.refusals
            self.notices += output.notices
