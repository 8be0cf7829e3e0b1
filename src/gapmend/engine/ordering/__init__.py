"""From readings as they arrive to ticks in event-time order."""
