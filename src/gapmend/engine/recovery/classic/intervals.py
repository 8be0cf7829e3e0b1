"""The width of a 90% interval, fitted to errors on held-out cells."""

from dataclasses import dataclass

import numpy as np

from gapmend.engine.recovery.classic.search import Parameters, best_parameters
from gapmend.models.arrays import Bools, Floats, Ints

COVERAGE = 0.9
# A width's parameters: its size, the share of the variance that no edge removes, the distance
# at which edges remove half of the rest, and its growth with the level.
UNFITTED = (3.0, 0.1, 10.0, 0.25)
_CHOICES = (
    (0.0, 0.03, 0.1, 0.25, 0.5, 0.8),
    (1.0, 3.0, 10.0, 30.0, 100.0, 300.0),
    (0.25, 0.5, 1.0, 2.0, 4.0),
)
_FEWEST_TRIALS = 20
# A series' own errors count as much as the network's once it has this many.
_OWN_TRIALS = 12


@dataclass(frozen=True)
class Risks:
    """What an error depends on, for each cell."""

    spread: Floats  # from the series' scale and the references that are present
    distance: Floats  # to the edges of the gap
    level: Floats  # how unusual the estimate is

    def __getitem__(self, chosen: Bools) -> "Risks":
        return Risks(self.spread[chosen], self.distance[chosen], self.level[chosen])

    def half_widths(self, parameters: Floats | Parameters) -> Floats:
        size, lasting, half_distance, growth = parameters
        variance = 1 - (1 - lasting) / (1 + self.distance / half_distance)
        widths: Floats = size * self.spread * np.sqrt(variance) * (1 + growth * self.level)
        return widths


def fit_widths(risks: Risks, errors: Floats, start: Floats) -> Parameters:
    """Of the widths that hold 90% of these absolute errors, the best by interval score."""
    if len(errors) < _FEWEST_TRIALS:
        return UNFITTED
    place = min(int(COVERAGE * (len(errors) + 1)), len(errors) - 1)

    def size_for(widths: Floats) -> float:
        return float(np.partition(errors / widths, place)[place])

    def loss(shape: Parameters) -> float:
        widths = risks.half_widths((1, *shape))
        widths *= size_for(widths)
        score = widths + np.maximum(errors - widths, 0) / (1 - COVERAGE)
        return float((score / risks.spread).sum())

    shape = best_parameters(loss, tuple(start[1:].tolist()), _CHOICES)
    return size_for(risks.half_widths((1, *shape))), *shape


def series_factors(ratios: Floats, series: Ints, series_count: int) -> tuple[Floats, Floats]:
    """How much wider each series needs its intervals, from errors in units of their widths.

    Also each trial's factor as judged without that trial, to fit the widths again with.
    """
    ratios = np.minimum(ratios, 3)
    if not ratios.any():
        return np.ones(series_count), np.ones(len(ratios))
    ratios = ratios / ratios.mean()
    total = np.bincount(series, ratios, series_count) + _OWN_TRIALS
    count = np.bincount(series, minlength=series_count) + _OWN_TRIALS
    return total / count, (total[series] - ratios) / (count[series] - 1)
