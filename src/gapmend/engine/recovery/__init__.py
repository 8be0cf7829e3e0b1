"""Estimates for missing readings, with 90% intervals."""
