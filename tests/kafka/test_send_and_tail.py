import json
import time

import numpy as np
import pytest
from aiokafka.partitioner import DefaultPartitioner
from confluent_kafka import Producer
from msgspec.structs import replace

from gapmend.agents.connection import check_broker, producer_config
from gapmend.agents.topics import ensure_measurements, ensure_topics
from gapmend.broker.processes import LOOPBACK, free_port
from gapmend.clients.sending import send_readings
from gapmend.models.errors import GapmendError
from gapmend.models.readings import Readings
from gapmend.models.times import parse_time
from tests.kafka.commands import eventually, invoke, produce, records, run, spawn


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "stations.csv"
    path.write_text(
        "time,Zürich,SIO,MVE\n"
        "2025-01-01T00:20:00Z,0.1,2.5,3.5\n"
        "2025-01-01T00:00:00Z,0.2,,3.25\n"
        "2025-01-01T00:10:00Z,0.3,2.75,-3\n",
        encoding="utf-8",
    )
    return path


@pytest.fixture
def single(settings):
    """Settings whose topics exist, each with one partition."""
    single = replace(settings, partitions=1)
    ensure_topics(single, check_broker(single))
    return single


def steady(count, step_ms):
    ticks = np.arange(count)
    return Readings(["A"], np.zeros(count, np.int64), ticks * step_ms, ticks * 1.0)


def test_send_keys_by_series_as_java_would(settings, table):
    result = invoke(settings, "send", table, "--network", "temperature")
    assert result.exit_code == 0
    assert "Sent 8 readings" in result.stderr
    by_series = {}
    for record in records(settings, "measurements"):
        reading, partitions = json.loads(record.value()), list(range(settings.partitions))
        assert record.partition() == DefaultPartitioner()(record.key(), partitions, partitions)
        assert (reading["series"], reading["network"]) == (record.key().decode(), "temperature")
        by_series.setdefault(reading["series"], []).append((reading["time"][11:], reading["value"]))
    assert by_series == {
        "Zürich": [("00:00:00Z", 0.2), ("00:10:00Z", 0.3), ("00:20:00Z", 0.1)],
        "SIO": [("00:10:00Z", 2.75), ("00:20:00Z", 2.5)],
        "MVE": [("00:00:00Z", 3.25), ("00:10:00Z", -3), ("00:20:00Z", 3.5)],
    }


def test_each_quantity_is_a_network_and_one_name_cannot_mix_them(settings, tmp_path):
    path = tmp_path / "long.csv"
    rows = [f"2025-01-01T0{h}:00Z,{name},{h}.5,7{h}.5" for h in range(4) for name in ("SIO", "MVE")]
    path.write_text("\n".join(["time,station,temperature,humidity", *rows]))
    refused = invoke(settings, "send", path, "--network", "both")
    assert refused.exit_code == 1
    assert "there are 2 quantities; choose one with --value" in refused.stderr
    assert invoke(settings, "send", path).exit_code == 0
    networks = [json.loads(r.value())["network"] for r in records(settings, "measurements")]
    assert sorted(networks) == ["humidity"] * 8 + ["temperature"] * 8


def test_networks_are_merged_in_time_order_over_many_batches(single):
    networks = {"quick": steady(30_000, 1000), "slow": steady(15_000, 7000), "none": steady(0, 1)}
    assert sum(send_readings(single, networks)) == 45_000
    sent = [json.loads(record.value()) for record in records(single, "measurements")]
    times_ms = np.concatenate([readings.time_ms for readings in networks.values()])
    assert [parse_time(reading["time"]) for reading in sent] == sorted(times_ms)


def test_speed_holds_readings_until_they_are_due(single):
    start = time.monotonic()
    assert sum(send_readings(single, {"n": steady(3, 60_000)}, speed=200)) == 3
    assert time.monotonic() - start >= 0.6


def test_failed_delivery_is_an_error(settings):
    away = replace(settings, broker=f"{LOOPBACK}:{free_port()}")
    with pytest.raises(GapmendError, match=r"failed after 0 readings: .*timed out"):
        list(send_readings(away, {"n": steady(3, 1000)}, patience_s=0.2))


@pytest.mark.parametrize("command", ["send", "tail", "resend"])
def test_an_unreachable_broker_is_one_line(settings, table, command):
    address = f"{LOOPBACK}:{free_port()}"
    arguments = {"send": [table], "tail": ["gaps"], "resend": []}[command]
    result = run(settings, command, *arguments, "--broker", address)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert f"cannot reach Kafka at {address}: connection refused" in line


def test_tail_prints_only_what_was_committed_and_stops_at_the_end(single):
    assert invoke(single, "tail", "gaps", "--exit").output == ""
    producer = Producer(producer_config(single) | {"transactional.id": single.topic_prefix})
    producer.init_transactions()
    for number, commit in enumerate([True, False, True, False]):
        producer.begin_transaction()
        producer.produce(single.topic_prefix + "gaps", f'{{"n":\n{number}}}', b"key")
        producer.flush()
        (producer.commit_transaction if commit else producer.abort_transaction)()
    assert invoke(single, "tail", "gaps", "--exit").output == '{"n": 0}\n{"n": 2}\n'
    assert invoke(single, "tail", single.topic_prefix + "gaps", "-n", 1).output == '{"n": 0}\n'


def test_tail_follows_and_shows_a_dead_letter_with_its_headers(single, tmp_path):
    log = tmp_path / "log"
    produce(single, "dead-letters", {"value": b"\xff\x1b", "headers": {"reason": "not JSON"}})
    tail = spawn(single, log, "tail", "dead-letters", "--limit", 2)
    eventually(log.read_text)
    produce(single, "dead-letters", {"key": b"A", "value": None})
    assert tail.process.wait(60) == 0
    tail.kill()
    assert list(map(json.loads, log.read_text().splitlines())) == [
        {"reason": "not JSON", "key": None, "value": "\\xff\x1b"},
        {"key": "A", "value": None},
    ]


def test_tail_names_a_wrong_or_absent_topic_and_creates_none(settings):
    ensure_measurements(settings, admin := check_broker(settings))
    assert "choose one of measurements, rankings" in invoke(settings, "tail", "ranks").stderr
    absent = invoke(settings, "tail", "rankings")
    assert absent.exit_code == 1
    assert "does not exist; start a worker first" in absent.stderr
    assert settings.topic_prefix + "rankings" not in admin.list_topics().topics
