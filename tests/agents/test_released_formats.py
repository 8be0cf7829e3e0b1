"""What a release has stored must open, whole, in every later one.

Each file in `stored/` holds the state table of a network in the middle of a gap, and the log
records that follow it, on simulated data. Never change one. For a new format, add one with
`python -m tests.agents.test_released_formats tests/agents/stored/format-N.msgpack.gz`.
"""

import gzip
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from gapmend.agents import log_format
from gapmend.agents.checkpoints import Checkpoint
from gapmend.agents.decoding import ROW
from gapmend.agents.log_format import Batch, Beat, Configure
from gapmend.engine.network import Network
from gapmend.models.readings import Clock
from gapmend.models.settings import network_settings
from tests.engine.driver import NOW_MS, at, tick_of, weather

STORED = sorted(Path(__file__).with_name("stored").glob("*.gz"))
SETTINGS = {"step": "10min", "window": 600}
NAMES, GAP, SAVED_AT, TICKS = ["A", "B", "C"], range(1990, 2010), 2000, 2050


def entries(values, start, stop):
    ticks, series = np.nonzero(~np.isnan(values))
    rows = np.zeros(len(ticks), ROW)
    rows["offset"], rows["time_ms"] = np.arange(len(rows)), [at(tick) for tick in ticks.tolist()]
    rows["series"], rows["value"] = series, values[ticks, series]
    chosen = (ticks >= start) & (ticks < stop)
    drained = {"in": int(rows["offset"][chosen][-1]) + 1}
    yield from log_format.batches("net", "in", NOW_MS + start, NAMES, rows[chosen])
    yield Beat(Clock(NOW_MS + start + 1, ["in"], drained, []))


def follow(network, entry):
    if isinstance(entry, Configure):
        outputs = network.configure(entry.network("net"))
    elif isinstance(entry, Batch):
        outputs = network.push(*entry.unpack())
    else:
        outputs = network.clock(entry.clock)
    return [record for output in outputs for record in output.records()]


def store(path):
    truth = weather(len(NAMES), TICKS)
    values = truth.copy()
    values[GAP, 0] = values[1700:1705, 1] = np.nan
    network = Network("net", network_settings(SETTINGS))
    for entry in entries(values, 0, SAVED_AT):
        follow(network, entry)
    _, writes = Checkpoint().advance(7, Configure(SETTINGS), {"net": network.save()}, set())
    log = [*log_format.encode([Configure(SETTINGS), *entries(values, SAVED_AT, TICKS)])]
    path.write_bytes(gzip.compress(msgspec.msgpack.encode((writes, log, truth.tolist()))))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_stored_state_opens_and_goes_on(path):
    writes, log, truth = msgspec.msgpack.decode(gzip.decompress(path.read_bytes()))
    table, truth = dict(writes), np.array(truth)
    checkpoint = Checkpoint.take(table)
    parts = checkpoint.take_parts(table, "net")
    network = Network.load(parts)
    assert (checkpoint.position, table, "pairs/A" in parts) == (7, {}, True)

    later = [entry for record in log for entry in log_format.decode(record)]
    records = [record for entry in later for record in follow(network, entry)]
    finals = {tick_of(x.time): x.value for x in records if getattr(x, "status", "") == "final"}
    assert list(finals) == list(GAP)
    np.testing.assert_allclose(list(finals.values()), truth[GAP, 0], atol=1.2)

    network.flush()
    window = np.delete(truth, GAP, axis=0)[len(GAP) - SETTINGS["window"] :]
    entry = next(each for each in network.rankings()[0].pcc if each.reference == "C")
    assert entry.overlap == len(window)
    assert entry.value == pytest.approx(np.corrcoef(window[:, 0], window[:, 2])[0, 1], abs=1e-9)


if __name__ == "__main__":
    store(Path(sys.argv[1]))
