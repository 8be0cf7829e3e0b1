"""PCC and CMS for all pairs of a window."""

import numpy as np

from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Arrays, Floats, Ints


class PairState:
    """Recomputes both measures from the window at each `measure`."""

    nbytes = 0

    def __init__(self, series_count: int, bucket_width: float | None, circular: bool) -> None:
        self._count, self._width, self._circular = series_count, bucket_width, circular

    def add(self, rows: Floats) -> None: ...

    def remove(self, rows: Floats) -> None: ...

    def measure(self, window: Floats, min_overlap: int | None) -> Similarities:
        return measure_window(window, self._width, self._circular, min_overlap)

    def reindex(self, old: Ints) -> None:
        self._count = len(old)

    def save(self) -> list[Arrays]:
        return [{} for _ in range(self._count)]

    def load(self, state: list[Arrays]) -> None:
        self._count = len(state)


def measure_window(
    window: Floats, bucket_width: float | None, circular: bool, min_overlap: int | None
) -> Similarities:
    seen = np.isfinite(window)
    present = seen.astype(float)
    centred = np.where(seen, window, 0.0)
    centred = (centred - centred.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) * present
    overlap = present.T @ present
    total = centred.T @ present
    spread = overlap * ((centred**2).T @ present) - total**2
    widths = np.full(window.shape[1], bucket_width or 1.0)
    with np.errstate(all="ignore"):
        pcc = (overlap * (centred.T @ centred) - total * total.T) / np.sqrt(spread * spread.T)
        pcc[~np.isfinite(pcc) | (overlap < (min_overlap or 3))] = np.nan
        np.fill_diagonal(pcc, np.nan)
        pcc = pcc.clip(-1, 1)
        # Until buckets land: the spread about the regression line stands in for CMS.
        cms = np.sqrt(spread * (1 - pcc**2)) / overlap
    return Similarities(pcc, cms, overlap.astype(np.int64), widths)
