"""Sums of products of all pairs, and the PCC that they give (algorithms 2 to 4)."""

import numpy as np

from gapmend.engine.compiled import kernel
from gapmend.engine.similarity.buckets import Totals
from gapmend.engine.similarity.exact import comoment, pearson, product
from gapmend.engine.similarity.layout import Words
from gapmend.models.arrays import Bools, Floats, Ints


def no_products(series_count: int, channels: int) -> Words:
    """[series, channel, series, channel, low or high word]"""
    return np.zeros((series_count, channels, series_count, channels, 2), np.uint64)


def add_products(products: Words, integers: Ints, signs: Ints, chosen: Bools, unit: float) -> None:
    """Add the rows to every pair that has a chosen series in it."""
    size = products.shape[0] * products.shape[1]
    columns = np.ascontiguousarray(integers.T).reshape(size, -1)
    _add(products.reshape(size, size, 2), columns, signs, chosen.repeat(products.shape[1]), unit)


def correlations(products: Words, totals: Totals, unit: float) -> Floats:
    pcc = np.full(totals.overlap.shape, np.nan)
    _correlate(products, totals.overlap, totals.sums, totals.figures, unit, pcc)
    return pcc


@kernel
def _add(products: Words, columns: Ints, signs: Ints, chosen: Bools, unit: float) -> None:
    signed = np.empty_like(signs)
    for first in range(len(columns)):
        if not chosen[first]:
            continue
        for tick in range(len(signs)):
            signed[tick] = signs[tick] * columns[first, tick]
        for second in range(len(columns)):
            if chosen[second] and second >= first:
                continue
            low, high = products[first, second, 0], products[first, second, 1]
            for tick in range(len(signs)):
                more_low, more_high = product(signed[tick], columns[second, tick], unit)
                low += more_low
                high += more_high
            products[first, second, 0] = products[second, first, 0] = low
            products[first, second, 1] = products[second, first, 1] = high


@kernel
def _correlate(
    products: Words, overlap: Ints, sums: Words, figures: Floats, unit: float, pcc: Floats
) -> None:
    """With two channels, the size of the correlation of the directions as complex numbers."""
    count, channels = products.shape[0], products.shape[1]
    for base in range(count):
        for reference in range(base):
            real = imaginary = 0.0
            for i in range(channels):
                for j in range(channels):
                    part = comoment(
                        overlap[base, reference],
                        sums[reference, i, base],
                        sums[base, j, reference],
                        products[base, i, reference, j, 0],
                        products[base, i, reference, j, 1],
                        unit,
                    )
                    real += part * (i == j)
                    imaginary += part * (i - j)
            together = real if channels == 1 else np.sqrt(real * real + imaginary * imaginary)
            value = pearson(together, figures[reference, 1, base], figures[base, 1, reference])
            pcc[base, reference] = pcc[reference, base] = value
