"""One small simulated record, and ways to spell and read it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from gapmend.files.reader import ReadOptions, read_files
from gapmend.models.settings import Settings, network_settings

START = datetime(2024, 3, 12)
HOURS, ABSENT = 50, 7
VALUES = np.round([5, 1000] + 4 * np.sin(np.arange(HOURS)[:, None] / 3 + [0, 1]), 1)
EXPECTED = np.where((np.arange(HOURS) == ABSENT)[:, None], np.nan, VALUES)


def rows():
    """Hourly rows with a time `t`, values `a` and `b`, and a number `i`. One hour is absent."""
    return [
        SimpleNamespace(i=i, t=START + timedelta(hours=i), a=a, b=b)
        for i, (a, b) in enumerate(VALUES.tolist())
        if i != ABSENT
    ]


def spell(header, row, footer=""):
    line = row if callable(row) else lambda cells: row.format(**vars(cells))
    return "\n".join([*filter(None, [header]), *map(line, rows()), footer])


WIDE = spell("time,A,B", "{t},{a},{b}")
LONG = spell("time,series,value", "{t},A,{a}\n{t},B,{b}")


def save(*contents):
    paths = [Path(f"{name}.csv") for name in "ABCD"[: len(contents)]]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def read(*contents, settings=None, **options):
    if not isinstance(settings, Settings):
        settings = Settings(defaults=network_settings(settings or {}))
    return read_files(save(*contents), ReadOptions(**options), settings, readings=True)


def only(dataset):
    (table,) = dataset.networks.values()
    return table


def ms(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def assert_is_the_record(dataset, names=("A", "B")):
    table = only(dataset)
    assert table.names == list(names)
    np.testing.assert_array_equal(table.times_ms(), ms(START) + np.arange(HOURS) * 3_600_000)
    np.testing.assert_array_equal(table.values, EXPECTED)
