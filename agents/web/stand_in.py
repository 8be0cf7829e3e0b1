"""Rankings for the time from a restart until the engine publishes the next ones."""

import logging
import threading

from gapmend.engine.views import WindowView
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.records import Ranking

log = logging.getLogger(__name__)

_PATIENCE_S = 0.4


class StandIn:
    """Worked out once, when first asked for, in a thread of its own."""

    def __init__(self) -> None:
        self._found: tuple[dict[str, Ranking], int] = {}, 0
        self._begun = threading.Lock()

    def rankings(
        self, view: WindowView, settings: NetworkSettings
    ) -> tuple[dict[str, Ranking], int]:
        """With the ticks that they cover. A large network has none for the first few seconds."""
        if self._begun.acquire(blocking=False):
            thread = threading.Thread(target=self._rank, args=(view, settings), daemon=True)
            thread.start()
            thread.join(_PATIENCE_S)
        return self._found

    def _rank(self, view: WindowView, settings: NetworkSettings) -> None:
        try:
            found = view.rank_recent(settings)
        except Exception:
            log.exception("could not rank network %r for the web views", view.network)
            return
        if view.is_intact:
            self._found = found
        else:
            self._begun.release()
