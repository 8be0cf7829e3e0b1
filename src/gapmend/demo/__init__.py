"""The parts of `gapmend demo`: a temporary Kafka with a worker, and a display of their output."""
