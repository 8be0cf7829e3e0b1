"""Readings that count as missing although they hold a number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gapmend.engine.table import Table
from gapmend.models.arrays import Bools, Floats
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_MAGNITUDE
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.readings import Readings


def is_missing_code(values: Floats, codes: Sequence[float]) -> Bools:
    """A code also matches after a trip through single precision, as loggers store it."""
    spellings = _spellings(tuple(codes))
    found = (values >= min(spellings, default=np.inf)) & (values <= max(spellings, default=0))
    if found.any():
        found[found] = np.isin(values[found], spellings)
    return found


@lru_cache(64)
def _spellings(codes: tuple[float, ...]) -> list[float]:
    return [*codes, *np.array(codes).clip(-1e38, 1e38).astype(np.float32).tolist()]


def is_discarded(readings: Readings, settings: NetworkSettings) -> Bools:
    discarded = is_missing_code(readings.value, settings.missing)
    for exclusion in settings.exclude:
        first_ms, last_ms = exclusion.period_ms()
        named = np.array([exclusion.series in (None, name) for name in readings.names])
        during = (readings.time_ms >= first_ms) & (readings.time_ms <= last_ms)
        discarded |= during & named[readings.series]
    return discarded


def clean_table(table: Table, settings: NetworkSettings) -> Table:
    """Missing codes, infinities and exclusions become NaN. Copies only if something does."""
    values = table.values
    if not values.size:
        return table
    lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    possible = tuple(c for c in settings.missing if lowest - abs(c) / 1e6 <= c <= highest + abs(c))
    extreme = max(-lowest, highest) > MAX_MAGNITUDE
    if not (possible or extreme or settings.exclude):
        return table
    discarded = is_missing_code(values, possible)
    if extreme:
        discarded |= np.isinf(values)
    for exclusion in settings.exclude:
        first_ms, last_ms = exclusion.period_ms()
        times_ms = table.times_ms()
        named = np.array([exclusion.series in (None, name) for name in table.names])
        discarded |= ((times_ms >= first_ms) & (times_ms <= last_ms))[:, None] & named
    if discarded.any():
        values = np.where(discarded, np.nan, values)
    if extreme and len(huge := np.argwhere(np.abs(values) > MAX_MAGNITUDE)):
        row, series = huge[0]
        raise GapmendError(
            f"series {table.names[series]!r} holds {values[row, series]:g}, past the limit of "
            f"{MAX_MAGNITUDE:g}; if it means no reading, add it to `missing`"
        )
    return replace(table, values=values)
