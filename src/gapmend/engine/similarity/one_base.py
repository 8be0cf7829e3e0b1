"""What explains one base's ranking: its row of measures, a regression line, a pair's buckets."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.result import Similarities, default_overlap
from gapmend.engine.similarity.widths import lower_edges
from gapmend.models.arrays import Floats, Ints

# A pair's measures depend on no third series, so a base meets its references a few at a time.
_REFERENCES_AT_ONCE = 23


def measure_base(
    window: Floats, base: int, bucket_width: float | None, circular: bool, min_overlap: int | None
) -> Similarities:
    """As `measure_window`, in time linear in the series: only this base's row is filled in."""
    count = window.shape[1]
    least = min_overlap or default_overlap(int((~np.isnan(window)).sum(axis=0).max()))
    pcc, cms = np.full((2, count, count), np.nan)
    overlap, widths = np.zeros((count, count), np.int64), np.full(count, np.nan)
    crowded: list[int] = []
    others = np.delete(np.arange(count), base)
    for start in range(0, len(others), _REFERENCES_AT_ONCE):
        chosen = np.append(base, others[start : start + _REFERENCES_AT_ONCE])
        part = measure_window(window[:, chosen], bucket_width, circular, least)
        pcc[base, chosen], cms[base, chosen] = part.pcc[0], part.cms[0]
        overlap[base, chosen], widths[chosen] = part.overlap[0], part.bucket_width
        crowded += chosen[part.crowded[part.crowded > 0]].tolist()
    return Similarities(pcc, cms, overlap, widths, np.array(crowded, np.int64))


def measure_pair(
    base: Floats, reference: Floats, bucket_width: float | None = None, circular: bool = False
) -> Similarities:
    """The base is series 0 and the reference series 1. Two shared ticks are enough."""
    return measure_window(np.array([base, reference]).T, bucket_width, circular, 2)


def shared(base: Floats, reference: Floats) -> tuple[Floats, Floats]:
    both = ~np.isnan(base) & ~np.isnan(reference)
    return base[both], reference[both]


@dataclass(frozen=True)
class Line:
    intercept: float
    slope: float
    r_squared: float


def regression_line(base: Floats, reference: Floats) -> Line:
    """The least-squares line for the base (equations 15, 16 and 25). Both must vary."""
    s, r = shared(base, reference)
    pcc = measure_pair(s, r).pcc[0, 1]
    slope = pcc * s.std() / r.std()
    return Line(s.mean() - slope * r.mean(), slope, pcc**2)


@dataclass(frozen=True)
class BucketTable:
    """The base's values in each of a reference's buckets, as in table 7."""

    lower_edge: Floats
    size: Ints
    mean: Floats
    deviation: Floats


def bucket_table(base: Floats, reference: Floats, width: float) -> BucketTable:
    s, r = shared(base, reference)
    edges, bucket, size = np.unique(lower_edges(r, width), return_inverse=True, return_counts=True)
    mean = np.bincount(bucket, s) / size
    return BucketTable(
        edges, size, mean, np.sqrt(np.bincount(bucket, (s - mean[bucket]) ** 2) / size)
    )
