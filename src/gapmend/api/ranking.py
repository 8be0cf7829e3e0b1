"""`gapmend.rank`, `gapmend.pcc`, `gapmend.cms` and `gapmend.rolling_pcc`."""

import sys
import warnings
from typing import Any, get_args

import numpy as np

from gapmend.api.frames import READ_KEYS, Given, read_frame
from gapmend.api.periods import Moment, Period, networks_with
from gapmend.engine.cleaning import clean_table
from gapmend.engine.similarity.one_base import measure_pair
from gapmend.engine.similarity.ranking import Measure, ranked_pairs
from gapmend.engine.similarity.result import Similarities, default_overlap
from gapmend.engine.similarity.rolling import rolling_correlations
from gapmend.models.arrays import Arrays, Floats
from gapmend.models.errors import GapmendError
from gapmend.models.limits import MAX_MAGNITUDE, MAX_ROLLING_VALUES
from gapmend.models.network_settings import Kind, NetworkSettings
from gapmend.models.settings import Settings, network_settings


def rank(
    table: Any,
    *,
    base: str | int | None = None,
    start: Moment = None,
    end: Moment = None,
    **settings: Any,
) -> Any:
    """Rank each series' references by PCC and by CMS, and return the same kind of table.

    There is one row for each place in a ranking, with `network`, `series`, `measure` ("pcc" or
    "cms"), `rank` (from 1), `reference`, `value`, `overlap` and, for CMS, `bucket_width`. A NumPy
    array gives a structured array, in which series are column numbers.

    base: rank for this series alone.
    start, end: use only the rows between these times, both included.
    settings: `window` (default: all rows), `top`, `bucket_width`, `min_overlap`, `kind` and a
        network's other settings, and the names of columns, such as `time` and `series`.

    >>> table = np.array([[1, 2, 9], [2, 4, 1], [3, 6, 7], [4, 8, 3]])
    >>> rank(table, base=0, top=1)[["measure", "reference", "value"]][0].item()
    ('pcc', 1, 1.0)
    """
    given, chosen = _read(table, settings)
    dataset, name = getattr(given, "dataset", None), None if base is None else str(base)
    if (start, end) != (None, None) and not getattr(given, "is_timed", False):
        raise GapmendError("`start` and `end` need a table with times; slice its rows instead")
    parts = []
    for network, values in networks_with(given.networks, name).items():
        period = Period.of(network, values, chosen, dataset, start, end)
        parts.append(ranking_columns(period, period.measure(name)))
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if given.kind != "numpy":
        return given.like(as_frame(columns))
    del columns["network"]
    columns |= {key: columns[key].astype(np.int64) for key in ("series", "reference")}
    rows = np.empty(len(columns["rank"]), [(key, cells.dtype) for key, cells in columns.items()])
    for key, cells in columns.items():
        rows[key] = cells
    return rows


def pcc(base: Any, reference: Any, *, kind: Kind = "continuous") -> float:
    """The Pearson correlation over the positions at which both have a finite value.

    NaN if either is constant there. With `kind="direction"` it runs from 0 to 1.

    >>> pcc([0, 1, 2, 3], [1, 3, 2, 4])
    0.8
    """
    return float(_measure_two(base, reference, None, kind).pcc[0, 1])


def cms(
    base: Any, reference: Any, width: float | None = None, *, kind: Kind = "continuous"
) -> float:
    """The Case Matching Similarity: how much the base varies within the reference's buckets.

    Lower is more similar. NaN if either is constant. Without a `width`, the default is used.

    >>> cms([1, 3, 5, 5], [0.1, 0.2, 0.6, 0.7], 0.5)
    0.25
    """
    found = _measure_two(base, reference, width, kind)
    if 1 in found.crowded:
        raise GapmendError(found.complaint(["the base", "the reference"]))
    return float(found.cms[0, 1])


def rolling_pcc(table: Any, window: int | str, **settings: Any) -> Floats:
    """The PCC of all pairs at every tick, as an array that is [tick, series, series].

    Each matrix covers the `window` that ends at its tick: a number of ticks or a duration. It has
    NaN where a series is constant or a pair shares fewer than `min_overlap` ticks.

    >>> rolling_pcc(np.array([[1, 1], [2, 3], [3, 2], [4, 1]]), 3)[:, 0, 1]
    array([ nan,  nan,  0.5, -1. ])
    """
    given, chosen = _read(table, settings | {"window": window})
    if len(given.networks) > 1 or chosen.kind == "direction":
        raise GapmendError("rolling_pcc takes one quantity, which is not a direction")
    [network] = given.networks.values()
    values = clean_table(network, chosen).values
    if values.size * values.shape[1] > MAX_ROLLING_VALUES:
        raise GapmendError(
            f"{len(values):,} ticks of {values.shape[1]:,} series give more than the limit of "
            f"{MAX_ROLLING_VALUES:,} correlations; pass fewer rows or columns at a time"
        )
    ticks = chosen.window_ticks(network.grid.step_ms)
    return rolling_correlations(values, ticks, chosen.min_overlap or default_overlap(ticks))


def ranking_columns(period: Period, found: Similarities) -> Arrays:
    """One row for each place, ordered by series, measure and rank."""
    names, parts = period.table.names, []
    for measure in get_args(Measure):
        top = min(period.settings.top, len(names))
        base, reference, _ = ranked_pairs(found, measure, top, names)
        width = found.bucket_width[reference] if measure == "cms" else np.full(len(base), np.nan)
        parts.append(
            {
                "network": np.full(len(base), period.network, object),
                "series": base,
                "measure": np.full(len(base), measure),
                "rank": np.arange(len(base)) - np.searchsorted(base, base) + 1,
                "reference": np.array(names, object)[reference],
                "value": getattr(found, measure)[base, reference],
                "overlap": found.overlap[base, reference],
                "bucket_width": width,
            }
        )
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    order = np.argsort(columns["series"], kind="stable")
    columns["series"] = np.array(names, object)[columns["series"]]
    return {key: cells[order] for key, cells in columns.items()}


def as_frame(columns: Arrays) -> Any:
    import polars as pl

    return pl.DataFrame(
        pl.Series(key, cells.tolist(), pl.String)
        if cells.dtype.kind in "OU"
        else pl.Series(key, cells, nan_to_null=True)
        for key, cells in columns.items()
    )


def _read(table: Any, settings: dict[str, Any]) -> tuple[Given, NetworkSettings]:
    columns = {key: settings.pop(key) for key in READ_KEYS if key in settings}
    chosen = network_settings({key: _plain(v) for key, v in settings.items() if v is not None})
    given = read_frame(table, Settings(defaults=chosen), **columns)
    for message in given.warnings:
        warnings.warn(message, stacklevel=3)
    return given, chosen


def _plain(setting: Any) -> Any:
    return setting.item() if isinstance(setting, np.number) else setting


def _measure_two(base: Any, reference: Any, width: float | None, kind: Kind) -> Similarities:
    chosen = network_settings({"bucket_width": _plain(width), "kind": kind})
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(base, pandas.Series) and isinstance(reference, pandas.Series):
        base, reference = base.align(reference)
    s, r = _numbers(base), _numbers(reference)
    if len(s) != len(r):
        raise GapmendError(f"the base has {len(s):,} values and the reference {len(r):,}")
    return measure_pair(s, r, chosen.bucket_width, kind == "direction")


def _numbers(series: Any) -> Floats:
    try:
        values = np.ma.filled(np.ma.asarray(series).astype(np.float64), np.nan)
    except (TypeError, ValueError):
        values = None
    if values is None or values.ndim != 1:
        raise GapmendError("expected one series: a list, array or column of numbers")
    finite: Floats = np.where(np.isfinite(values), values, np.nan)
    if (np.abs(finite) > MAX_MAGNITUDE).any():
        raise GapmendError(f"a value is past the limit of {MAX_MAGNITUDE:g}")
    return finite
