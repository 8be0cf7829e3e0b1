from itertools import pairwise

import numpy as np
import pytest

from gapmend.agents import log_format
from gapmend.agents.decoding import ROW
from gapmend.agents.log_format import RECORD_BYTES, Beat, Configure, Reset
from gapmend.models.errors import GapmendError
from gapmend.models.readings import Clock
from gapmend.models.settings import Settings, network_settings


def through_the_log(entries):
    records = list(log_format.encode(entries))
    return records, [entry for record in records for entry in log_format.decode(record)]


def test_control_entries_come_back_equal():
    rain = network_settings({"kind": "precipitation", "window": 90, "bounds": [0, 1]})
    entries = [
        Beat(Clock(5, ["a/0/id", "a/1/id"], {"a/0/id": 9}, ["a/1/id"])),
        Configure.of(Settings(networks={"rain": rain})),
        Reset("rain"),
    ]
    _, (beat, configure, reset) = through_the_log(entries)
    assert (beat, reset) == (entries[0], entries[2])
    assert (configure.network("rain"), configure.network("other")) == (rain, network_settings({}))


@pytest.mark.parametrize(("count", "per_record", "name_length"), [(90_000, 7, 3), (9000, 1, 200)])
def test_large_batches_are_cut_between_input_records(count, per_record, name_length):
    rng = np.random.default_rng(0)
    names = [f"{n}".rjust(name_length, "é") for n in range(5000)]
    rows = np.zeros(count, ROW)
    rows["offset"], rows["time_ms"] = (
        np.arange(count) // per_record,
        rng.integers(2**40, size=count),
    )
    rows["series"], rows["value"] = rng.integers(5000, size=count), rng.normal(size=count)
    rows["value"][::9] = np.nan

    records, batches = through_the_log(log_format.batches("n", "source", 1, names, rows))

    readings, origins = zip(*(batch.unpack() for batch in batches), strict=True)
    assert len(records) > 1
    assert max(map(len, records)) < RECORD_BYTES + 1000
    assert all(one.offset[-1] < other.offset[0] for one, other in pairwise(origins))
    assert [each.names[s] for each in readings for s in each.series] == [
        names[s] for s in rows["series"]
    ]
    for field, holders in (("time_ms", readings), ("value", readings), ("offset", origins)):
        np.testing.assert_array_equal(np.hstack([getattr(h, field) for h in holders]), rows[field])


@pytest.mark.parametrize("record", [None, b"", b"\x02\x90", b"\x01oops", b'{"value": 1}'])
def test_a_foreign_or_newer_record_is_never_misread(record):
    with pytest.raises(GapmendError, match="not in format 1"):
        log_format.decode(record)
