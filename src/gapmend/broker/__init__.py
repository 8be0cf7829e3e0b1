"""Apache Kafka on this machine, from its own jars and without Docker."""
