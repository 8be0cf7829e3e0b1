"""Crashes at chosen and at random instants."""

import pytest
from confluent_kafka import KafkaException

from benchmarks import faults
from gapmend.agents.publisher import Publisher
from gapmend.agents.status import Status
from gapmend.models.records import Gap
from gapmend.simulation import simulate
from tests.kafka.workers import Cluster, Worker, differences, engine_outputs, measurements, narrow

# The worker raises as the given call begins, or after part of it. No clean-up follows that.
SABOTAGE = """
from gapmend.agents import publisher, replica, shard
whole = {owner}.{method}
def broken(self, *arguments, **named):
    if {condition}:
        {first}
        raise RuntimeError("sabotage")
    return whole(self, *arguments, **named)
{owner}.{method} = broken
"""
INSTANTS = [
    # Half of a checkpoint's chunks are with the broker.
    ("publisher.Publisher", "write", "len(arguments[0]) > 4",
     "whole(self, arguments[0][:3]); self._sender.flush()"),
    # The checkpoint is committed, and half of it is in RocksDB.
    ("replica.Replica", "apply", "len(arguments[0]) > 4",
     "db = self._table.open(self._partition); [db.put(*w) for w in arguments[0][:3]]; db.flush()"),
    # Results are committed, and the checkpoint that would cover them is not begun.
    ("shard.Network", "save", "True", "pass"),
]  # fmt: skip


def test_a_short_fault_run(kafka, settings, tmp_path):
    tables = faults.networks(3, 8, 2400)
    run = faults.Run(kafka, narrow(settings), tmp_path, tables)
    found = run.through(["pause", "kill_broker", "wipe", "join_or_leave"], seed=0)
    assert not differences(found, engine_outputs(tables, window=faults.WINDOW_TICKS))


def test_an_exception_inside_a_checkpoint_ends_the_worker_and_loses_nothing(settings, tmp_path):
    settings, table = narrow(settings), simulate(8, 1600)[1]
    cluster, worker = Cluster(settings), Worker(settings, tmp_path, "window = 500")
    cluster.send(measurements(table, rows=slice(400)))
    with worker:
        worker.ready().until(lambda: cluster.ranked_at(table, row=398), "the first checkpoint")
        worker.stop()
        for turn, (owner, method, condition, first) in enumerate(INSTANTS, 1):
            cluster.send(measurements(table, rows=slice(400 * turn, 400 * (turn + 1))))
            worker.start(
                SABOTAGE.format(owner=owner, method=method, condition=condition, first=first)
            )
            assert worker.exit_status() == 1
            assert "RuntimeError: sabotage" in worker.log
        worker.start().until(lambda: cluster.ranked_at(table), "the last rankings")
    assert "damaged" not in worker.log
    assert not differences(cluster.outputs(), engine_outputs({"default": table}, window=500))


def test_a_broker_that_dies_as_faust_connects_is_waited_for(kafka, settings, tmp_path):
    hold = f"""
import pathlib, time
from gapmend.agents.app import Agents
build = Agents.__init__
def held(*arguments):
    build(*arguments)
    print("about to connect", flush=True)
    while not pathlib.Path({str(tmp_path / "go")!r}).exists():
        time.sleep(0.05)
Agents.__init__ = held
"""
    worker = Worker(narrow(settings), tmp_path).start(hold)
    try:
        worker.until(lambda: "about to connect" in worker.log, "the start")
        kafka.kill()
        try:
            (tmp_path / "go").touch()
            worker.until(lambda: "Waiting for Kafka" in worker.log, "a warning")
        finally:
            kafka.start()
        worker.ready().stop()
        assert "Traceback" not in worker.log
    finally:
        worker.kill()


def test_state_that_looks_broken_only_after_a_takeover_is_loaded_again(settings, tmp_path):
    overtaken = """
from gapmend.agents import publisher, shard
restore = shard.Shard._restore
def raced(self):
    shard.Shard._restore = restore
    publisher.Publisher(self._context.settings, self._partition, self._status)
    raise shard.GapmendError("the log was trimmed")
shard.Shard._restore = raced
"""
    worker = Worker(narrow(settings), tmp_path).start(overtaken)
    try:
        worker.ready().stop()
        assert "is set aside" in worker.log
    finally:
        worker.kill()


def test_a_stale_owner_can_neither_publish_nor_checkpoint(settings):
    cluster, stale = Cluster(settings), Publisher(settings, 0, Status(""))
    stale.publish([Gap("n", "s", "start", "end", 1, "open", None, 1)])
    stale.write([(b"chunk", None)])
    successor = Publisher(settings, 0, Status(""))
    with pytest.raises(KafkaException):
        stale.commit(9)
    successor.commit(5)
    changelog = cluster.messages("gapmend-state-changelog")
    assert [(each.key(), each.value()) for each in changelog] == [(b"mark", b"5")]
    assert not cluster.messages("gaps")
