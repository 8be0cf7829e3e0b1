"""From guesses to the estimates that a method returns."""

import numpy as np

from gapmend.engine.recovery.auto.layout import name_references
from gapmend.engine.recovery.edges import edge_rows
from gapmend.engine.recovery.method import Estimates, Withheld
from gapmend.models.arrays import Floats, Ints


def as_estimates(
    found: tuple[Floats, Floats, Floats], values: Floats, references: Ints, rows: Ints, series: Ints
) -> Estimates:
    """`found` holds values, lower and upper edges. Cells whose value is NaN are withheld."""
    estimates = Estimates.empty(len(rows))
    estimates.value[:], estimates.lower[:], estimates.upper[:] = found
    name_references(values, references, rows, series, estimates.references)
    estimates.withheld[:] = Withheld.NO
    if np.isnan(estimates.value).any():
        estimates.withhold(np.isnan(estimates.value), Withheld.NO_SUPPORT)
    return estimates


def from_edges(
    values: Floats, rows: Ints, series: Ints, horizon: Ints, reach: int, circular: bool
) -> Estimates:
    """For series that no model knows yet: a line between the nearest readings within reach."""
    order = np.lexsort((rows, series))
    edges = np.empty((2, len(rows)), np.int64)
    edges[:, order] = edge_rows(values, rows[order], series[order], horizon[order])
    estimates = Estimates.empty(len(rows), Withheld.NO_READINGS)
    apart = np.where(edges < 0, np.inf, np.abs(edges - rows))
    cells = np.flatnonzero(apart.min(axis=0) <= reach)
    edges, apart, series = edges[:, cells], apart[:, cells], series[cells]
    edges = np.where(edges < 0, edges[::-1], edges)
    (left, right), closeness = values[edges, series], 1 / apart
    # The step across the gap, or else the last one before it, is all that tells of the spread.
    steps = np.array([right - left, np.nan_to_num(left - values[(edges[0] - 1).clip(0), series])])
    steps = (steps + 180) % 360 - 180 if circular else steps
    value = left + steps[0] * closeness[1] / closeness.sum(axis=0)
    half = 2 * np.abs(steps).max(axis=0) / np.sqrt(closeness.sum(axis=0))
    half = np.minimum(half, 179.9) if circular else half
    estimates.value[cells], estimates.withheld[cells] = value, Withheld.NO
    estimates.lower[cells], estimates.upper[cells] = value - half, value + half
    return estimates
