"""From ticks in order to gaps, estimates and rankings."""
