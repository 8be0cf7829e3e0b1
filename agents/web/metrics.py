"""This worker's figures for Prometheus. No label names a series, so their number stays small."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gapmend.agents.status import LATENCY_BOUNDS_S, Status
from gapmend.agents.web.health import why_not_ready, why_stalled
from gapmend.agents.web.watcher import Watcher
from gapmend.engine.ordering.feeder import CLASHES, OUTCOMES

# Values by their labels: a tuple, or one label alone.
Samples = Mapping[Any, float]
_ESTIMATE_STATUSES = ("provisional", "final", "retracted", "withdrawn")


def registry(status: Status, watcher: Watcher, stall_seconds: float) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_Figures(status, watcher, stall_seconds))
    ProcessCollector(registry=metrics)
    return metrics


class _Figures(Collector):
    def __init__(self, status: Status, watcher: Watcher, stall_seconds: float) -> None:
        self._status, self._watcher, self._stall_seconds = status, watcher, stall_seconds

    def collect(self) -> Iterable[Metric]:
        for part in (self._health, self._input, self._output, self._readings, self._windows):
            yield from part()
        yield from self._self_check()

    def _health(self) -> Iterator[Metric]:
        status, limit = self._status, self._stall_seconds
        stalled, unready = why_stalled(status, limit), why_not_ready(status, limit)
        yield _gauge("stalled", "1 if /healthz fails.", "", {(): stalled is not None})
        yield _gauge("ready", "1 if /readyz passes.", "", {(): unready is None})
        yield _gauge("broker_reachable", "1 if Kafka answers.", "", {(): status.broker_reachable})
        checkpoints = dict(status.checkpoints).items()
        ages = {partition: time.time() - at for partition, (at, _) in checkpoints}
        sizes = {partition: size for partition, (_, size) in checkpoints}
        yield _gauge("checkpoint_age_seconds", "Age of the last checkpoint.", "partition", ages)
        yield _gauge("checkpoint_size_bytes", "Size of the last checkpoint.", "partition", sizes)

    def _input(self) -> Iterator[Metric]:
        status, ingested = self._status, self._status.ingested
        for name, key, meaning in (
            ("input_records", "records", "Records read from the input topics."),
            ("input_skipped_records", "skipped", "Records that held no reading."),
            ("input_lost_records", "lost", "Records that retention removed unread."),
        ):
            yield _counter(name, meaning, "", {(): ingested[key]})
        readings = {"passed": ingested["readings"], "refused": ingested["refused"]}
        yield _counter(
            "input_readings", "Readings passed to a network or not.", "outcome", readings
        )
        yield _counter("dead_letters", "Dead letters sent.", "cause", dict(status.dead_letters))
        lag = dict(status.input_lag)
        yield _gauge("input_lag_records", "Input records not yet read.", "topic partition", lag)
        backlog = {(): status.log_lag()}
        yield _gauge("log_lag_records", "Batches read but not yet processed.", "", backlog)

    def _output(self) -> Iterator[Metric]:
        status = self._status
        published = dict(status.published)
        estimates = {each: published.get(("imputations", each), 0) for each in _ESTIMATE_STATUSES}
        yield _counter("estimates", "Records published to imputations.", "status", estimates)
        by_topic: dict[str, int] = {}
        for (topic, _), count in published.items():
            by_topic[topic] = by_topic.get(topic, 0) + count
        yield _counter("output_records", "Records published.", "topic", by_topic)
        counts = accumulate(status.latency_counts[bound] for bound in LATENCY_BOUNDS_S)
        yield HistogramMetricFamily(
            "gapmend_latency_seconds",
            "From reading a batch of input to committing what follows from it.",
            buckets=list(zip(map(floatToGoString, LATENCY_BOUNDS_S), counts, strict=True)),
            sum_value=status.latency_sum_s,
        )

    def _readings(self) -> Iterator[Metric]:
        snapshots = [watched.snapshot for watched in self._watcher.networks.values()]
        for name, meaning, label, keys in (
            ("readings", "Readings by what became of them.", "outcome", OUTCOMES),
            ("reading_clashes", "Readings with a new value for their tick.", "kind", CLASHES),
        ):
            counts = {(each.name, key): each.counts[key] for each in snapshots for key in keys}
            yield _counter(name, meaning, f"network {label}", counts)
        waiting = {each.name: each.waiting for each in snapshots}
        yield _gauge("readings_waiting", "Readings whose tick has not closed.", "network", waiting)

    def _windows(self) -> Iterator[Metric]:
        windows = (watched.snapshot.window for watched in self._watcher.networks.values())
        views = [view for view in windows if view]
        series = {
            (view.network, condition): count
            for view in views
            for condition, count in view.condition_counts().items()
        }
        yield _gauge("series", "Series by their condition.", "network condition", series)
        meanings = {
            "step_seconds": "The time from tick to tick.",
            "event_time_seconds": "The last closed tick, since 1970.",
            "last_reading_time_seconds": "The last tick with any reading, since 1970.",
            "open_gaps": "Gaps that have not ended.",
            "withheld_gaps": "Open gaps in which values are withheld.",
            "longest_outage_seconds": "How long others have reported while one series has not.",
        }
        figures = {
            view.network: (
                view.grid.step_ms / 1000,
                view.grid.time_ms(view.stop - 1) / 1000,
                view.grid.time_ms(view.last_observed) / 1000,
                series[view.network, "missing"],
                view.withheld_gap_count(),
                view.longest_outage_ms() / 1000,
            )
            for view in views
        }
        for index, (name, meaning) in enumerate(meanings.items()):
            yield _gauge(name, meaning, "network", {n: row[index] for n, row in figures.items()})

    def _self_check(self) -> Iterator[Metric]:
        overall = {name: watched.check.overall for name, watched in self._watcher.networks.items()}
        for name, field, meaning in (
            ("selfcheck_readings", "readings", "Hidden readings that the self-check rests on."),
            ("selfcheck_mean_absolute_error", "mae", "Their error, in the network's unit."),
            ("selfcheck_coverage_ratio", "coverage", "The share inside their 90% interval."),
        ):
            values = {network: getattr(score, field) for network, score in overall.items() if score}
            yield _gauge(name, meaning, "network", values)


def _gauge(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"gapmend_{name}", meaning, labels=labels.split()), samples)


def _counter(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"gapmend_{name}", meaning, labels=labels.split()), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for key, value in samples.items():
        family.add_metric([str(part) for part in (key if isinstance(key, tuple) else [key])], value)
    return family
