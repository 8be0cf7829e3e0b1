"""Logs that are quiet when all is well, throttled when not, and never hold a secret."""

import json
import logging
import re
import sys
import threading
from dataclasses import dataclass

import orjson

from gapmend.models.secret import HIDDEN, Secret
from gapmend.models.settings import Settings
from gapmend.models.times import format_time

_BURST = 5
_PERIOD_S = 60
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def configure_logging(settings: Settings) -> None:
    """Log to standard error. Libraries are heard only on errors, unless the level is `debug`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Lines(settings))
    debugging = settings.log_level == "debug"
    if not debugging:
        handler.addFilter(Throttle())
    logging.basicConfig(handlers=[handler], level="INFO" if debugging else "ERROR", force=True)
    logging.getLogger("gapmend").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


@dataclass
class _Tally:
    since_s: float
    count: int = 0


class Throttle(logging.Filter):
    """Passes a few warnings or errors a minute from each statement, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._tallies: dict[tuple[str, str, int], _Tally] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not logging.WARNING <= record.levelno < logging.CRITICAL:
            return True
        with self._lock:
            statement = (record.name, record.pathname, record.lineno)
            tally = self._tallies.setdefault(statement, _Tally(record.created))
            if record.created - tally.since_s >= _PERIOD_S:
                record.suppressed = max(tally.count - _BURST, 0)
                tally.since_s, tally.count = record.created, 0
            tally.count += 1
            return tally.count <= _BURST


class Lines(logging.Formatter):
    """One record as text, or as one line of JSON."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._as_json = settings.log_format == "json"
        values = (getattr(settings, key) for key in settings.__struct_fields__)
        texts = [value.reveal() for value in values if isinstance(value, Secret)]
        # A library would most likely show a secret inside the repr of its configuration.
        spellings = {*texts, *(repr(text)[1:-1] for text in texts)}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        time = format_time(int(record.created * 1000))
        message = self._safe(record.getMessage())
        suppressed = getattr(record, "suppressed", 0)
        traceback = self._safe(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            entry = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            more = {"message": message, "suppressed": suppressed, "traceback": traceback}
            return orjson.dumps(entry | {key: more[key] for key in more if more[key]}).decode()
        # Names come from producers, and must not start a line or steer a terminal.
        line = f"{time} {record.levelname} {record.name}: {printable(message)}"
        if suppressed:
            line += f" ({suppressed:,} more like this were left out)"
        return f"{line}\n{traceback}" if traceback else line

    def _safe(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    r"""Control characters as JSON spells them, so that JSON stays valid.

    >>> print(printable("Zürich\n"))
    Zürich\n
    """
    return _CONTROL.sub(lambda match: json.dumps(match[0])[1:-1], text)
