"""Both measures for all pairs of one window."""

from dataclasses import dataclass

from gapmend.models.arrays import Floats, Ints


@dataclass(frozen=True)
class Similarities:
    """Matrices are [base, reference]. NaN marks the diagonal and pairs that cannot be ranked."""

    pcc: Floats
    cms: Floats
    overlap: Ints
    bucket_width: Floats  # [reference]
