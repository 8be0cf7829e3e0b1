"""What the worker is compared with. Each runs in a process of its own, and imports only itself.

python worker_peers.py bare|faust|quix BROKER TOPIC COUNT    prints records per CPU-second
python worker_peers.py relay BROKER FROM TO                  copies one topic to another
"""

import os
import sys
import time
import uuid

import orjson


class Meter:
    """Counts from the first record on, so that start-up is left out, and then ends the process."""

    def __init__(self, count: str) -> None:
        self._wanted, self._seen, self._start = int(count), -1, 0.0

    def add(self, records: int = 1) -> None:
        if self._seen < 0:
            self._seen, self._start = 0, time.process_time()
            self._wanted -= records
            return
        self._seen += records
        if self._seen >= self._wanted:
            rate = self._seen / (time.process_time() - self._start)
            # On a line of its own, after Faust's spinner.
            print(f"\n{rate}", file=sys.__stdout__, flush=True)
            os._exit(0)


def _consumer(broker: str, topic: str):
    from confluent_kafka import Consumer

    consumer = Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": uuid.uuid4().hex,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.subscribe([topic])
    return consumer


def bare(broker: str, topic: str, count: str) -> None:
    consumer, meter = _consumer(broker, topic), Meter(count)
    while True:
        if messages := consumer.consume(2000, 0.1):
            for message in messages:
                orjson.loads(message.value())
            meter.add(len(messages))


def faust(broker: str, topic: str, count: str) -> None:
    import faust

    app = faust.App(uuid.uuid4().hex, broker=f"kafka://{broker}", web_enabled=False)
    meter = Meter(count)

    @app.agent(app.topic(topic, key_serializer="raw", value_serializer="raw"))
    async def parse(values) -> None:
        async for value in values:
            orjson.loads(value)
            meter.add()

    faust.Worker(app, quiet=True, loglevel="error").execute_from_commandline()


def quix(broker: str, topic: str, count: str) -> None:
    from quixstreams import Application

    group, meter = uuid.uuid4().hex, Meter(count)
    app = Application(broker, consumer_group=group, auto_offset_reset="earliest", loglevel="ERROR")
    app.dataframe(app.topic(topic, value_deserializer="json")).update(lambda _: meter.add())
    app.run()


def relay(broker: str, source: str, target: str) -> None:
    from confluent_kafka import Producer

    consumer = _consumer(broker, source)
    producer = Producer({"bootstrap.servers": broker, "linger.ms": 0})
    while True:
        if message := consumer.poll(1):
            producer.produce(target, message.value())
            producer.flush(10)


if __name__ == "__main__":
    {"bare": bare, "faust": faust, "quix": quix, "relay": relay}[sys.argv[1]](*sys.argv[2:])
