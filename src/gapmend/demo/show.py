"""The demo from start to end: start, replay, show, and go on until Ctrl-C."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import get_args

import msgspec
from confluent_kafka import Message

from gapmend.agents.connection import check_broker
from gapmend.agents.logs import printable
from gapmend.agents.topics import ensure_topics
from gapmend.clients.reading import TopicReader, text_headers
from gapmend.clients.sending import send_readings
from gapmend.demo.display import Display
from gapmend.demo.stack import Stack, temporary_stack
from gapmend.engine.ordering.sources import IDLE_MS
from gapmend.engine.replay import table_readings
from gapmend.engine.table import Table
from gapmend.models.readings import Readings
from gapmend.models.records import Record
from gapmend.models.settings import Settings
from gapmend.simulation import simulate

_STATIONS = 24
_HISTORY_DAYS = 21
_LATER_DAYS = 180
_TICKS_PER_DAY = 144
_LATER_SPEED = 1200
# The last ticks close once the input has been quiet, as told by a clock that beats every second.
_SETTLE_S = IDLE_MS / 1000 + 2.5
_SHOWN = ("rankings", "imputations", "gaps")
_DECODERS = {model.topic: msgspec.json.Decoder(model) for model in get_args(Record)}


@dataclass(frozen=True)
class Programme:
    """`history` is replayed first. `later` follows slowly, to keep the dashboard moving."""

    history: Mapping[str, Readings]
    speed: float | None
    later: Mapping[str, Readings] = field(default_factory=dict)
    truth: Table | None = None


def simulated_programme(speed: float | None, say: Callable[[str], None]) -> Programme:
    say(
        f"Simulated data: {_HISTORY_DAYS} days of temperatures from {_STATIONS} alpine stations, "
        "every 10 minutes, with outages."
    )
    truth, observed = simulate(_STATIONS, (_HISTORY_DAYS + _LATER_DAYS) * _TICKS_PER_DAY)
    split = _HISTORY_DAYS * _TICKS_PER_DAY
    history, later = table_readings(observed, 0, split), table_readings(observed, split)
    return Programme({"simulated": history}, speed, {"simulated": later}, truth)


def run(given: Settings, programme: Programme, then_exit: bool, say: Callable[[str], None]) -> None:
    say("Starting Kafka and a worker. The first run also compiles the engine.")
    with temporary_stack(given) as stack:
        settings = stack.settings
        ensure_topics(settings, check_broker(settings))
        say(f"\n  Dashboard  {stack.url}")
        say(f"  Records    gapmend tail imputations --broker {settings.broker}")
        with TopicReader(settings, [*_SHOWN, "dead-letters"]) as reader:
            show = _Show(stack, reader, programme, say)
            show.replay_history()
            if not then_exit:
                show.go_on()


class _Show:
    def __init__(
        self, stack: Stack, reader: TopicReader, programme: Programme, say: Callable[[str], None]
    ) -> None:
        self._stack, self._reader, self._programme, self._say = stack, reader, programme, say
        names = {network: readings.names for network, readings in programme.history.items()}
        self._display = Display(names, programme.truth)

    def replay_history(self) -> None:
        history = self._programme.history
        total = sum(map(len, history.values()))
        with self._sending(history, self._programme.speed) as sent:
            while not (sent.done() and self._stack.has_processed(total)):
                self._watch(0.3, sent)
            self._watch(_SETTLE_S, sent)
            while not self._stack.has_processed(total):
                self._watch(0.3, sent)
            self._watch(0.3, sent)
        for batch in self._reader.to_end():
            self._take(batch)
        self._print(self._display.summary_lines(total))

    def go_on(self) -> None:
        later = self._programme.later
        going = f"The simulation goes on at {_LATER_SPEED:,} times real time. " if later else ""
        self._say(f"\n{going}The dashboard is at {self._stack.url} until Ctrl-C.")
        with self._sending(later, _LATER_SPEED) as sent:
            while True:
                self._watch(1, sent)

    @contextmanager
    def _sending(
        self, networks: Mapping[str, Readings], speed: float | None
    ) -> Iterator[Future[int]]:
        stop = threading.Event()
        deliveries = send_readings(self._stack.settings, networks, speed, stop)
        with ThreadPoolExecutor(1) as thread:
            try:
                yield thread.submit(lambda: sum(deliveries))
            finally:
                stop.set()

    def _watch(self, seconds: float, sent: Future[int]) -> None:
        """Show what comes for so long, and raise if anything has failed."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._print(f"Warning: {line}" for line in self._stack.complaints())
            if sent.done():
                sent.result()
            self._take(self._reader.poll())

    def _take(self, messages: list[Message]) -> None:
        for message in messages:
            if (topic := message.topic()) in _SHOWN:
                self._display.take(_DECODERS[topic].decode(message.value() or b""))
            else:
                self._display.take_dead_letter(text_headers(message)["reason"])
        self._print(self._display.gap_lines())

    def _print(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._say(printable(line))
