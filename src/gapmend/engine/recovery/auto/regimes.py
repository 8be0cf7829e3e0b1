"""With hindsight: average autoregressions that each split the rows into regimes differently."""

import numpy as np

from gapmend.engine.recovery.auto.dynamics import Dynamics
from gapmend.engine.recovery.auto.learning import Evidence
from gapmend.engine.recovery.auto.solver import Solution
from gapmend.models.arrays import Floats, Ints

_PATTERNS = 6
_ROWS_PER_SERIES = 6
_MOST_REGIMES = 48
_SOFTNESS = 0.35
# How much the state of the network, the time of day and the date count in each split.
_EMPHASES = [(0.5, 1.0, 0.5), (1.0, 0.3, 0.5), (0.5, 0.5, 1.5)]
_MEMBERS = 3


def smooth_by_regimes(values: Floats, evidence: Evidence) -> Solution:
    count, width = values.shape
    anomalies = np.where(np.isnan(values), np.nan, evidence.anomalies)
    regime_count = min(max(count // (_ROWS_PER_SERIES * width), 1), _MOST_REGIMES)
    aspects, overall = _aspects(evidence), evidence.moments.overall()
    mean = np.zeros(values.shape)
    for member in range(_MEMBERS):
        emphasis = _EMPHASES[member % len(_EMPHASES)]
        traits = np.hstack(
            [share * aspect for share, aspect in zip(emphasis, aspects, strict=True)]
        )
        labels, kinship = _split(traits, regime_count, np.random.default_rng(member))
        dynamics = Dynamics.fit(overall, evidence.moments.local(labels, kinship))
        mean += dynamics.smooth(anomalies, evidence.timeline, labels, evidence.calm, None).mean
    return Solution(mean / _MEMBERS, evidence.variance, np.empty((0, 0)))


def _aspects(evidence: Evidence) -> list[Floats]:
    """The state of the network, the time of day and the date, each with a variance of about 1."""
    anomalies = evidence.anomalies
    variances, axes = np.linalg.eigh(anomalies.T @ anomalies)
    state = anomalies @ axes[:, -_PATTERNS:] / (variances[-_PATTERNS:].clip(0) + 1e-9) ** 0.3
    state /= np.sqrt(state.var(axis=0).sum()) + 1e-9
    date = np.linspace(-2, 2, len(anomalies))[:, None]
    return [state, evidence.timeline.waves[:, 1:3], date]


def _split(traits: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A few rounds of k-means: each row's regime, and how near the regimes are to each other."""
    centres = traits[
        ((np.arange(count) + rng.random(count)) / count * len(traits)).astype(np.int64)
    ]
    for _ in range(4):
        distances = (centres**2).sum(axis=1) - 2 * traits @ centres.T
        labels = distances.argmin(axis=1)
        members = np.eye(count)[labels]
        sizes = members.sum(axis=0)
        centres = (members.T @ traits + centres) / (sizes[:, None] + 1)
    nearest = distances.min(axis=1, keepdims=True)
    radius = (nearest[:, 0] + (traits**2).sum(axis=1)).mean() + 1e-9
    kinship = np.exp((nearest - distances) / (_SOFTNESS * radius)).T @ members / (sizes + 1)
    return labels, kinship
