"""Centroid decomposition, and recovery by it (Nagel 2013, algorithms 1 and 2)."""

import numpy as np

from gapmend.engine.compiled import kernel, vector_kernel
from gapmend.models.arrays import Floats, Ints

# The rows of a `factors` array [row, column]: a column is its mean, plus its loadings times
# independent factors of unit variance, plus noise.
MEAN, NOISE, LOADINGS = 0, 1, 2
# Keeps the noise above zero where columns are identical.
_TINY = 1e-12


@vector_kernel
def improve_signs(matrix: Floats, signs: Floats, centroid: Floats) -> None:
    """Flip signs z until no single flip lengthens the centroid c = Aᵀz, and write c."""
    rows, columns = matrix.shape
    for j in range(columns):
        centroid[j] = 0.0
    for i in range(rows):
        for j in range(columns):
            centroid[j] += signs[i] * matrix[i, j]
    flipped = True
    while flipped:
        flipped = False
        for i in range(rows):
            along = own = 0.0
            for j in range(columns):
                along += matrix[i, j] * centroid[j]
                own += matrix[i, j] * matrix[i, j]
            # The margin keeps rounding from flipping a row back and forth for ever.
            if signs[i] * along < own * (1 - 1e-9):
                signs[i], flipped = -signs[i], True
                for j in range(columns):
                    centroid[j] += 2 * signs[i] * matrix[i, j]


@vector_kernel
def decompose(matrix: Floats, signs: Floats, left: Floats, right: Floats) -> None:
    """Algorithm 1: A = LRᵀ + rest, with the rest left in `matrix`.

    `left` and `signs` are [component, row], and `right` is [component, column].
    """
    rows, columns = matrix.shape
    for k in range(len(signs)):
        improve_signs(matrix, signs[k], right[k])
        length = 0.0
        for j in range(columns):
            length += right[k, j] * right[k, j]
        for j in range(columns):
            right[k, j] = right[k, j] / np.sqrt(length) if length > _TINY else 0.0
        for i in range(rows):
            along = 0.0
            for j in range(columns):
                along += matrix[i, j] * right[k, j]
            left[k, i] = along
            for j in range(columns):
                matrix[i, j] -= along * right[k, j]


def recover(matrix: Floats, rank: int, rounds: int = 100, tolerance: float = 1e-6) -> Floats:
    """Algorithm 2: fill the NaNs of `matrix` [row, column] in place, and return its factors.

    It ends when a round changes the filled values by less than `tolerance` standard deviations.
    """
    rows, columns = matrix.shape
    missing, scale = np.isnan(matrix), np.empty(columns)
    varying = _start(matrix, scale)
    factors = np.zeros((LOADINGS + rank, columns))
    rank = max(min(rank, varying - 1), 1)
    scratch = np.empty_like(matrix), np.ones((rank, rows)), np.empty((rank, rows))
    _iterate(matrix, np.flatnonzero(missing), scale, varying, rounds, tolerance, *scratch, factors)
    return factors


@kernel
def _start(matrix: Floats, scale: Floats) -> int:
    """Draw straight lines across the gaps, measure each column, and count those that vary."""
    rows, columns = matrix.shape
    varying = 0
    for j in range(columns):
        last, count, origin, total, squares = -1, 0, 0.0, 0.0, 0.0
        for i in range(rows):
            value = matrix[i, j]
            if np.isnan(value):
                continue
            origin = origin if count else value
            count, total = count + 1, total + (value - origin)
            squares += (value - origin) * (value - origin)
            before = matrix[last, j] if last >= 0 else value
            for between in range(last + 1, i):
                matrix[between, j] = before + (value - before) * (between - last) / (i - last)
            last = i
        for i in range(last + 1, rows):
            matrix[i, j] = matrix[last, j] if count else 0.0
        variance = (squares - total * total / count) / count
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
    (rows, columns), rank = matrix.shape, len(signs)
    mean, right = factors[MEAN], factors[LOADINGS:]
    strength, noise = np.empty(rank), 0.0
    for _ in range(rounds):
        for j in range(columns):
            mean[j] = 0.0
        for i in range(rows):
            for j in range(columns):
                mean[j] += matrix[i, j] * (1 / rows)
        for i in range(rows):
            for j in range(columns):
                rest[i, j] = (matrix[i, j] - mean[j]) / scale[j]
        decompose(rest, signs, left, right)
        noise = _sum_of_squares(rest.ravel()) / (rows * max(varying - rank, 1)) + _TINY
        for k in range(rank):
            strength[k] = max(_sum_of_squares(left[k]) / rows - noise, 0.0)
        change = 0.0
        for cell in missing:
            i, j = cell // columns, cell % columns
            if np.isinf(scale[j]):
                continue
            # A component counts by its share above the noise. In full, one that the filled
            # values themselves create would grow from round to round.
            value = mean[j]
            for k in range(rank):
                value += scale[j] * left[k, i] * right[k, j] * strength[k] / (strength[k] + noise)
            change += ((value - matrix[i, j]) / scale[j]) ** 2
            matrix[i, j] = value
        if change <= tolerance * tolerance * len(missing):
            break
    for j in range(columns):
        factors[NOISE, j] = scale[j] * np.sqrt(noise)
        for k in range(rank):
            right[k, j] = right[k, j] * scale[j] * np.sqrt(strength[k]) if scale[j] < np.inf else 0


@vector_kernel
def _sum_of_squares(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i]
    return total


def predict(factors: Floats, chosen: Ints, references: Floats) -> Floats:
    """The value at which `recover` would settle for column 0 of new rows, without iterating.

    Row `i` has `factors[chosen[i]]`, and `references[i]` in its other columns, some perhaps NaN.
    """
    rank = factors.shape[1] - LOADINGS
    predicted = np.empty(len(references))
    _predict(factors, chosen, references, np.empty((rank, rank + 1)), predicted)
    return predicted


@kernel
def _predict(
    factors: Floats, chosen: Ints, references: Floats, system: Floats, predicted: Floats
) -> None:
    for i in range(len(references)):
        own = factors[chosen[i]]
        rank = len(system)
        while rank > 0 and own[LOADINGS + rank - 1, 0] == 0:
            rank -= 1
        for a in range(rank):
            for b in range(a, rank + 1):
                system[a, b] = 1.0 if a == b else 0.0
        present = 0
        for j in range(1, own.shape[1]):
            offset = references[i, j - 1] - own[MEAN, j]
            if np.isnan(offset) or np.isinf(own[NOISE, j]):
                continue
            present += 1
            for a in range(rank):
                weight = own[LOADINGS + a, j] / (own[NOISE, j] * own[NOISE, j])
                system[a, rank] += weight * offset
                for b in range(a, rank):
                    system[a, b] += weight * own[LOADINGS + b, j]
        # The normal equations are symmetric, so elimination needs only their upper half.
        for a in range(rank):
            for b in range(a + 1, rank):
                for c in range(b, rank + 1):
                    system[b, c] -= system[a, b] / system[a, a] * system[a, c]
        predicted[i] = own[MEAN, 0] if present else np.nan
        for a in range(rank - 1, -1, -1):
            for b in range(a + 1, rank):
                system[a, rank] -= system[a, b] * system[b, rank]
            system[a, rank] /= system[a, a]
            predicted[i] += own[LOADINGS + a, 0] * system[a, rank]
