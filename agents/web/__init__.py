"""The web views: dashboard, JSON API, health and metrics."""

from gapmend.agents.web.views import mount

__all__ = ["mount"]
