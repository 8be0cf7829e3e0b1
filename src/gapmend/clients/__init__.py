"""The Kafka clients behind `send`, `tail`, `resend` and `demo`."""
