"""The rare pairs that a series' integers are too coarse for.

A spike stretches a series' scale. That does no harm where the spike counts, since the standard
deviation grows with it, but a reference that is missing at that tick needs the bits that it took.
"""

import numpy as np

from gapmend.engine.similarity.buckets import Buckets, Totals
from gapmend.engine.similarity.exact import STEPS_NEEDED
from gapmend.engine.similarity.layout import Layout
from gapmend.engine.similarity.products import correlations, no_products
from gapmend.engine.similarity.result import Similarities
from gapmend.engine.similarity.summing import cells_of, fill_buckets, renew_products
from gapmend.engine.similarity.terms import Coding, columns_of
from gapmend.engine.similarity.widths import WIDEST, decimal
from gapmend.models.arrays import Bools, Floats


def repair(
    found: Similarities, ranked: Bools, totals: Totals, window: Floats, coding: Coding
) -> None:
    """Strike pairs with a constant member from `ranked`, and measure the doubtful ones again."""
    coarse = ranked & (totals.spread < (STEPS_NEEDED * totals.overlap) ** 2)
    if not coarse.any():
        return
    flat = coarse & (totals.spread == 0)
    for base, column in columns_of(window, np.flatnonzero(flat.any(axis=0))):
        references = np.flatnonzero(flat[:, base])
        shared = np.where(np.isnan(window.T[references]), np.nan, coding.wrap(column))
        constant = references[np.fmin.reduce(shared, axis=1) == np.fmax.reduce(shared, axis=1)]
        ranked[base, constant] = ranked[constant, base] = False
    widths = found.bucket_width.copy()
    widths[found.crowded] = WIDEST
    for pair in np.argwhere(np.tril((coarse | coarse.T) & ranked)):
        both = window[:, pair]
        both = both[~np.isnan(both[:, 0] + both[:, 1])]
        cells = np.ix_(pair, pair)
        found.pcc[cells], found.cms[cells] = _measure_alone(both, widths[pair], coding)


def _measure_alone(both: Floats, widths: Floats, coding: Coding) -> tuple[Floats, Floats]:
    """PCC and CMS of two series without gaps, on scales that fit just these rows."""
    layout, pair = Layout(2, coding.channels), np.arange(2)
    columns = np.ascontiguousarray(coding.wrap(both).T)
    scales = coding.scales(columns.min(axis=1), columns.max(axis=1))
    cuts = np.array([decimal(width) * 2 for width in widths.tolist()])
    buckets = {i: Buckets(cells_of(columns[i], cuts[i]), layout, coding.unit) for i in (0, 1)}
    products, totals = no_products(2, coding.channels), Totals.empty(layout)
    fill_buckets(both, coding, scales, cuts, pair, buckets)
    renew_products(both, coding, scales, pair, products)
    for reference, filled in buckets.items():
        filled.measure(widths[reference].item(), totals, reference)
    return correlations(products, totals, coding.unit), totals.cms(coding.step(scales))
