"""Readings go in, records come out. Knows nothing of Kafka, files or the wall clock."""
