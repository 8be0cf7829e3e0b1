"""What can be set for each network."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gapmend.models.limits import MAX_WINDOW_TICKS
from gapmend.models.times import DAY_MS, Span, parse_time

MethodName = Literal["auto", "cd", "cd-segmented", "tkcm"]
Kind = Literal["continuous", "precipitation", "direction"]
Count = Annotated[int, Meta(ge=1)]


class Exclusion(Struct, frozen=True, forbid_unknown_fields=True):
    """Readings known to be bad. No series means all; no `from` or `to` leaves that end open."""

    series: str | None = None
    start: str | None = field(default=None, name="from")
    end: str | None = field(default=None, name="to")

    def __post_init__(self) -> None:
        if self.series is None and self.start is None and self.end is None:
            raise ValueError("an exclusion needs `series`, `from` or `to`")
        first_ms, last_ms = self.period_ms()
        if first_ms > last_ms:
            raise ValueError("`from` is after `to`")

    def period_ms(self) -> tuple[int, int]:
        """First and last instant, both included. A `to` without a time of day ends at midnight."""
        first_ms = parse_time(self.start) if self.start else -(2**62)
        if not self.end:
            return first_ms, 2**62
        whole_day = len(self.end) <= len("2025-01-01")
        return first_ms, parse_time(self.end) + (DAY_MS - 1 if whole_day else 0)


class NetworkSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/settings.md explains each key."""

    step: Span | None = None
    window: Span = Span(450 * DAY_MS)
    grace: Span = Span(1, in_ticks=True)
    bucket_width: Annotated[float, Meta(gt=0, le=1e100)] | None = None
    min_overlap: Annotated[int, Meta(ge=2)] | None = None
    top: Count = 20
    rank_every: Span = Span(144, in_ticks=True)
    method: MethodName = "auto"
    cd_rank: Count | None = None
    kind: Kind = "continuous"
    bounds: tuple[float, float] | None = None
    missing: tuple[float, ...] = (-999, -999.9, -9999, -9999.9, -99999)
    max_gap: Span | None = None
    retire_after: Span = Span(30 * DAY_MS)
    exclude: tuple[Exclusion, ...] = ()
    publish_completed: bool = False

    def __post_init__(self) -> None:
        if self.step is not None and (self.step.in_ticks or not 0 < self.step.amount < 2**32):
            raise ValueError('`step` must be a duration with a unit, like "10min", up to 49d')
        if self.bounds is not None and not self.bounds[0] < self.bounds[1]:
            raise ValueError("`bounds` must be [lowest, highest]")
        for key in ("window", "rank_every", "retire_after"):
            if getattr(self, key).amount == 0:
                raise ValueError(f"`{key}` must be more than zero")
        if self.window != Span(450 * DAY_MS) and (self.step or self.window.in_ticks):
            ticks = self.window.ticks(self.step_ms or 1)
            if not 2 <= ticks <= MAX_WINDOW_TICKS:
                raise ValueError(f"`window` is {ticks:,} ticks, not 2 to {MAX_WINDOW_TICKS:,}")

    @property
    def step_ms(self) -> int | None:
        return None if self.step is None else self.step.amount

    def window_ticks(self, step_ms: int) -> int:
        return min(max(self.window.ticks(step_ms), 2), MAX_WINDOW_TICKS)
