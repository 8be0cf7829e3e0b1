import re
import socket

import pytest

from gapmend.agents.connection import check_broker
from gapmend.agents.topics import ensure_measurements
from gapmend.broker.local import LocalBroker
from gapmend.broker.processes import LOOPBACK, free_port
from gapmend.broker.runtime import find_jars
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings
from tests.kafka.commands import eventually, produce, records, spawn


def test_the_broker_ends_with_its_command_and_keeps_its_data(tmp_path):
    port, log, folder = free_port(), tmp_path / "log", tmp_path / "Zürich data"
    settings = Settings(broker=f"{LOOPBACK}:{port}", data_dir=str(folder), partitions=1)
    command = spawn(settings, log, "broker", "--port", port)
    eventually(lambda: f"ready at {settings.broker}" in log.read_text() or not command.running)
    ensure_measurements(settings, check_broker(settings))
    produce(settings, "measurements", {"value": b"kept"})

    command.process.kill()
    eventually(lambda: free_port(port) == port, limit_s=30)
    command.kill()

    with LocalBroker(folder / "kafka", port):
        assert [record.value() for record in records(settings, "measurements")] == [b"kept"]


def test_a_taken_port_or_folder_is_named(kafka, tmp_path):
    with pytest.raises(GapmendError, match=f"port {kafka.port} is taken"):
        LocalBroker(tmp_path, kafka.port).start()
    with pytest.raises(GapmendError, match=re.escape(f"another broker is using {kafka.data_dir}")):
        LocalBroker(kafka.data_dir).start()


def test_a_broker_that_cannot_start_says_why(tmp_path):
    with pytest.raises(GapmendError, match=r"stopped: .*num\.io\.threads"):
        LocalBroker(tmp_path, properties={"num.io.threads": "many"}).start()


def test_fetched_jars_need_no_network(kafka, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    assert list(find_jars().glob("kafka_*.jar"))
