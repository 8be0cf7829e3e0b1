"""The web views: dashboard, JSON API, health and metrics."""
