"""Which columns name the station or the quantity, and which numbers are no measurements."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gapmend.engine.grid import spacing
from gapmend.files import vocabulary
from gapmend.files.options import ReadOptions
from gapmend.files.sheet import Sheet, factorize, matching, spread, tidy_name
from gapmend.models.arrays import Floats, Ints
from gapmend.models.limits import MAX_SERIES

EMPTY, TEXT, FLAG, COUNTER = "empty", "text", "flags", "counters"
IDENTIFIER, POSITION, TIME, NOT_ASKED = "station numbers", "positions", "times", "not asked for"
CONSTANT, NOT_THE_VALUE = "constant", "not the value column"
_CALENDAR = {
    "year": (1700, 2200),
    "month": (1, 12),
    "day": (1, 31),
    "hour": (0, 24),
    "doy": (1, 366),
}
# Enough rows to show how stamps repeat; more would only cost time.
_SAMPLE_ROWS = 50_000


def is_kept_verbatim(name: str, options: ReadOptions) -> bool:
    """Whether a column may be something other than a measurement, judging by its name alone."""
    named = [*options.time, *options.series, *options.ignore, options.quantity or ""]
    if matching(named, [name]):
        return True
    if options.values and matching(options.values, [name]):
        return False
    tests = (vocabulary.is_station, vocabulary.is_quantity, vocabulary.is_flag, vocabulary.is_clock)
    return any(test(name) for test in (*tests, vocabulary.mentions_time))


def group_codes(frame: pl.DataFrame, keys: Sequence[str]) -> tuple[Ints, list[tuple[str, ...]]]:
    """Each row's position among the distinct combinations of these columns' cells."""
    codes = np.zeros(len(frame), np.int64)
    groups: list[tuple[str, ...]] = [()]
    for key in keys:
        column = frame[key]
        if column.dtype.is_float():
            column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        more, words = factorize(column, tidy_name)
        if len(groups) == 1:
            codes, groups = more, [(*groups[0], word) for word in words]
        else:
            codes, pairs = factorize(pl.Series(codes * len(words) + more))
            positions = [divmod(int(pair), len(words)) for pair in pairs]
            groups = [(*groups[group], words[word]) for group, word in positions]
    return codes, groups


def find_keys(
    sheet: Sheet, names: list[str], wall_ms: Ints, options: ReadOptions
) -> tuple[list[str], str | None]:
    """The columns that name the series, and the one that names the quantity, among `names`."""
    series = [sheet.column(name, "--series") for name in options.series]
    quantity = sheet.column(options.quantity, "--quantity") if options.quantity else None
    taken = [*series, quantity, *matching([*options.values, *options.ignore], names)]
    labels = [name for name in names if name not in taken and _is_whole_or_text(sheet.frame[name])]
    if not labels:
        return series, quantity
    rows = _rows_around_some_times(wall_ms)
    frame, wall_ms = sheet.frame.select(*labels, *filter(None, [quantity]))[rows], wall_ms[rows]
    labels = [name for name in labels if _could_label(frame[name])]
    if quantity is None:
        named = [name for name in labels if vocabulary.is_quantity(name)]
        coded = any(map(vocabulary.is_value, set(names) - set(named)))
        quantity = next((name for name in named if coded or not _all_numbers(frame[name])), None)
        labels = [name for name in labels if name != quantity]
    if series:
        return series, quantity

    def repeats(*keys: str | None) -> float:
        """The share of rows whose stamp an earlier row with the same keys has."""
        codes, _ = group_codes(frame, [key for key in (*keys, quantity) if key])
        return 1 - pl.DataFrame({"key": codes, "time": wall_ms}).n_unique() / len(frame)

    stations = [name for name in labels if _names_stations(frame[name])]
    stations.sort(key=lambda name: vocabulary.plain(name) != "series")
    repeated = repeats()
    # A few readings given twice are no sign of a long table, but many are.
    if repeated <= 0.1:
        series = [name for name in stations if _could_be_station(frame[name], wall_ms)][:1]
    elif stations:
        series = [min(stations, key=lambda name: repeats(name) > repeated / 10)]
    if repeated > 0.1 and (left := repeats(*series)) > repeated / 10:
        others = [name for name in labels if name not in series and not vocabulary.is_flag(name)]
        others = [name for name in others if not _is_time_of_day(frame[name])]
        others.sort(key=lambda name: (_all_numbers(frame[name]), frame[name].n_unique()))
        for name in others:
            # A measurement tells rows apart too, but does not come back stamp after stamp.
            recurs = left > 0.4 and frame[name].n_unique() * (1 - repeated) <= 3
            if (recurs or not _all_numbers(frame[name])) and repeats(*series, name) <= left / 10:
                return [*series, name], quantity
    if not series and quantity is None:
        words = [name for name in labels if not _all_numbers(frame[name])]
        series = [name for name in words if _takes_turns(frame[name], wall_ms)][:1]
    return series, quantity


def _rows_around_some_times(wall_ms: Ints) -> Ints:
    """All rows of some stretches of time, wherever in the table they stand."""
    if len(wall_ms) <= _SAMPLE_ROWS:
        return np.arange(len(wall_ms))
    sample = np.sort(wall_ms[:: len(wall_ms) // 5000 | 1])
    width = max(len(sample) * _SAMPLE_ROWS // len(wall_ms) // 2, 1)
    middle = len(sample) // 2
    late = (wall_ms >= sample[middle]) & (wall_ms <= sample[min(middle + width, len(sample) - 1)])
    return np.flatnonzero(late | (wall_ms <= sample[width]))


def _all_numbers(column: pl.Series) -> bool:
    if column.dtype.is_numeric():
        return True
    cells = spread(column).cast(pl.String).str.strip_chars()
    return bool(2 * cells.str.contains(r"^[-+]?[\d.,]*([eE][-+]?\d+)?$").sum() > len(cells))


def _is_time_of_day(column: pl.Series) -> bool:
    return bool(spread(column).cast(pl.String).str.contains(r"^\s*\d\d?:\d\d").all())


def _is_whole_or_text(column: pl.Series) -> bool:
    if column.dtype.is_float():
        fractions = np.modf(column.head(1000).to_numpy())[0]
        return bool((fractions == 0).any() and not (np.abs(fractions) > 0).any())
    return column.dtype.is_integer() or column.dtype in (pl.String, pl.Enum)


def _could_label(column: pl.Series) -> bool:
    """It has a cell in nearly every row, and not too many different ones."""
    named = vocabulary.is_station(column.name)
    if not column.count() or (column.null_count() > len(column) / 10 and not named):
        return False
    return named or column.n_unique() <= min(MAX_SERIES, max(0.7 * len(column), 1))


def _names_stations(column: pl.Series) -> bool:
    """Named so, and neither a row counter called "id" nor a series called "sensor"."""
    if not vocabulary.is_station(column.name):
        return False
    if not _all_numbers(column):
        return column.n_unique() < len(column) or len(column) < 10
    whole = spread(column).cast(pl.String).str.contains(r"^\s*\d+(\.0)?\s*$")
    return whole.sum() > 0.9 * len(whole) and column.n_unique() <= max(len(column) / 2, 1)


def _could_be_station(column: pl.Series, wall_ms: Ints) -> bool:
    in_blocks = column.rle().len() <= 2 * column.n_unique() <= max(len(column) / 2, 2)
    return in_blocks or not _all_numbers(column) or _takes_turns(column, wall_ms)


def _takes_turns(column: pl.Series, wall_ms: Ints) -> bool:
    """Whether the cells tell apart series that each keep a rhythm, at stamps of their own."""
    if not 1 < column.n_unique() <= len(column) / 4:
        return False
    codes, words = factorize(column)
    overall = np.quantile(np.diff(np.sort(wall_ms)), 0.25)
    rhythms = [spacing(wall_ms[codes == code]) for code in range(min(len(words), 20))]
    steady = [found for found in rhythms if found and found[1] and found[0] > 1.5 * overall]
    return len(steady) > 0.8 * len(rhythms)


def why_unmeasured(name: str, values: Floats, names: list[str], before_time: bool) -> str | None:
    """Why a column of numbers is no series, or None if it is one. `names` are all columns."""
    sample = values[:: len(values) // 1000 | 1]
    sample = (
        sample[np.isfinite(sample)] if np.isfinite(sample).any() else values[np.isfinite(values)]
    )
    whole = bool((sample % 1 == 0).all())
    few = len(np.unique(sample)) <= 20
    # LAT and LON are stations, too.
    is_paired = vocabulary.is_coordinate(name) and sum(map(vocabulary.is_coordinate, names)) > 1
    if is_paired and len(sample) and np.ptp(sample) <= abs(sample[0]) / 1000:
        return POSITION
    if whole and few and (vocabulary.is_flag(name) or _marks_another(name, names)):
        return FLAG
    if not len(sample):
        return EMPTY
    if whole and (vocabulary.is_counter(name) or before_time) and _counts_rows(values, name):
        return COUNTER
    if whole and (vocabulary.is_station(name) or vocabulary.is_identifier(name)) and before_time:
        return IDENTIFIER
    if whole and any(test(name) for test in vocabulary.TIME_PARTS.values()) and before_time:
        return TIME
    lowest, highest = _CALENDAR.get(vocabulary.plain(name), (1, 0))
    if whole and lowest <= sample.min() and sample.max() <= highest:
        return TIME
    if vocabulary.mentions_time(name) and sample.min() > 1e8:
        return TIME
    return None


def _marks_another(name: str, names: list[str]) -> bool:
    """As qtemp or temp_f stands beside temp."""
    lower = name.lower()
    stems = [lower[1:].lstrip("_ ")] if lower[0] in "qm" else []
    stems += [lower[:-2]] if lower[-2:] in ("_q", "_f", "_v", " q") else []
    return any(other.lower() in stems for other in names)


def _counts_rows(values: Floats, name: str) -> bool:
    if np.isnan(values).any() or len(values) < (2 if vocabulary.is_counter(name) else 10):
        return False
    steps = np.diff(values[:_SAMPLE_ROWS])
    varied = len(np.unique(values[:_SAMPLE_ROWS])) >= min(len(values) / 2, 30)
    return varied and max((steps == 1).mean(), (steps == -1).mean()) > 0.7
