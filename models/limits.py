"""Limits, set above real use. Past one comes a dead letter or a refused setting."""

MAX_RECORD_BYTES = 900_000
MAX_READINGS_PER_RECORD = 20_000
MAX_NAME_LENGTH = 200
MAX_NETWORKS = 1000
MAX_SERIES = 2000
MAX_WINDOW_TICKS = 1_000_000
# Series times ticks, in one network's window or in one table.
MAX_CELLS = 200_000_000
# Readings of one network that wait for a slower partition or for the network's time.
MAX_WAITING_READINGS = 10_000_000
# Buckets that a set `bucket_width` may cut one reference into, from 100 series up.
MAX_BUCKETS = 2000
# One network keeps this much of its buckets; the others are summed anew for each ranking.
MAX_BUCKET_BYTES = 4_000_000_000
# Ticks times pairs in one result of `rolling_pcc`, which is 8 GB.
MAX_ROLLING_VALUES = 1_000_000_000
# Sums of squares of larger values would overflow.
MAX_MAGNITUDE = 1e100
