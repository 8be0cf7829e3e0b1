"""The exact mean and covariance of missing cells under a Gaussian autoregression.

Row t adds `weight[t] * v @ precision @ v` to the energy, where v holds rows t, t - 1 and t - 2
and then a 1. Only missing cells are unknowns. The *front* is the energy, as a matrix, of those
that later rows still touch: entry 0 stands for the 1, and then come the cells, newest row
first. Older cells are swept out of it, so a row costs the cube of the number of its missing
cells, however long their gaps are. Only the front's lower triangle has meaning.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import Whole, aligned, kernel, vector_kernel
from gapmend.engine.recovery.auto.lanes import (
    LANES,
    add_product,
    load,
    repeat,
    store,
    subtract_tile,
)
from gapmend.models.arrays import Floats, Ints

LAGS = 2
_PANEL = 8
Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Solution:
    mean: Floats  # [row, series], observed cells included
    variance: Floats  # [row, series]; 0 where observed
    covariance: Floats  # of v, summed over the rows with their tallies


@dataclass(frozen=True)
class Past:
    """All that filtering remembers: the last rows as they came, and the front of their gaps."""

    rows: Floats
    front: Floats

    @classmethod
    def none(cls, series_count: int) -> "Past":
        return cls(np.zeros((LAGS, series_count)), np.zeros((1, 1)))


def filter_rows(
    values: Floats, precisions: Floats, chosen: Ints, past: Past
) -> tuple[Solution, Past]:
    """Each row from itself and the earlier ones. Row t follows `precisions[chosen[t]]`."""
    rows = np.concatenate([past.rows, values])
    counts = np.isnan(rows).sum(axis=1)
    work = _workspace(counts)
    work[0, : len(past.front), : len(past.front)] = past.front
    mean, variance = rows.copy(), np.zeros_like(rows)
    nothing = np.empty(0, np.float32)
    _forward(rows, precisions, chosen, np.ones(len(values)), work, nothing, mean, variance)
    size = 1 + counts[-LAGS:].sum()
    past = Past(rows[-LAGS:].copy(), np.tril(work[len(values) % 2, :size, :size]))
    return Solution(mean[LAGS:], variance[LAGS:], np.empty((0, 0))), past


def smooth_rows(
    values: Floats,
    precisions: Floats,
    chosen: Ints,
    weight: Floats,
    variances: bool = False,
    tally: Floats | None = None,
) -> Solution:
    """Each row from all rows. With `variances`, a `tally` asks for the summed covariance too."""
    # Weightless rows at the end sweep the last cells out of the front.
    margin = np.zeros((LAGS, values.shape[1]))
    rows = np.concatenate([margin, values, margin])
    chosen, weight = np.append(chosen, [0] * LAGS), np.append(weight, [0.0] * LAGS)
    counts = np.isnan(rows).sum(axis=1)
    work = _workspace(counts)
    swept = np.empty(1 + (counts[:-LAGS] * _sizes(counts)).sum(), np.float32)
    mean, variance = rows.copy(), np.zeros(rows.shape if variances else (0, 0))
    covariance = np.zeros((0, 0) if tally is None else precisions.shape[1:])
    tally = np.zeros(len(weight)) if tally is None else np.append(tally, [0.0] * LAGS)
    _forward(rows, precisions, chosen, weight, work, swept, mean, variance)
    work[:] = 0
    _backward(rows, tally, work, swept, mean, variance, covariance)
    covariance += np.tril(covariance, -1).T
    return Solution(mean[LAGS:-LAGS], variance[LAGS:-LAGS], covariance)


def _sizes(counts: Ints) -> Ints:
    return 1 + counts[2:] + counts[1:-1] + counts[:-2]


def _workspace(counts: Ints) -> Floats:
    """Matrices that hold the largest front, with room for whole tiles."""
    # An odd number of cache lines to a row keeps a column's entries from evicting each other.
    size = (int(_sizes(counts).max()) // LANES + 1 | 1) * LANES
    return aligned(np.zeros, (5, size, size))


@kernel
def _subtract_product(
    target: Floats, left: Floats, right: Floats, height: int, width: Whole, depth: int
) -> None:
    """`target -= left.T @ right` in whole tiles. A width of -1 means the lower triangle."""
    for row in range(0, height, LANES):
        for column in range(0, row + 1 if width < 0 else width, LANES):
            subtract_tile(target, left, right, row, column, depth)


@kernel
def _sweep(front: Floats, first: Whole, size: int, pivots: Floats, scaled: Floats) -> None:
    """Sweep out the unknowns E from `first` on, given the rest R.

    H[E, E] becomes minus its inverse, H[E, R] is multiplied by that inverse, and H[R, R] becomes
    the Schur complement. The updates of a few pivots are saved up and applied as one product.
    """
    waiting = 0
    for pivot in range(size - 1, first - 1, -1):
        for k in range(pivot + 1):
            pivots[waiting, k] = front[pivot, k]
            front[pivot, k] = 0.0
        for k in range(pivot + 1, size):
            pivots[waiting, k] = front[k, pivot]
            front[k, pivot] = 0.0
        for earlier in range(waiting):
            factor = repeat(-scaled[earlier, pivot])
            for k in range(0, size, LANES):
                updated = add_product(load(pivots, waiting, k), factor, load(pivots, earlier, k))
                store(pivots, waiting, k, updated)
            pivots[earlier, pivot] = scaled[earlier, pivot] = 0.0
        inverse = repeat(1 / pivots[waiting, pivot])
        pivots[waiting, pivot] = -1.0
        for k in range(0, size, LANES):
            store(scaled, waiting, k, add_product(repeat(0.0), inverse, load(pivots, waiting, k)))
        waiting += 1
        if waiting == _PANEL or pivot == first:
            _subtract_product(front, scaled, pivots, size, np.int64(-1), waiting)
            waiting = 0


@kernel
def _gather(
    rows: Floats, row: int, known: Floats, place: NDArray[np.uint64]
) -> tuple[int, int, int]:
    """Write v, with 0 for unknowns, and the unknowns' places in it.

    Returns the front's size up to the end of this row, of the row before, and in all.
    """
    width = rows.shape[1]
    size = newest = kept = 1
    for lag in range(LAGS + 1):
        newest, kept = kept, size
        for column in range(width):
            value = rows[row - lag, column]
            place[size] = lag * width + column
            size += np.isnan(value)
            known[lag * width + column] = 0.0 if np.isnan(value) else value
    return newest, kept, size


@vector_kernel
def _forward(
    rows: Floats,
    precisions: Floats,
    chosen: Ints,
    weight: Floats,
    work: Floats,
    swept: Singles,
    mean: Floats,
    variance: Floats,
) -> None:
    """Carry the front `work[0]` through the rows. With no room in `swept`, solve each at once."""
    known = np.ones(precisions.shape[1])
    place = np.zeros(len(known) + 1, np.uint64)
    solved, pivots, scaled = work[2], work[3], work[4]
    used = 0
    for step in range(len(chosen)):
        newest, kept, size = _gather(rows, step + LAGS, known, place)
        before, front, precision = work[step % 2], work[1 - step % 2], precisions[chosen[step]]
        front[0, 0], share = 0.0, weight[step]
        for a in range(1, size):
            line, pull = place[a], 0.0
            for k in range(len(known)):
                pull += precision[line, k] * known[k]
            front[a, 0] = share * pull
            for b in range(a):
                front[a, b + 1] = share * precision[line, place[b + 1]]
        for a in range(size - newest):
            front[newest + a, 0] += before[a + 1, 0]
            for b in range(a + 1):
                front[np.uint64(newest + a), np.uint64(newest + b)] += before[a + 1, b + 1]
        _sweep(front, kept, size, pivots, scaled)

        if len(swept):
            for a in range(kept, size):
                for b in range(a + 1):
                    swept[np.uint64(used + b)] = front[a, b]
                used += size
        elif newest > 1:
            for a in range(kept):
                for b in range(0, a + 1, LANES):
                    store(solved, a, b, load(front, a, b))
            _sweep(solved, np.int64(1), kept, pivots, scaled)
            for a in range(1, newest):
                mean[step + LAGS, place[a]] = -solved[a, 0]
                variance[step + LAGS, place[a]] = -solved[a, a]


@vector_kernel
def _backward(
    rows: Floats,
    tally: Floats,
    work: Floats,
    swept: Singles,
    mean: Floats,
    variance: Floats,
    covariance: Floats,
) -> None:
    """Substitute back. Covariances follow by Takahashi's recursion, if there is room for them."""
    width = rows.shape[1]
    known, value = np.ones((LAGS + 1) * width + 1), np.ones((LAGS + 1) * width + 1)
    place = np.zeros(len(known) + 1, np.uint64)
    gain, cross, own = work[2], work[3], work[4]
    used, later = len(swept) - 1, 1
    for step in range(len(tally) - 1, -1, -1):
        _, kept, size = _gather(rows, step + LAGS, known, place)
        count, shift = size - kept, later - kept
        used -= count * size
        later = size
        for a in range(1, kept):
            value[a] = value[a + shift]
        for a in range(count):
            line, pull = swept[used + a * size :], 0.0
            for b in range(kept):
                pull += line[b] * value[b]
            value[kept + a] = mean[step, np.int64(place[kept + a]) - LAGS * width] = -pull
        if not len(variance):
            continue

        after, joint = work[step % 2], work[1 - step % 2]
        for a in range(1, kept):
            for b in range(kept - 1):
                joint[a, b + 1] = after[np.uint64(a + shift), np.uint64(b + 1 + shift)]
            for b in range(0, count, LANES):
                store(cross, a, b, repeat(0.0))
        for a in range(count):
            line = swept[used + a * size :]
            for b in range(kept):
                gain[b, a] = line[b]
            for b in range(a + 1):
                own[a, b] = -line[np.uint64(kept + b)]
        _subtract_product(cross, joint, gain, kept, count, kept)
        _subtract_product(own, gain, cross, count, np.int64(-1), kept)
        for a in range(count):
            last = np.uint64(kept + a)
            for b in range(kept):
                joint[last, b] = joint[b, last] = cross[b, a]
            for b in range(a + 1):
                joint[last, np.uint64(kept + b)] = joint[np.uint64(kept + b), last] = own[a, b]
            variance[step, np.int64(place[last]) - LAGS * width] = own[a, a]
        for a in range(1, size if tally[step] else 0):
            sums = covariance[place[a]]
            for b in range(a):
                sums[place[b + 1]] += tally[step] * joint[a, b + 1]
