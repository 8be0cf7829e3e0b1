"""With hindsight: average autoregressions that each split the rows into regimes differently."""

import numpy as np

from gapmend.engine.recovery.auto.dynamics import Dynamics
from gapmend.engine.recovery.auto.learning import Evidence
from gapmend.engine.recovery.auto.solver import Solution
from gapmend.models.arrays import Floats, Ints
from gapmend.models.times import DAY_MS

# For each member: how much the state of the network, the time of day and the date count in its
# split, and the days in which its own seasonal course may turn, if it has one.
_MEMBERS = [
    ((0.5, 1.0, 0.5), None),
    ((1.0, 0.3, 0.5), 15),
    ((1.0, 0.0, 0.0), None),
    ((0.5, 0.5, 1.5), 7),
    ((1.0, 0.5, 0.0), 4),
]
# A member's cost grows faster than the square of the number of series.
_EFFORT = 12_000
_PATTERNS = 10
_ROWS_PER_SERIES = 6
_MOST_REGIMES = 48
_SOFTNESS = 0.35
# Members learn from gaps that one overall model filled, and so stay too near it.
_OVERSHOOT = 1.55
_SEASON_RIDGE = 0.1


def member_count(values: Floats) -> int:
    affordable = _EFFORT // values.shape[1] ** 2
    return max(min(affordable, _regime_count(values), 2 * len(_MEMBERS)), 2)


def _regime_count(values: Floats) -> int:
    return min(max(len(values) // (_ROWS_PER_SERIES * values.shape[1]), 1), _MOST_REGIMES)


def smooth_by_regimes(values: Floats, evidence: Evidence) -> Solution:
    anomalies = np.where(np.isnan(values), np.nan, evidence.anomalies)
    aspects, opening = _aspects(evidence), Dynamics.fit(evidence.moments.overall(), [])
    total, count = np.zeros(values.shape), member_count(values)
    for member in range(count):
        emphasis, days = _MEMBERS[member % len(_MEMBERS)]
        traits = np.hstack([share * part for share, part in zip(emphasis, aspects, strict=True)])
        labels, kinship = _split(traits, _regime_count(values), np.random.default_rng(member))
        course = seasonal_course(evidence, days) if days else np.zeros(1)
        moments = evidence.moments.of(evidence.anomalies - course) if days else evidence.moments
        dynamics = opening.with_regimes(moments.local(labels, kinship))
        rest = dynamics.smooth(anomalies - course, evidence.timeline, labels, evidence.calm)
        total += rest.mean + course
    mean = evidence.anomalies + _OVERSHOOT * (total / count - evidence.anomalies)
    return Solution(mean, evidence.variance, np.empty((0, 0)))


def seasonal_course(evidence: Evidence, days: int) -> Floats:
    """Each series' level and daily cycle, as anomalies that may turn every so many days."""
    timeline = evidence.timeline
    spacing = days * max(DAY_MS // timeline.step_ms, 24)
    turns = round(len(timeline) / spacing)
    places = np.linspace(0, turns, len(timeline))
    waves, course = timeline.learnable_waves()[:, :5], np.zeros(evidence.anomalies.shape)
    for turn in range(turns + 1):
        near = slice(*np.searchsorted(places, [turn - 1, turn + 1]))
        tent = (1 - np.abs(places[near, None] - turn)) * waves[near]
        products = tent.T @ waves[near] + _SEASON_RIDGE * spacing * np.eye(waves.shape[1])
        course[near] += tent @ np.linalg.solve(products, tent.T @ evidence.anomalies[near])
    return course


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
