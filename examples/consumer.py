"""Keeps the best value for every missing reading, and prints each change. Ctrl-C ends it.

python examples/consumer.py [HOST:PORT] [TOPIC_PREFIX]
"""

import json
import sys
import uuid
from contextlib import closing, suppress

from confluent_kafka import Consumer

broker = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9092"
prefix = sys.argv[2] if len(sys.argv) > 2 else ""
consumer = Consumer(
    {
        "bootstrap.servers": broker,
        # The values are kept in memory, so every run reads from the start, as a new group.
        "group.id": f"{prefix}example-{uuid.uuid4()}",
        "auto.offset.reset": "earliest",
        # Without this, records from a worker's failed transactions would show too.
        "isolation.level": "read_committed",
    }
)
consumer.subscribe([prefix + "imputations"])
values = {}

with closing(consumer), suppress(KeyboardInterrupt):
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        if message.error():
            sys.exit(message.error().str())
        record = json.loads(message.value())
        key = (record["network"], record["series"], record["time"])
        # The last record for a key is the truth. A `retracted` one carries the real reading.
        if record["status"] == "withdrawn":
            values.pop(key, None)
        else:
            values[key] = record["value"]
        print(*key, record["status"], values.get(key), flush=True)
