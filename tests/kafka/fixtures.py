import uuid

import pytest

from gapmend.broker.local import LocalBroker
from gapmend.broker.processes import free_port
from gapmend.models.settings import Settings

# Kafka's own values would make tests wait minutes for compaction and for dead members.
QUICK = {
    "log.cleaner.backoff.ms": 500,
    "log.segment.delete.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
}


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One real broker for all tests. A test that kills it must start it again."""
    broker = LocalBroker(tmp_path_factory.mktemp("kafka"), properties=QUICK).start()
    yield broker
    broker.kill()


@pytest.fixture
def prefix():
    return f"t{uuid.uuid4().hex[:8]}-"


@pytest.fixture
def settings(kafka, prefix, tmp_path):
    """Settings with topics, a state folder and a web port of this test's own."""
    return Settings(
        broker=kafka.address,
        topic_prefix=prefix,
        data_dir=str(tmp_path / "data"),
        web_port=free_port(),
    )
