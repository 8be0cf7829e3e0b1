"""Real worker processes, and plain clients to feed and read them."""

import os
import signal
import sys
import time
from collections import defaultdict
from urllib.request import urlopen

import msgspec
import numpy as np
import orjson
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from prometheus_client.parser import text_string_to_metric_families

from gapmend.agents import clients
from gapmend.agents.connection import client_config, consumer_config, producer_config
from gapmend.agents.sources import GROUP
from gapmend.agents.topics import Topics, ensure_topics
from gapmend.broker.processes import Child, free_port
from gapmend.engine.network import Network
from gapmend.engine.replay import table_readings
from gapmend.models.times import format_time

OUTPUTS = ("rankings", "imputations", "gaps")


def wait_for(condition, what, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {limit_s} s for {what}"
        time.sleep(0.1)
    return result


class Worker:
    """`config` is the text of its gapmend.toml."""

    def __init__(self, settings, folder, config=""):
        self.settings, self.folder, self.config = settings, folder, config
        self.data_dir = folder / "data"
        self.port = free_port()
        self.child = None
        self._starts = 0
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, sabotage=""):
        """`sabotage` is code that runs in the worker first."""
        (self.folder / "gapmend.toml").write_text(self.config)
        self._starts += 1
        self._log = self.folder / f"worker-{self._starts}.log"
        variables = {
            "GAPMEND_BROKER": self.settings.broker,
            "GAPMEND_TOPIC_PREFIX": self.settings.topic_prefix,
            "GAPMEND_PARTITIONS": str(self.settings.partitions),
            "GAPMEND_CONFIG": str(self.folder / "gapmend.toml"),
        }
        flags = ["--data-dir", str(self.data_dir), "--web-port", str(self.port), "--wait", "60"]
        program = f"{sabotage}\nfrom gapmend.cli import main\nmain()"
        command = [sys.executable, "-c", program, "worker", *flags]
        self.child = Child(command, self._log, os.environ | variables)
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def pid(self):
        return self.child.process.pid

    def alive(self):
        assert self.child.running, f"the worker has ended:\n{self.log}"
        return True

    def until(self, condition, what, limit_s=120):
        return wait_for(lambda: self.alive() and condition(), what, limit_s)

    def ready(self):
        self.until(lambda: "Ready" in self.log, "the worker to start", 280)
        return self

    def metrics(self):
        """One scrape, as a function that sums the samples with a name and these labels."""
        with urlopen(f"http://127.0.0.1:{self.port}/metrics", timeout=60) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        samples = [sample for family in families for sample in family.samples]
        return lambda name, **labels: sum(
            each.value
            for each in samples
            if each.name == name and labels.items() <= each.labels.items()
        )

    def metric(self, name, **labels):
        return self.metrics()(name, **labels)

    def exit_status(self):
        status = self.child.process.wait(120)
        self.kill()
        return status

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.exit_status() == 0, self.log

    def signal(self, number):
        self.child.process.send_signal(number)

    def kill(self):
        if self.child is not None:
            self.child.kill()
            self.child = None


def measurements(table, network=None, rows=slice(None)):
    """A table's readings as keys and values, one a record, in time order."""
    extra = {} if network is None else {"network": network}
    for number in range(len(table.values))[rows]:
        row, stamp = (
            table.values[number],
            format_time(table.grid.time_ms(table.first_tick + number)),
        )
        present = np.flatnonzero(~np.isnan(row))
        for column, value in zip(present.tolist(), row[present].tolist(), strict=True):
            name = table.names[column]
            yield name, orjson.dumps({"series": name, "time": stamp, "value": value} | extra)


class Cluster:
    """One prefix's topics, as an outside producer and consumer see them."""

    def __init__(self, settings):
        self.settings, self.topics = settings, Topics(settings)
        self.admin = AdminClient(client_config(settings))
        ensure_topics(settings, self.admin)
        self.reader = clients.Reader(settings)
        self._offsets = clients.Consumer(consumer_config(settings, GROUP))
        self._producer = Producer(producer_config(settings) | {"message.max.bytes": 8_000_000})
        self._positions = defaultdict(int)
        self._seen = defaultdict(list)
        self._folded = defaultdict(int)
        self._latest = defaultdict(lambda: ({}, {}))

    def send(self, records, topic="measurements", **fields):
        producer, count, unflushed, failures = self._producer, 0, 0, []
        producer.list_topics(self.topics.prefix + topic, timeout=60)  # It may have changed.
        for key, value in records:
            count += 1
            producer.produce(
                self.topics.prefix + topic,
                value,
                key,
                on_delivery=lambda error, _: error and failures.append(error),
                **fields,
            )
            unflushed += len(value or b"") + 1000
            if unflushed > 50_000_000:
                producer.flush()
                unflushed = 0
        producer.flush()
        assert not failures, failures[0]
        return count

    def spans(self, topic):
        _, count = clients.describe(self.admin, [topic])[topic]
        return [self.reader.span(topic, partition) for partition in range(count)]

    def messages(self, topic):
        """All that a `read_committed` consumer has been given so far."""
        name = self.topics.prefix + topic
        for partition, span in enumerate(self.spans(name)):
            start = max(self._positions[name, partition], span.start)
            self._seen[name] += self.reader.read(name, partition, start, span.stop)
            self._positions[name, partition] = span.stop
        return self._seen[name]

    def records(self, topic):
        return [orjson.loads(message.value()) for message in self.messages(topic)]

    def latest(self, topic):
        """The last record for each key, without its revision, which must only ever have risen."""
        latest, revisions = self._latest[topic]
        messages = self.messages(topic)
        start, self._folded[topic] = self._folded[topic], len(messages)
        for message in messages[start:]:
            key, record = tuple(orjson.loads(message.key())), orjson.loads(message.value())
            revision = record.pop("revision")
            assert revision > revisions.get(key, -1), f"{key}: revision {revision} repeats or falls"
            latest[key], revisions[key] = record, revision
        return latest

    def dead_letters(self):
        return [
            {name: text.decode() for name, text in message.headers()}
            | {"key": message.key(), "value": message.value()}
            for message in self.messages("dead-letters")
        ]

    def unread(self):
        """Input records that ingest has not committed."""
        unread = 0
        for topic in self.topics.inputs:
            spans = self.spans(topic)
            places = [TopicPartition(topic, partition) for partition in range(len(spans))]
            for at in self._offsets.committed(places, timeout=30):
                unread += spans[at.partition].stop - max(at.offset, spans[at.partition].start)
        return unread

    def ranked_at(self, table, network="default", row=-1):
        """Whether all rankings have reached a row, as they do when history ends there."""
        end = format_time(int(table.times_ms()[row]))
        times = [each["time"] for key, each in self.latest("rankings").items() if key[0] == network]
        return bool(times) and min(times) >= end

    def outputs(self):
        return {topic: dict(self.latest(topic)) for topic in OUTPUTS}


def narrow(settings):
    """Two partitions start sooner than eight."""
    return msgspec.structs.replace(settings, partitions=2)


def engine_outputs(tables, **keys):
    """What `Cluster.outputs` should give for these networks, from the engine without Kafka."""
    outputs = {topic: {} for topic in OUTPUTS}
    for name, table in tables.items():
        network = Network(name, **keys)
        pushed = [each for out in network.push(table_readings(table)) for each in out.records()]
        for record in [*pushed, *network.flush()]:
            plain = orjson.loads(msgspec.json.encode(record))
            del plain["revision"]
            outputs[record.topic][tuple(orjson.loads(record.key()))] = plain
    return outputs


def differences(found, expected):
    return [
        (topic, key, found[topic].get(key), expected[topic].get(key))
        for topic in OUTPUTS
        for key in sorted(found[topic].keys() | expected[topic].keys())
        if found[topic].get(key) != expected[topic].get(key)
    ]
