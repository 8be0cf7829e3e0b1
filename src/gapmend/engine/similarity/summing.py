"""Summing a whole window, for whatever the running sums lack."""

from collections.abc import Iterator

import numpy as np

from gapmend.engine.similarity.buckets import Buckets
from gapmend.engine.similarity.layout import Layout, Words
from gapmend.engine.similarity.products import add_products
from gapmend.engine.similarity.terms import Coding, running_terms
from gapmend.engine.similarity.widths import cell_edges
from gapmend.models.arrays import Floats, Ints

# Buckets that are summed only to be measured or copied take about this much at a time.
PASSING_BYTES = 250_000_000


def cells_of(readings: Floats, cuts: Floats) -> Floats:
    """The lower edges of the cells that one reference's readings fall in, rising."""
    edges = cell_edges(readings[None, ~np.isnan(readings)], cuts[None])[0]
    # Sorting them all would take as long as the sums, so first drop repeats of recent ticks.
    for lag in (1, 2, 1, 3):
        edges = np.concatenate([edges[:lag], edges[lag:].compress(edges[lag:] != edges[:-lag])])
    return np.unique(edges)


def fill_buckets(
    window: Floats,
    coding: Coding,
    scales: Floats,
    cuts: Floats,
    bases: Ints,
    empty: dict[int, Buckets],
) -> None:
    """Sum these bases into each reference's buckets, which must have all the cells they need."""
    references = np.array(list(empty))
    for rows, signs in _chunks(window, coding, bases):
        own = rows.take(bases, axis=1) if len(bases) < rows.shape[1] else rows
        terms = running_terms(own, coding.integers(own, scales[bases]), signs, coding.unit)
        edges = cell_edges(np.ascontiguousarray(rows.T[references]), cuts[references])
        for row_edges, buckets in zip(edges, empty.values(), strict=True):
            buckets.add(row_edges, terms)


def renew_bases(
    window: Floats,
    coding: Coding,
    scales: Floats,
    cuts: Floats,
    bases: Ints,
    kept: dict[int, Buckets],
) -> None:
    """Sum these bases again in every reference's buckets, and leave the other bases alone."""
    layout = Layout(len(bases), coding.channels)
    references = np.array(list(kept), np.int64)
    groups = np.cumsum([len(kept[r].edges) * layout.row_bytes for r in kept]) // PASSING_BYTES
    for group in np.unique(groups):
        chosen = references[groups == group].tolist()
        renewed = {r: Buckets(kept[r].edges, layout, coding.unit) for r in chosen}
        fill_buckets(window, coding, scales, cuts, bases, renewed)
        for reference, buckets in renewed.items():
            kept[reference].copy_bases(bases, buckets, slice(None))


def renew_products(
    window: Floats, coding: Coding, scales: Floats, bases: Ints, products: Words
) -> None:
    """Sum again the products of every pair that has one of these series in it."""
    products[bases], products[:, :, bases] = 0, 0
    chosen = np.zeros(len(scales), np.bool_)
    chosen[bases] = True
    for rows, signs in _chunks(window, coding, bases):
        add_products(products, coding.integers(rows, scales), signs, chosen, coding.unit)


def chunk_rows(series_count: int) -> int:
    """Enough rows to outweigh a pass over the buckets, few enough for the processor's cache."""
    return max(256, 120_000 // max(series_count, 16))


def _chunks(window: Floats, coding: Coding, bases: Ints) -> Iterator[tuple[Floats, Ints]]:
    """The window in pieces, without those in which the bases have no reading."""
    size = chunk_rows(window.shape[1])
    for start in range(0, len(window), size):
        rows = window[start : start + size]
        if len(bases) == window.shape[1] or not np.isnan(rows[:, bases]).all():
            yield coding.wrap(rows), np.ones(len(rows), np.int64)
