"""The output topics, as lines for a person to read."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from gapmend.engine.table import Table
from gapmend.models.records import Gap, Imputation, Ranking, Record
from gapmend.models.times import parse_time

# A replay closes gaps faster than anyone reads, so only some get a line.
_GAPS_AT_ONCE = 10
_GAPS_PER_S = 0.5
_RANKINGS_SHOWN = 8
_WIDEST_NAME = 24


@dataclass
class _Errors:
    count: int = 0
    total: float = 0.0
    covered: int = 0


class Display:
    """`names` are the series' names by network. `truth` is known only for simulated data."""

    def __init__(self, names: dict[str, list[str]], truth: Table | None) -> None:
        self._truth = truth
        self._is_several = len(names) > 1
        labels = [self._label(network, name) for network in names for name in names[network]]
        self._width = min(max(map(len, ["series", *labels])), _WIDEST_NAME)
        self._rankings: dict[tuple[str, str], Ranking] = {}
        self._finals: dict[tuple[str, str], deque[Imputation]] = defaultdict(
            lambda: deque(maxlen=200)
        )
        self._closed: deque[Gap] = deque(maxlen=200)
        self._counts: Counter[str] = Counter()
        self._refusal = ""
        self._errors = {"provisional": _Errors(), "final": _Errors()}
        self._allowance, self._allowed_at = float(_GAPS_AT_ONCE), time.monotonic()
        self._needs_heading = True

    def take(self, record: Record) -> None:
        if isinstance(record, Ranking):
            self._rankings[record.network, record.series] = record
        elif isinstance(record, Imputation):
            self._counts[record.status] += 1
            self._score(record)
            if record.status == "final":
                self._finals[record.network, record.series].append(record)
        elif isinstance(record, Gap) and record.status == "closed":
            self._counts["gaps"] += 1
            self._counts["withheld"] += record.reason is not None
            self._closed.append(record)

    def take_dead_letter(self, reason: str) -> None:
        self._counts["refused"] += 1
        self._refusal = reason

    def gap_lines(self) -> Iterator[str]:
        """The latest filled gaps. Those before them are passed over for good."""
        now = time.monotonic()
        earned = (now - self._allowed_at) * _GAPS_PER_S
        self._allowance, self._allowed_at = min(self._allowance + earned, _GAPS_AT_ONCE), now
        chosen: list[tuple[Gap, Imputation]] = []
        for gap in reversed(self._closed):
            if self._allowance < 1:
                break
            finals = self._finals[gap.network, gap.series]
            if inside := [final for final in finals if gap.start <= final.time <= gap.end]:
                chosen.append((gap, inside[len(inside) // 2]))
                self._allowance -= 1
        while chosen and self._closed.popleft() is not chosen[0][0]:
            pass
        if chosen and self._needs_heading:
            self._needs_heading = False
            yield from ("", "Some filled gaps, each with one of its estimates")
            yield self._row("series", "time (UTC)", "ticks", "estimate", "90% interval", "truth")
        for gap, final in reversed(chosen):
            yield self._row(
                self._label(gap.network, gap.series),
                _short(final.time),
                f"{gap.ticks:,}",
                _number(final.value),
                f"{_number(final.lower)} to {_number(final.upper)}",
                _number(self._true_value(final)),
                ", ".join(final.references[:2]),
            )

    def summary_lines(self, readings: int) -> Iterator[str]:
        yield from self._ranking_lines()
        counts = self._counts
        yield from ("", "Summary" if self._truth is None else "Summary (simulated data)")
        yield f"  {readings:,} readings sent, {len(self._rankings):,} series ranked"
        if counts["refused"]:
            yield f"  {counts['refused']:,} refused, the last because: {self._refusal}"
        withheld = f", {counts['withheld']:,} with values withheld" if counts["withheld"] else ""
        yield f"  {_counted(counts['gaps'], 'gap')} closed{withheld}"
        for status, errors in self._errors.items():
            line = "  " + _counted(counts[status], f"{status} estimate")
            if errors.count:
                line += (
                    f": mean error {errors.total / errors.count:.2f} °C, "
                    f"{errors.covered / errors.count:.0%} of true values inside the interval"
                )
            yield line
        self._closed.clear()
        self._needs_heading = True

    def _ranking_lines(self) -> Iterator[str]:
        rankings = [self._rankings[key] for key in sorted(self._rankings)]
        shown = rankings[:: -(-len(rankings) // _RANKINGS_SHOWN) or 1]
        if shown:
            yield from ("", f"Rankings for {len(shown)} of {len(rankings):,} series")
        rows = [("series", "best references by PCC", "by CMS")] if shown else []
        for ranking in shown:
            pcc = ", ".join(f"{entry.reference} {entry.value:.3f}" for entry in ranking.pcc[:2])
            cms = ", ".join(f"{entry.reference} {entry.value:.3g}" for entry in ranking.cms[:2])
            rows.append((self._label(ranking.network, ranking.series), pcc, cms))
        width = max((len(row[1]) for row in rows), default=0)
        for series, pcc, cms in rows:
            yield f"  {series:{self._width}}  {pcc:{width}}   {cms}"

    def _row(
        self,
        series: str,
        stamp: str,
        ticks: str,
        value: str,
        interval: str,
        truth: str,
        references: str = "references",
    ) -> str:
        line = f"  {series:{self._width}}  {stamp:16}  {ticks:>5}  {value:>8}  {interval:>20}"
        return f"{line}{'' if self._truth is None else f'  {truth:>6}'}  {references}".rstrip()

    def _label(self, network: str, series: str) -> str:
        return f"{network}/{series}" if self._is_several and network != series else series

    def _true_value(self, estimate: Imputation) -> float | None:
        truth = self._truth
        if truth is None or estimate.series not in truth.names:
            return None
        row = truth.grid.tick(parse_time(estimate.time)) - truth.first_tick
        if not 0 <= row < len(truth.values):
            return None
        return float(truth.values[row, truth.names.index(estimate.series)])

    def _score(self, estimate: Imputation) -> None:
        errors, truth = self._errors.get(estimate.status), self._true_value(estimate)
        value, lower, upper = estimate.value, estimate.lower, estimate.upper
        if errors is None or truth is None or value is None or lower is None or upper is None:
            return
        errors.count += 1
        errors.total += abs(value - truth)
        errors.covered += lower <= truth <= upper


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _short(stamp: str) -> str:
    return stamp.replace("T", " ").removesuffix("Z").removesuffix(":00")


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.1f}" if 1 <= abs(value) < 1e6 or value == 0 else f"{value:.2g}"
