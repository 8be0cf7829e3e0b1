import pytest
from confluent_kafka.admin import ConfigResource, NewTopic
from msgspec.structs import replace

from gapmend.agents.connection import check_broker
from gapmend.agents.topics import Topics, ensure_topics
from gapmend.models.errors import GapmendError


@pytest.fixture
def settings(settings):
    return replace(settings, partitions=2)


@pytest.fixture
def admin(settings):
    return check_broker(settings)


def create(admin, name, partitions=1, **config):
    config = {key.replace("_", "."): value for key, value in config.items()}
    admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()


def test_new_topics_keep_what_they_must(settings, admin):
    topics = Topics(settings)
    assert ensure_topics(settings, admin).warnings == []
    assert ensure_topics(replace(settings, partitions=5), admin).partitions == 2

    def setting(name, key):
        (answer,) = admin.describe_configs([ConfigResource("topic", name)]).values()
        return answer.result()[key].value

    for name in (topics.rankings, topics.imputations, topics.gaps, topics.changelog):
        assert setting(name, "cleanup.policy") == "compact"
    for name in (topics.measurements, topics.readings, topics.networks):
        assert (setting(name, "cleanup.policy"), setting(name, "retention.ms")) == ("delete", "-1")
    assert topics.completed not in admin.list_topics().topics


def test_public_topics_that_would_lose_data_are_reported(settings, admin):
    topics = Topics(settings)
    create(admin, topics.measurements, cleanup_policy="compact")
    create(admin, topics.rankings, retention_ms="604800000")
    create(admin, topics.dead_letters, retention_ms="60000")
    warnings = {line.split()[1]: line for line in ensure_topics(settings, admin).warnings}
    assert len(warnings) == 3
    assert "set cleanup.policy=delete" in warnings[topics.measurements]
    assert "after 7d, even a key's last" in warnings[topics.rankings]
    assert "after 1min" in warnings[topics.dead_letters]


@pytest.mark.parametrize(
    ("topic", "config", "message"),
    [
        ("readings", {"retention_bytes": "1000000"}, "beyond 1,000,000 bytes, read or not"),
        ("changelog", {"cleanup_policy": "compact,delete", "retention_ms": "1000"}, "after 1s"),
        ("changelog", {"cleanup_policy": "compact", "partitions": 3}, "3 partitions and needs 2"),
    ],
)
def test_internal_topics_that_would_lose_data_are_refused(settings, admin, topic, config, message):
    create(admin, getattr(Topics(settings), topic), **{"partitions": 2} | config)
    with pytest.raises(GapmendError, match=message):
        ensure_topics(settings, admin)


def test_more_copies_than_brokers_is_refused(settings, admin):
    with pytest.raises(GapmendError, match=r"cannot create topic .*replication factor of 3"):
        ensure_topics(replace(settings, replication_factor=3), admin)
