"""The default recovery method."""

from gapmend.engine.recovery.auto.method import Auto

__all__ = ["Auto"]
