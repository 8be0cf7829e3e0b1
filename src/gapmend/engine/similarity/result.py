"""Both measures for all pairs of one window."""

from dataclasses import dataclass, field
from math import ceil, sqrt

import numpy as np

from gapmend.models.arrays import Floats, Ints
from gapmend.models.limits import MAX_BUCKETS


@dataclass(frozen=True)
class Similarities:
    """Matrices are [base, reference]. NaN marks the diagonal and pairs that cannot be ranked."""

    pcc: Floats
    cms: Floats
    overlap: Ints
    bucket_width: Floats  # [reference]
    # References without a CMS, because the width that was set gives them too many buckets.
    crowded: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def complaint(self, names: list[str]) -> str | None:
        """One line for the user if references are crowded."""
        if not len(self.crowded):
            return None
        one = self.crowded[-1]
        return (
            f"bucket_width {self.bucket_width[one]:g} cuts {names[one]!r} into more than "
            f"{max_buckets(len(names)):,} buckets, too many for CMS; set a wider one, or none"
        )


def default_overlap(readings: int) -> int:
    """The least overlap for ranking a pair, when the window's fullest series has this many.

    >>> [default_overlap(readings) for readings in (3, 13, 144, 64_800)]
    [3, 6, 24, 510]
    """
    return max(3, min(readings // 2, ceil(2 * sqrt(readings))))


def max_buckets(series_count: int) -> int:
    """Time and memory grow with buckets times pairs, so few series may have more."""
    return max(MAX_BUCKETS, MAX_BUCKETS * 100**2 // max(series_count, 1) ** 2)
