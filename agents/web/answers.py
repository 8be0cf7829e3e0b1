"""What the JSON API says about this worker and its own networks."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from gapmend.agents.dead_letters import DeadLetter
from gapmend.agents.status import Status
from gapmend.agents.web.health import why_not_ready, why_stalled
from gapmend.agents.web.watcher import SAMPLE_EVERY_S, Watched, Watcher
from gapmend.engine.downsampling import gaps_of, rows_between, status_map, trace
from gapmend.engine.views import CONDITIONS, WindowView
from gapmend.models.errors import GapmendError
from gapmend.models.times import Span, format_time, parse_time

Json = dict[str, Any]
Query = Mapping[str, str]

_EXAMPLES_PER_CAUSE = 3
_GAPS_LISTED = 20
_OF_REFERENCES = ("series", "time_ms", "observed", "spacing_ms")


class NoAnswerError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class SlidError(NoAnswerError):
    """The engine moved the window's rows while they were read. The next snapshot will do."""

    def __init__(self) -> None:
        super().__init__(503, "the network is busy; try again")


class Answers:
    def __init__(self, status: Status, watcher: Watcher, stall_seconds: float) -> None:
        self._status, self._watcher, self._stall_seconds = status, watcher, stall_seconds

    def worker(self, query: Query) -> Json:
        status, throughput = self._status, self._watcher.throughput()
        stalled = why_stalled(status, self._stall_seconds)
        problem = why_not_ready(status, self._stall_seconds)
        state = "stalled" if stalled else "recovering" if problem else "ok"
        return {
            "url": status.url,
            "state": state if status.broker_reachable else "no-broker",
            "problem": problem,
            "started": _spelled(status.started_at),
            "input_lag": sum(dict(status.input_lag).values()),
            "log_lag": status.log_lag(),
            "input": dict(status.ingested),
            "readings_per_second": throughput,
            "sampled_every_s": SAMPLE_EVERY_S,
            "dead_letters": self._dead_letters(),
            "networks": [self._summary(watched) for watched in self._watcher.networks.values()],
        }

    def gaps(self, query: Query) -> Json:
        only = query.get("network")
        watched = self._watcher.networks.values() if only is None else [self._watched(only)]
        views = [view for each in watched if (view := each.snapshot.window)]
        return {"gaps": [gap for view in views for gap in view.open_gaps()]}

    def network(self, query: Query) -> Json:
        watched = self._watched(query["network"])
        view, scores = watched.snapshot.window, watched.check.scores
        rows = view.series() if view else []
        series = [vars(row) | {"self_check": scores.get(row.name)} for row in rows]
        return self._summary(watched) | {"series": series}

    def map(self, query: Query) -> Json:
        view = _window(self._watched(query["network"]))
        found = status_map(view, _rows(view, query), _number(query, "columns", 240, 1, 1000))
        return _if_intact(view, vars(found))

    def series(self, query: Query) -> Json:
        watched, name = self._watched(query["network"]), query["series"]
        view = _window(watched)
        columns = {each: column for column, each in enumerate(view.names)}
        if name not in columns:
            raise NoAnswerError(404, f"network {view.network!r} has no series {name!r}")
        column, rows = columns[name], _rows(view, query)
        points = _number(query, "points", 2000, 8, 20_000)
        ranking = _ranking(watched, view, name)
        best = [entry["reference"] for entry in ranking["pcc"]] if ranking else []
        shown = [columns[each] for each in best if each in columns]
        del shown[_number(query, "references", 3, 0, 10) :]
        traces = [trace(view, each, rows, points, estimates=False) for each in shown]
        references = [{key: getattr(each, key) for key in _OF_REFERENCES} for each in traces]
        summary = view.series()[column]
        answer = {
            "network": view.network,
            "series": name,
            "condition": summary.condition,
            "last_reading": summary.last_reading,
            "last_value": summary.last_value,
            "gap_ticks": summary.gap_ticks,
            "self_check": watched.check.scores.get(name),
            "ranking": ranking,
            "gaps": gaps_of(view, column, _GAPS_LISTED),
            "values": trace(view, column, rows, points),
            "references": references,
        }
        return _if_intact(view, answer)

    def _watched(self, network: str) -> Watched:
        if watched := self._watcher.networks.get(network):
            return watched
        if network in self._status.network_partitions or not self._status.ready:
            raise NoAnswerError(503, f"network {network!r} is not loaded yet")
        raise NoAnswerError(404, f"there is no network {network!r}")

    def _summary(self, watched: Watched) -> Json:
        snapshot, view = watched.snapshot, watched.snapshot.window
        conditions = view.condition_counts() if view else dict.fromkeys(CONDITIONS, 0)
        return {
            "name": snapshot.name,
            "available": True,
            "worker": self._status.url,
            "method": snapshot.settings.method,
            "kind": snapshot.settings.kind,
            "step_ms": view.grid.step_ms if view else None,
            "window_start": view.time(view.first) if view else None,
            "time": view.time(view.stop - 1) if view else None,
            "last_reading": view.time(view.last_observed) if view else None,
            "series_count": sum(conditions.values()),
            "conditions": conditions,
            "open_gaps": conditions["missing"],
            "readings": snapshot.counts | {"waiting": snapshot.waiting},
            "self_check": watched.check.overall,
        }

    def _dead_letters(self) -> list[Json]:
        examples: dict[str, list[Json]] = defaultdict(list)
        for at, letter in reversed(self._status.dead_letter_examples.copy()):
            if len(examples[letter.cause]) < _EXAMPLES_PER_CAUSE:
                examples[letter.cause].append(_example(at, letter))
        return [
            {"cause": cause, "count": count, "examples": examples[cause]}
            for cause, count in dict(self._status.dead_letters).items()
        ]


def _ranking(watched: Watched, view: WindowView, series: str) -> Json | None:
    rankings, ticks = view.rankings, None
    if not rankings and view.tracks["ranked"].any():
        rankings, ticks = watched.stand_in.rankings(view, watched.snapshot.settings)
    if (ranking := rankings.get(series)) is None:
        return None
    pcc, cms = msgspec.to_builtins((ranking.pcc, ranking.cms))
    return {"time": ranking.time, "pcc": pcc, "cms": cms, "recomputed_over_ticks": ticks}


def _window(watched: Watched) -> WindowView:
    if (view := watched.snapshot.window) is None:
        raise NoAnswerError(404, f"network {watched.snapshot.name!r} has closed no tick yet")
    _if_intact(view, {})
    return view


def _if_intact(view: WindowView, answer: Json) -> Json:
    if not view.is_intact:
        raise SlidError
    return answer


def _rows(view: WindowView, query: Query) -> slice:
    first_ms, last_ms = (_instant(query[key]) if key in query else None for key in ("from", "to"))
    if "last" in query:
        if first_ms is not None:
            raise GapmendError("give `from` or `last`, not both")
        step_ms = view.grid.step_ms
        end_ms = view.grid.time_ms(view.stop - 1) if last_ms is None else last_ms
        first_ms = end_ms - Span.parse(query["last"][:30]).ticks(step_ms) * step_ms + 1
    elif first_ms is not None and last_ms is not None and first_ms > last_ms:
        raise GapmendError("`from` is after `to`")
    return rows_between(view, first_ms, last_ms)


def _instant(text: str) -> int:
    if text.isdecimal() and len(text) < 16:
        return parse_time(int(text))
    # In a URL, the plus of a time zone that was not escaped arrives as a space.
    return parse_time(text.replace(" ", "+") if "T" in text else text)


def _number(query: Query, key: str, default: int, least: int, most: int) -> int:
    text = query.get(key, str(default))
    if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
        raise GapmendError(f"`{key}` is a whole number from {least} to {most}")
    return int(text)


def _example(at: float, letter: DeadLetter) -> Json:
    key, value = (
        None if part is None else part.decode(errors="backslashreplace")
        for part in (letter.key, letter.value)
    )
    place = {"topic": letter.topic, "partition": letter.partition, "offset": letter.offset}
    return {"time": _spelled(at), "reason": letter.reason, **place, "key": key, "value": value}


def _spelled(instant_s: float) -> str:
    return format_time(int(instant_s) * 1000)


def now() -> str:
    return _spelled(time.time())
