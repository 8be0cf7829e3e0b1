"""Ties a method's guesses to the readings at the edges of the gap.

A guess from references misses by much the same amount for hours, so the misses at the edges
are carried into the gap, by the weights that suit their correlation `share / (1 + rows / decay)`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.recovery.classic.search import Parameters, best_parameters
from gapmend.models.arrays import Floats

UNFITTED = (0.9, 10.0)
_CHOICES = (0.0, 0.3, 0.6, 0.8, 0.9, 1.0), (1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
_FEWEST_TRIALS = 30


@dataclass(frozen=True)
class Evidence:
    """What is known about each cell, in standard deviations of its series."""

    guess: Floats  # [channel, cell]; NaN where the references give none
    doubt: Floats  # [cell]: in proportion to the variance of the guess
    named: NDArray[np.int16]  # [cell, place]: the references behind it
    misses: Floats  # [side, channel, cell]: reading minus guess at the two edges, or 0
    distances: Floats  # [side, cell]: rows to the edges; infinite where they tell nothing

    def tied(self, share: float, decay: float) -> Floats:
        left, right = share / (1 + self.distances / decay)
        across = share / (1 + (self.distances[0] + self.distances[1]) / decay)
        carried = (left - across * right) * self.misses[0] + (right - across * left) * self.misses[
            1
        ]
        tied: Floats = self.guess + carried / (1 - across * across)
        return tied


def fit_bridge(evidence: Evidence, truth: Floats) -> Parameters:
    """The share and the decay with the least error on held-out cells."""
    if (~np.isnan(evidence.guess[0])).sum() < _FEWEST_TRIALS:
        return UNFITTED

    def loss(parameters: Parameters) -> float:
        return float(np.fmax(np.abs(evidence.tied(*parameters) - truth), 0).sum())

    return best_parameters(loss, UNFITTED, _CHOICES)


def joint_distance(distances: Floats) -> Floats:
    """The distance at which a single edge would say as much as both do."""
    with np.errstate(divide="ignore"):
        joint: Floats = 1 / (1 / distances[0] + 1 / distances[1])
    return joint
