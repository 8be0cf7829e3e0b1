"""Fitting a few parameters, each with a few possible values."""

from collections.abc import Callable, Sequence
from functools import cache

Parameters = tuple[float, ...]


def best_parameters(
    loss: Callable[[Parameters], float], start: Parameters, choices: Sequence[Parameters]
) -> Parameters:
    """From `start`, step to neighbouring `choices`, one parameter at a time, while that helps."""
    loss, best = cache(loss), start
    while True:
        candidates = [best]
        for i, values in enumerate(choices):
            place = values.index(best[i])
            nearby = values[max(place - 1, 0) : place + 2]
            candidates += [(*best[:i], value, *best[i + 1 :]) for value in nearby]
        if (better := min(candidates, key=loss)) == best:
            return best
        best = better
