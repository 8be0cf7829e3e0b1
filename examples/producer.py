"""Publishes two days of made-up temperatures, during which one station fails for two hours.

python examples/producer.py [HOST:PORT] [TOPIC_PREFIX]
"""

import json
import math
import random
import sys
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer

broker = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9092"
prefix = sys.argv[2] if len(sys.argv) > 2 else ""
producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
outcomes = []

for tick in range(2 * 144):
    time = datetime(2025, 7, 1, tzinfo=UTC) + tick * timedelta(minutes=10)
    for station, mean in {"valley": 19, "village": 15, "pass": 9, "summit": 3}.items():
        if station == "pass" and 240 <= tick < 252:
            continue
        value = round(mean - 4 * math.cos(2 * math.pi * tick / 144) + random.gauss(0, 0.2), 1)
        reading = {"series": station, "time": time.isoformat(), "value": value}
        producer.produce(
            prefix + "measurements",
            key=station,
            value=json.dumps(reading | {"network": "temperature"}),
            on_delivery=lambda error, _: outcomes.append(error),
        )

if producer.flush(30) or any(outcomes):
    sys.exit(f"Not all readings were delivered: {next(filter(None, outcomes), 'no answer')}")
print(f"Sent {len(outcomes)} readings.")
