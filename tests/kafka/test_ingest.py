"""Input topics that change or run unevenly."""

import threading
from collections import defaultdict
from contextlib import contextmanager

import orjson
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from gapmend.agents import ingest, log_format, pacing, registry
from gapmend.agents.connection import producer_config
from gapmend.agents.sources import Source
from gapmend.agents.status import Status
from gapmend.simulation import simulate
from tests.kafka.commands import invoke
from tests.kafka.workers import (
    Cluster,
    Worker,
    differences,
    engine_outputs,
    measurements,
    narrow,
    wait_for,
)


@contextmanager
def ingesting(cluster):
    """Ingest alone, in this process."""
    status, stopping = Status(""), threading.Event()
    agent = ingest.Ingest(cluster.settings, cluster.admin, cluster.settings.partitions, status)
    thread = threading.Thread(target=agent.run, args=[stopping])
    thread.start()
    try:
        yield status
    finally:
        stopping.set()
        thread.join()


def logged(cluster, kind):
    records = (log_format.decode(m.value()) for m in cluster.messages("gapmend-readings"))
    return [entry for record in records for entry in record if isinstance(entry, kind)]


def reading(**fields):
    return "S", orjson.dumps({"value": 1} | fields)


def test_more_partitions_and_a_new_topic_lose_nothing(settings, tmp_path):
    settings, table = narrow(settings), simulate(8, 900)[1]
    cluster = Cluster(settings)
    topic = cluster.topics.measurements

    def feed(start, stop, row):
        cluster.send(measurements(table, rows=slice(start, stop)))
        worker.until(lambda: cluster.ranked_at(table, row=row), f"row {row}")

    with Worker(settings, tmp_path) as worker:
        worker.ready()
        feed(0, 300, 298)
        cluster.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
        worker.until(lambda: "topics have changed" in worker.log, "it to notice")
        feed(300, 500, 498)
        cluster.admin.delete_topics([topic])[topic].result()
        worker.until(lambda: "does not exist" in worker.log, "it to notice")
        cluster.admin.create_topics([NewTopic(topic, 5, 1)])[topic].result()
        feed(500, 900, 899)
        accepted = sum(1 for _ in measurements(table))
        worker.until(
            lambda: worker.metric("gapmend_readings_total", outcome="accepted") == accepted,
            "every reading to count once",
        )
    found, expected = cluster.outputs(), engine_outputs({"default": table})
    assert not differences(found, expected)


def test_input_that_retention_removed_is_reported(settings, caplog):
    cluster = Cluster(narrow(settings))
    cluster.send([reading()] * 10, partition=0)
    with ingesting(cluster):
        wait_for(lambda: not cluster.unread(), "the first records")
    cluster.send([reading()] * 10, partition=0)
    upto = TopicPartition(cluster.topics.measurements, 0, 17)
    cluster.admin.delete_records([upto])[upto].result()
    with ingesting(cluster) as status:
        wait_for(lambda: not cluster.unread(), "the rest")
    assert (status.ingested["lost"], status.ingested["readings"]) == (7, 3)
    assert "7 records" in caplog.text


def test_a_partition_far_ahead_is_paused_and_nothing_is_skipped(settings, monkeypatch):
    monkeypatch.setattr(pacing, "_MOST_AHEAD", 2000)
    monkeypatch.setattr(ingest, "_POLL_RECORDS", 500)
    cluster = Cluster(narrow(settings))
    # Partition 1 needs six records for each second of partition 0, and longer ones.
    cluster.send((reading(time=n) for n in range(10_000)), partition=0)
    cluster.send((reading(time=n // 6, pad="x" * 99) for n in range(60_000)), partition=1)
    with ingesting(cluster):
        wait_for(lambda: not cluster.unread(), "both partitions")

    offsets, reached_s, leads = defaultdict(list), [0, 0], []
    for batch in logged(cluster, log_format.Batch):
        (readings, origin), partition = batch.unpack(), Source.parse(batch.source).partition
        offsets[partition] += origin.offset.tolist()
        reached_s[partition] = readings.time_ms[-1] // 1000
        leads.append(reached_s[0] - reached_s[1])
    assert offsets == {0: [*range(10_000)], 1: [*range(60_000)]}
    assert max(leads) < 3500


def test_a_transactional_producers_partition_is_seen_to_be_drained(settings):
    cluster = Cluster(narrow(settings))
    producer = Producer(producer_config(settings) | {"transactional.id": settings.topic_prefix})
    producer.init_transactions()
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(cluster.topics.measurements, reading()[1], "S", partition=0)
        producer.flush()
        end()
    with ingesting(cluster) as status:
        wait_for(
            lambda: any(
                sorted(beat.clock.drained.values()) == [0, 4]
                for beat in logged(cluster, log_format.Beat)
            ),
            "a clock that says so",
        )
    assert status.ingested["readings"] == 1


def test_networks_take_partitions_in_turn_up_to_the_limit(settings, monkeypatch):
    monkeypatch.setattr(registry, "MAX_NETWORKS", 4)
    cluster = Cluster(narrow(settings))
    cluster.send(reading(network=name) for name in "abcde")
    with ingesting(cluster) as status:
        wait_for(lambda: status.network_partitions, "the networks")
        assert status.network_partitions == {"a": 0, "b": 1, "c": 0, "d": 1}
        assert [each["cause"] for each in cluster.dead_letters()] == ["too-many-networks"]

        assert invoke(cluster.settings, "reset", "b").exit_code == 0
        wait_for(lambda: "b" not in status.network_partitions, "the place to be free")
        cluster.send([reading(network="e")])
        wait_for(lambda: "e" in status.network_partitions, "the new network")
