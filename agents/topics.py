"""The topics' names, how they are created, and which existing ones would lose data."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings
from gapmend.models.times import DAY_MS, format_duration

T = TypeVar("T")

OUTPUTS = ("rankings", "imputations", "gaps", "completed")
PUBLIC = ("measurements", *OUTPUTS, "dead-letters")
# A refused record may be as large as the input allows, before its headers are added.
MAX_DEAD_LETTER_BYTES = 8_000_000
_ANSWER_LIMIT_S = 30
# The broker that answers may not have heard yet of a topic that was just created.
_UNREADABLE = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)

# Kafka ages records by their timestamps, so any limit by age would drop history stamped as such.
_KEPT = {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
# A consumer that is less than a week behind sees every revision.
_REVISED = {"cleanup.policy": "compact", "min.compaction.lag.ms": 7 * DAY_MS}
_DEAD = {
    "cleanup.policy": "delete",
    "retention.ms": 30 * DAY_MS,
    "max.message.bytes": MAX_DEAD_LETTER_BYTES,
}
# Kafka frees and compacts only whole segments, so small ones keep the disk flat.
_LOG = _KEPT | {"segment.bytes": 16 * 2**20, "max.message.bytes": 4 * 2**20}
_STATE = {"cleanup.policy": "compact", "segment.bytes": 16 * 2**20, "segment.ms": DAY_MS}


class Topics:
    """Every topic's full name. Those that begin with `gapmend-` are internal."""

    def __init__(self, settings: Settings) -> None:
        self.prefix = prefix = settings.topic_prefix
        self.measurements = prefix + "measurements"
        self.rankings = prefix + "rankings"
        self.imputations = prefix + "imputations"
        self.gaps = prefix + "gaps"
        self.completed = prefix + "completed"
        self.dead_letters = prefix + "dead-letters"
        self.readings = prefix + "gapmend-readings"
        self.networks = prefix + "gapmend-networks"
        self.changelog = prefix + "gapmend-state-changelog"
        self.resent = prefix + "gapmend-resent"
        extra = [prefix + source.topic for source in settings.inputs]
        self.inputs = list(dict.fromkeys([self.measurements, *extra]))


@dataclass(frozen=True)
class Layout:
    """What a worker finds at its start."""

    partitions: int  # of the internal log, and so of the changelog
    warnings: list[str]


def ensure_topics(settings: Settings, admin: AdminClient) -> Layout:
    """Create the topics that are missing, and check the rest.

    An internal topic that would lose data is an error. A public one is its owner's choice, and
    gets a warning.
    """
    topics = Topics(settings)
    outputs = [topics.prefix + name for name in OUTPUTS]
    if not any(each.publish_completed for each in (settings.defaults, *settings.networks.values())):
        outputs.remove(topics.completed)
    inputs = dict.fromkeys(topics.inputs, _KEPT)
    published = dict.fromkeys(outputs, _REVISED) | {topics.dead_letters: _DEAD}

    cluster = _create(settings, admin, inputs | {topics.readings: _LOG}, settings.partitions)
    partitions = len(cluster.topics[topics.readings].partitions)
    _create(settings, admin, {topics.changelog: _STATE}, partitions)
    cluster = _create(settings, admin, published | {topics.networks: _KEPT}, 1)
    found = cluster.topics
    for name, needed in ((topics.changelog, partitions), (topics.networks, 1)):
        if len(found[name].partitions) != needed:
            raise GapmendError(
                f"topic {name} has {len(found[name].partitions)} partitions and needs {needed}; "
                "internal topics cannot be resized, so start afresh with another `topic_prefix`"
            )

    internal = {topics.readings: _LOG, topics.networks: _KEPT, topics.changelog: _STATE}
    wanted = internal | inputs | published
    warnings = []
    for name, config in _describe(admin, wanted).items():
        if config is None:
            warnings.append(f"topic {name} was not checked: Kafka did not show its settings")
        elif loss := _loss(wanted[name], config, name in internal):
            if name in internal:
                raise GapmendError(f"topic {name} {loss}")
            warnings.append(f"topic {name} {loss}")
        copies = min(len(partition.replicas) for partition in found[name].partitions.values())
        if copies < min(_replication(settings, cluster), 2):
            warnings.append(f"topic {name} has one copy, and would be lost with its broker")
    return Layout(partitions, warnings)


def ensure_measurements(settings: Settings, admin: AdminClient) -> list[str]:
    """For producers that start before any worker. Returns the warnings about the topic."""
    name = Topics(settings).measurements
    _create(settings, admin, {name: _KEPT}, settings.partitions)
    config = _describe(admin, [name])[name]
    loss = config and _loss(_KEPT, config, is_internal=False)
    return [f"topic {name} {loss}"] if loss else []


def ensure_receipts(settings: Settings, admin: AdminClient) -> None:
    """The topic in which `resend` notes what it has sent."""
    _create(settings, admin, {Topics(settings).resent: _KEPT}, 1)


def _loss(wanted: Mapping[str, object], config: Mapping[str, str], is_internal: bool) -> str | None:
    """How a topic with these settings loses records, and the cure."""
    policy = config["cleanup.policy"]
    if "compact" in policy and wanted["cleanup.policy"] == "delete":
        return "is compacted, which keeps only each key's last record; set cleanup.policy=delete"
    if "delete" not in policy:
        return None
    age_ms, size = int(config["retention.ms"]), int(config["retention.bytes"])
    if age_ms < 0 and size < 0:
        return None
    limit = f"after {format_duration(age_ms)}" if age_ms >= 0 else f"beyond {size:,} bytes"
    if wanted["cleanup.policy"] == "compact":
        return f"drops records {limit}, even a key's last; set cleanup.policy=compact"
    if is_internal:
        return f"drops records {limit}, read or not; set retention.ms=-1 and retention.bytes=-1"
    if 0 <= age_ms < DAY_MS:
        return f"drops records {limit}, so a short outage loses them; raise retention.ms"
    return None


def _replication(settings: Settings, cluster: ClusterMetadata) -> int:
    return settings.replication_factor or min(len(cluster.brokers), 3)


def _create(
    settings: Settings,
    admin: AdminClient,
    configs: Mapping[str, Mapping[str, object]],
    partitions: int,
) -> ClusterMetadata:
    """Returns once the cluster shows all the topics in `configs`."""
    deadline = time.monotonic() + _ANSWER_LIMIT_S
    while time.monotonic() < deadline:
        try:
            cluster = admin.list_topics(timeout=_ANSWER_LIMIT_S)
        except KafkaException as error:
            raise GapmendError(f"cannot list Kafka's topics: {error.args[0].str()}") from None
        found = cluster.topics
        missing = [name for name in configs if name not in found or not found[name].partitions]
        if not missing:
            return cluster
        copies = _replication(settings, cluster)
        safety = {"min.insync.replicas": min(max(copies - 1, 1), 2)}
        requests = [
            NewTopic(name, partitions, copies, config=_as_text({**configs[name], **safety}))
            for name in missing
        ]
        for name, answer in admin.create_topics(requests, request_timeout=_ANSWER_LIMIT_S).items():
            # Another worker may be creating it at the same moment.
            _await(answer, f"create topic {name}", KafkaError.TOPIC_ALREADY_EXISTS)
        time.sleep(0.05)
    raise GapmendError(f"Kafka did not show {', '.join(configs)} within {_ANSWER_LIMIT_S} s")


def _describe(admin: AdminClient, names: Iterable[str]) -> dict[str, dict[str, str] | None]:
    """Each topic's settings, or None where Kafka does not show them."""
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    described = {}
    for topic, answer in admin.describe_configs(resources, request_timeout=_ANSWER_LIMIT_S).items():
        entries = _await(answer, f"read topic {topic.name}", *_UNREADABLE)
        described[topic.name] = entries and {key: entry.value for key, entry in entries.items()}
    return described


def _await(answer: Future[T], action: str, *harmless: int) -> T | None:
    try:
        return answer.result()
    except KafkaException as error:
        if error.args[0].code() in harmless:
            return None
        raise GapmendError(f"cannot {action}: {error.args[0].str()}") from None


def _as_text(config: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in config.items()}
