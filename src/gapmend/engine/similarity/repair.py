"""Finding the pairs that a series' integers are too coarse for."""

import numpy as np

from gapmend.engine.similarity.buckets import Totals
from gapmend.engine.similarity.exact import STEPS_NEEDED
from gapmend.engine.similarity.terms import Coding, columns_of
from gapmend.models.arrays import Bools, Floats, Ints


def doubtful_pairs(window: Floats, totals: Totals, ranked: Bools, coding: Coding) -> Ints:
    """[pair, 2]: those in which a series varies too little over the shared ticks for its scale.

    Pairs in which it does not vary at all are struck from `ranked` instead.
    """
    coarse = ranked & (totals.spread < (STEPS_NEEDED * totals.overlap) ** 2)
    flat = coarse & (totals.spread == 0)
    for base, column in columns_of(window, np.flatnonzero(flat.any(axis=0))):
        references = np.flatnonzero(flat[:, base])
        shared = np.where(np.isnan(window.T[references]), np.nan, coding.wrap(column))
        constant = references[np.fmin.reduce(shared, axis=1) == np.fmax.reduce(shared, axis=1)]
        ranked[base, constant] = ranked[constant, base] = False
    return (
        np.argwhere(np.tril((coarse | coarse.T) & ranked))
        if coarse.any()
        else np.empty((0, 2), int)
    )
