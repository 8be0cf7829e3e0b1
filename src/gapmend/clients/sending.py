"""Publishing readings to `measurements`, one to a record, in time order."""

import threading
import time
from collections.abc import Iterator, Mapping
from heapq import merge

import msgspec
import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from gapmend.agents.connection import producer_config
from gapmend.agents.topics import Topics
from gapmend.models.errors import GapmendError
from gapmend.models.measurement import Measurement
from gapmend.models.readings import Readings
from gapmend.models.settings import Settings
from gapmend.models.times import format_time

# Each batch is delivered before the next begins, so that no partition runs far ahead of another.
_BATCH = 20_000
_DELIVERY_LIMIT_S = 60


def send_readings(
    settings: Settings,
    networks: Mapping[str, Readings],
    speed: float | None = None,
    stop: threading.Event | None = None,
    patience_s: float = _DELIVERY_LIMIT_S,
) -> Iterator[int]:
    """Send networks whose readings are each in time order. Yields the size of each delivery.

    `speed` is a multiple of real time; by default there is no pause.
    """
    failures: list[KafkaError] = []

    def failed(error: KafkaError, _: Message) -> None:
        failures.append(error)

    options = {
        "compression.type": "lz4",
        "linger.ms": 50,
        "queue.buffering.max.messages": 0,
        "message.timeout.ms": round(patience_s * 1000),
        "delivery.report.only.error": True,
        "on_delivery": failed,
        "log_level": 0,
    }
    producer = Producer(producer_config(settings) | options)
    topic, delivered = Topics(settings).measurements, 0
    try:
        for batch in _batches(networks, speed, stop or threading.Event()):
            for _, key, value in batch:
                producer.produce(topic, value, key)
            # Short waits, since Ctrl-C cannot interrupt one.
            while producer.flush(0.2) and not (stop and stop.is_set()):
                pass
            if failures:
                raise KafkaException(failures[0])
            delivered += len(batch)
            yield len(batch)
    except KafkaException as error:
        raise GapmendError(
            f"delivery to {topic} failed after {delivered:,} readings: {error.args[0].str()}; "
            "it is safe to send again, since repeats count once"
        ) from None
    finally:
        producer.purge(blocking=False)
        producer.poll(0)


def _batches(
    networks: Mapping[str, Readings], speed: float | None, stop: threading.Event
) -> Iterator[list[tuple[int, bytes, bytes]]]:
    """Time, key and value of all networks' records, each batch when it is due."""
    unsent = {name: 0 for name, readings in networks.items() if len(readings)}
    first_ms = min((int(networks[name].time_ms[0]) for name in unsent), default=0)
    start_s = time.monotonic()
    while unsent and not stop.is_set():
        share = _BATCH // len(unsent)
        until_ms = min(
            int(networks[name].time_ms[at : at + share + 1][-1]) for name, at in unsent.items()
        )
        if speed:
            next_ms = min(int(networks[name].time_ms[at]) for name, at in unsent.items())
            due_ms = first_ms + (time.monotonic() - start_s) * 1000 * speed
            if due_ms < next_ms:
                stop.wait(min((next_ms - due_ms) / 1000 / speed, 60))
                continue
            until_ms = int(min(until_ms, due_ms))
        parts = []
        for name, at in list(unsent.items()):
            readings = networks[name]
            unsent[name] = int(np.searchsorted(readings.time_ms, until_ms, side="right"))
            parts.append(_records(name, readings, slice(at, unsent[name])))
            if unsent[name] == len(readings):
                del unsent[name]
        yield list(merge(*parts, key=lambda record: record[0]))


def _records(network: str, readings: Readings, rows: slice) -> Iterator[tuple[int, bytes, bytes]]:
    encode = msgspec.json.Encoder().encode
    names, keys = readings.names, [name.encode() for name in readings.names]
    times_ms = readings.time_ms[rows].tolist()
    stamps = {time_ms: format_time(time_ms) for time_ms in set(times_ms)}
    columns = (times_ms, readings.series[rows].tolist(), readings.value[rows].tolist())
    for time_ms, series, value in zip(*columns, strict=True):
        reading = Measurement(value, names[series], stamps[time_ms], network)
        yield time_ms, keys[series], encode(reading)
