"""Centroid decomposition, and recovery by it (Nagel 2013, algorithms 1 and 2).

A `matrix` is [series, tick], the transpose of the paper's A, so that loops run along time.
"""

import numpy as np

from gapmend.engine.compiled import kernel, vector_kernel
from gapmend.models.arrays import Floats, Ints

# The rows of a `factors` array [row, series]: a series is its mean, plus its loadings times
# independent factors of unit variance, plus noise.
MEAN, NOISE, LOADINGS = 0, 1, 2
# Keeps the noise above zero where series are identical.
_TINY = 1e-12


@vector_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@vector_kernel
def improve_signs(matrix: Floats, signs: Floats, centroid: Floats, along: Floats) -> None:
    """Flip signs z until no single flip lengthens c = Aᵀz. Also writes c, and Ac as `along`."""
    count, ticks = matrix.shape
    own = np.zeros(ticks)
    for j in range(count):
        centroid[j] = _dot(matrix[j], signs)
        for i in range(ticks):
            # The margin keeps rounding from flipping a sign back and forth for ever.
            own[i] += matrix[j, i] * matrix[j, i] * (1 - 1e-9)
    flipped = True
    while flipped:
        flipped = False
        for j in range(count):
            weight = centroid[j]
            for i in range(ticks):
                along[i] = (along[i] if j else 0.0) + matrix[j, i] * weight
        for i in range(ticks):
            if signs[i] * along[i] >= own[i]:
                continue
            # Earlier flips in this sweep have moved the centroid.
            current = 0.0
            for j in range(count):
                current += matrix[j, i] * centroid[j]
            if signs[i] * current < own[i]:
                signs[i], flipped = -signs[i], True
                for j in range(count):
                    centroid[j] += 2 * signs[i] * matrix[j, i]


@vector_kernel
def decompose(matrix: Floats, signs: Floats, left: Floats, right: Floats) -> None:
    """Algorithm 1: A = LRᵀ + rest, with the rest left in `matrix`.

    `left` and `signs` are [component, tick], and `right` is [component, series].
    """
    count, ticks = matrix.shape
    for k in range(len(signs)):
        improve_signs(matrix, signs[k], right[k], left[k])
        length = _dot(right[k], right[k])
        to_unit = 1 / np.sqrt(length) if length > _TINY else 0.0
        for i in range(ticks):
            left[k, i] *= to_unit
        for j in range(count):
            right[k, j] = weight = right[k, j] * to_unit
            for i in range(ticks):
                matrix[j, i] -= left[k, i] * weight


def recover(matrix: Floats, rank: int, rounds: int = 100, tolerance: float = 1e-6) -> Floats:
    """Algorithm 2: fill the NaNs of `matrix` in place, and return its factors.

    It ends when a round changes the filled values by less than `tolerance` standard deviations.
    """
    count, ticks = matrix.shape
    missing, scale = np.isnan(matrix).ravel().nonzero()[0], np.empty(count)
    varying = _start(matrix, scale)
    factors = np.zeros((LOADINGS + rank, count))
    rank = max(min(rank, varying - 1), 1)
    scratch = np.empty_like(matrix), np.ones((rank, ticks)), np.empty((rank, ticks))
    _iterate(matrix, missing, scale, varying, rounds, tolerance, *scratch, factors)
    return factors


@vector_kernel
def _start(matrix: Floats, scale: Floats) -> int:
    """Draw straight lines across the gaps, measure each series, and count those that vary."""
    count, ticks = matrix.shape
    varying = 0
    for j in range(count):
        last = -1
        for i in range(ticks):
            value = matrix[j, i]
            if not np.isnan(value):
                for between in range(last + 1, i):
                    before = matrix[j, last] if last >= 0 else value
                    matrix[j, between] = before + (value - before) * (between - last) / (i - last)
                last = i
        for i in range(last + 1, ticks):
            matrix[j, i] = matrix[j, last] if last >= 0 else 0.0
        total = squares = 0.0
        for i in range(ticks):
            offset = matrix[j, i] - matrix[j, 0]
            total, squares = total + offset, squares + offset * offset
        variance = (squares - total * total / ticks) / ticks
        scale[j] = np.sqrt(variance) if variance > 0 else np.inf
        varying += variance > 0
    return varying


@vector_kernel
def _iterate(
    matrix: Floats,
    missing: Ints,
    scale: Floats,
    varying: int,
    rounds: int,
    tolerance: float,
    rest: Floats,
    signs: Floats,
    left: Floats,
    factors: Floats,
) -> None:
    (count, ticks), rank = matrix.shape, len(signs)
    mean, right = factors[MEAN], factors[LOADINGS:]
    share, noise = np.zeros(rank), 0.0
    for _ in range(rounds):
        for j in range(count):
            total = 0.0
            for i in range(ticks):
                total += matrix[j, i]
            mean[j], gain = total / ticks, 1 / scale[j]
            for i in range(ticks):
                rest[j, i] = (matrix[j, i] - total / ticks) * gain
        decompose(rest, signs, left, right)
        noise = _TINY
        for j in range(count):
            noise += _dot(rest[j], rest[j]) / (ticks * max(varying - rank, 1))
        # A component counts by its share above the noise. In full, one that the filled values
        # themselves create would grow from round to round.
        for k in range(rank):
            share[k] = max(1 - noise * ticks / _dot(left[k], left[k]), 0.0)
        change, j = 0.0, 0
        for cell in missing:
            while cell >= (j + 1) * ticks:
                j += 1
            i, standard = cell - j * ticks, 0.0
            if np.isinf(scale[j]):
                continue
            for k in range(rank):
                standard += left[k, i] * right[k, j] * share[k]
            change += (standard - (matrix[j, i] - mean[j]) / scale[j]) ** 2
            matrix[j, i] = mean[j] + scale[j] * standard
        if change <= tolerance * tolerance * len(missing):
            break
    for j in range(count):
        factors[NOISE, j] = scale[j] * np.sqrt(noise)
    for k in range(rank):
        size = np.sqrt(share[k] * _dot(left[k], left[k]) / ticks)
        for j in range(count):
            right[k, j] = right[k, j] * scale[j] * size if scale[j] < np.inf else 0.0


def predict(factors: Floats, chosen: Ints, references: Floats) -> Floats:
    """The value at which `recover` would settle for series 0 at new ticks, without iterating.

    Tick `i` has `factors[chosen[i]]`, and `references[i]` as its other series, some perhaps NaN.
    """
    rank = factors.shape[1] - LOADINGS
    predicted, scratch = np.empty(len(references)), np.empty((rank, rank + 1))
    _predict(factors, chosen, references, scratch, np.empty(references.shape[1]), predicted)
    return predicted


@kernel
def _predict(
    factors: Floats,
    chosen: Ints,
    references: Floats,
    system: Floats,
    weights: Floats,
    predicted: Floats,
) -> None:
    supported = False
    for i in range(len(references)):
        own = chosen[i]
        changed = i == 0 or own != chosen[i - 1]
        for j in range(len(weights)):
            changed |= np.isnan(references[i, j]) != np.isnan(references[i - 1, j])
        if changed:
            supported = _weigh(factors[own], references[i], system, weights)
        value = factors[own, MEAN, 0] if supported else np.nan
        for j in range(len(weights)):
            offset = references[i, j] - factors[own, MEAN, j + 1]
            value += 0.0 if np.isnan(offset) else weights[j] * offset
        predicted[i] = value


@kernel
def _weigh(factors: Floats, references: Floats, system: Floats, weights: Floats) -> bool:
    """Write the weight of each reference that is present, and say whether any is of use."""
    rank, supported = len(system), False
    for j in range(len(weights)):
        weights[j] = 0.0 if np.isnan(references[j]) else 1 / factors[NOISE, j + 1] ** 2
        supported |= weights[j] > 0
    for a in range(rank):
        system[a, rank] = factors[LOADINGS + a, 0]
        for b in range(a, rank):
            total = 1.0 if a == b else 0.0
            for j in range(len(weights)):
                total += weights[j] * factors[LOADINGS + a, j + 1] * factors[LOADINGS + b, j + 1]
            system[a, b] = total
    # The normal equations are symmetric, so elimination needs only their upper half.
    for a in range(rank):
        for b in range(a + 1, rank):
            ratio = system[a, b] / system[a, a]
            for c in range(b, rank + 1):
                system[b, c] -= ratio * system[a, c]
    for a in range(rank - 1, -1, -1):
        for b in range(a + 1, rank):
            system[a, rank] -= system[a, b] * system[b, rank]
        system[a, rank] /= system[a, a]
    for j in range(len(weights)):
        total = 0.0
        for a in range(rank):
            total += factors[LOADINGS + a, j + 1] * system[a, rank]
        weights[j] *= total
    return supported
