import math

import orjson
import pytest
from confluent_kafka import Message

from gapmend.agents import decoding
from gapmend.agents.decoding import MEASUREMENTS, Decoder
from gapmend.agents.ingest import input_formats
from gapmend.agents.inputs import input_format
from gapmend.models import limits
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Input, Settings

NOON = "2025-01-01T12:00:00Z"
NOON_MS = 1_735_732_800_000


def decode(*values, key=b"KEY", form=MEASUREMENTS, decoder=None, timestamp=NOON_MS + 1):
    """The readings as (network, series, time, value, offset), and all that was decoded."""
    payloads = [v if v is None or isinstance(v, bytes) else orjson.dumps(v) for v in values]
    messages = [
        Message("in", 0, offset, key, payload, timestamp=(1, timestamp))
        for offset, payload in enumerate(payloads)
    ]
    decoded = (decoder or Decoder(bool)).decode(messages, form)
    readings = [
        (network, decoded.names[series], time_ms, None if math.isnan(value) else value, offset)
        for network, rows in decoded.rows.items()
        for offset, time_ms, value, series in rows.tolist()
    ]
    return readings, decoded


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"series": "SIO", "time": NOON, "value": 3.4, "network": "t"}, ("t", "SIO", NOON_MS, 3.4)),
        ({"value": 3}, ("default", "KEY", NOON_MS + 1, 3.0)),
        ({"value": None, "other": [{}]}, ("default", "KEY", NOON_MS + 1, None)),
        ({"value": 1, "series": None, "network": None}, ("default", "KEY", NOON_MS + 1, 1.0)),
        ({"value": 1, "series": 0, "time": NOON_MS}, ("default", "0", NOON_MS, 1.0)),
        ({"value": 1, "time": NOON_MS / 1000 + 0.5}, ("default", "KEY", NOON_MS + 500, 1.0)),
        ({"value": 1, "time": "2025-01-01T13:00+01:00"}, ("default", "KEY", NOON_MS, 1.0)),
        ({"value": 1, "time": "2025-01-01 12:00:00"}, ("default", "KEY", NOON_MS, 1.0)),
        ({"value": 1, "time": 0, "series": "Genève/2"}, ("default", "Genève/2", 0, 1.0)),
    ],
)
def test_every_documented_form(record, expected):
    assert decode(record)[0] == [(*expected, 0)]


@pytest.mark.parametrize(
    ("record", "cause", "said"),
    [
        (b"oops", "not-json", "JSON"),
        (b"", "not-json", "JSON"),
        (b'{"value": NaN}', "not-json", "JSON"),
        (b'{"value": 1, "series": "\xff"}', "not-json", "UTF-8"),
        (b'{"value": 1}{"value": 2}', "not-json", "trailing"),
        ({"series": "SIO"}, "not-a-reading", "`value`"),
        ({"value": "3.4"}, "not-a-reading", "$.value"),
        ({"value": True}, "not-a-reading", "$.value"),
        ({"value": 1e101}, "not-a-reading", "$.value"),
        (b'{"value": 1e999}', "not-a-reading", "$.value"),
        (3.4, "not-a-reading", "object"),
        ([[{"value": 1}]], "not-a-reading", "object"),
        ({"value": 1, "time": "yesterday"}, "time", "yesterday"),
        ({"value": 1, "time": "1701011200000"}, "time", "unquoted"),
        ({"value": 1, "time": NOON_MS * 10**6}, "time", "years"),
        ({"value": 1, "time": "0001-01-01T00:00+10:00"}, "time", "years"),
        ({"value": 1, "series": " "}, "series", "empty"),
        ({"value": 1, "series": "s" * 201}, "series", "200"),
        ({"value": 1, "network": "n" * 201}, "network", "200"),
        ({"value": 1, "padding": "x" * limits.MAX_RECORD_BYTES}, "too-large", "900,000"),
        ([{"value": 1}] * 20_001, "too-large", "20,000"),
        (b'{"value": 1, "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too-large", "nested"),
    ],
    ids=lambda part: repr(part)[:30],
)
def test_what_cannot_be_used_is_a_dead_letter_and_the_stream_goes_on(record, cause, said):
    readings, decoded = decode({"value": 1}, record, {"value": 2})
    (letter,) = decoded.dead_letters
    assert [reading[3:] for reading in readings] == [(1.0, 0), (2.0, 2)]
    assert (letter.cause, letter.offset, letter.key, decoded.refused) == (cause, 1, b"KEY", 1)
    assert said in letter.reason


def test_a_record_with_no_usable_key_or_timestamp():
    for fields in ({"key": None}, {"key": b"\xff"}, {"timestamp": -1}):
        readings, decoded = decode({"value": 1}, **fields)
        assert (readings, len(decoded.dead_letters)) == ([], 1)


def test_tombstones_and_empty_arrays_are_skipped_and_counted():
    readings, decoded = decode(None, [], {"value": 1})
    assert (len(readings), decoded.skipped, decoded.dead_letters) == (1, 2, [])


def test_bad_readings_in_an_array_leave_the_others():
    good = [{"value": 1, "network": "a"}, {"value": 2, "network": "b"}]
    readings, decoded = decode([good[0], {"value": "ERR"}, good[1], {}])
    (letter,) = decoded.dead_letters
    assert [(reading[0], reading[3]) for reading in readings] == [("a", 1.0), ("b", 2.0)]
    assert letter.reason.startswith("reading 2 of 4")
    assert decoded.refused == 2


def test_a_key_a_name_and_a_number_are_one_series():
    _, decoded = decode(
        {"value": 1}, {"value": 1, "series": 7}, {"value": 1, "series": "7"}, key=b"7"
    )
    assert len({*decoded.rows["default"]["series"]}) == 1


def test_endless_new_names_are_forgotten(monkeypatch):
    monkeypatch.setattr(decoding, "_MOST_REMEMBERED", 10)
    decoder = Decoder(bool)
    for n in range(50):
        readings, decoded = decode({"value": n, "series": f"s{n}", "time": n}, decoder=decoder)
        assert readings == [("default", f"s{n}", n * 1000, n, 0)]
        assert len(decoded.names) <= 10


def test_a_dead_letter_that_is_cut_says_so():
    (letter,) = decode(b"x" * 5000)[1].dead_letters
    assert "truncated" not in letter.record(6000)["headers"]
    cut = letter.record(1000)
    assert (len(cut["key"] + cut["value"]), cut["headers"]["truncated"]) == (1000, "5003")


def test_paths_reach_into_objects_and_arrays():
    values = {"data.t": "temperature", "data.pm2.5": "dust", "wind.1": "gust", "absent": "none"}
    form = input_format(Input(topic="in", series="station.id", time="at", values=values))
    entry = {"station": {"id": 7}, "at": NOON, "data": {"t": 1.5, "pm2.5": None}, "wind": [3, 9]}
    assert decode(entry, form=form)[0] == [
        ("temperature", "7", NOON_MS, 1.5, 0),
        ("dust", "7", NOON_MS, None, 0),
        ("gust", "7", NOON_MS, 9.0, 0),
    ]
    assert len(decode([entry, entry], form=form)[0]) == 6
    for wrong, said in [
        ({"station": {}}, "`station.id`"),
        ({"at": None}, "`at`"),
        ({"at": []}, "`at`"),
        ({"data": {"t": "warm"}}, "`data.t`"),
        ({"data": 1, "wind": []}, "none of these"),
    ]:
        (letter,) = decode(entry | wrong, form=form)[1].dead_letters
        assert said in letter.reason


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_telegraf(per_second):
    metric = {
        "name": "weather",
        "tags": {"host": "SIO"},
        "fields": {"temp": 1.5, "state": "ok", "heated": True},
        "timestamp": NOON_MS // 1000 * per_second,
    }
    every_number = input_format(Input(topic="in", preset="telegraf"))
    chosen = input_format(Input(topic="in", preset="telegraf", values={"temp": "air"}))
    assert decode(metric, form=every_number)[0] == [("weather_temp", "SIO", NOON_MS, 1.5, 0)]
    assert (
        decode({"metrics": [metric] * 2}, form=chosen)[0] == [("air", "SIO", NOON_MS, 1.5, 0)] * 2
    )


def test_inputs_that_cannot_work_are_refused():
    with pytest.raises(GapmendError, match="needs a `preset`, or `values`"):
        input_formats(Settings(inputs=(Input(topic="in"),)))
    with pytest.raises(GapmendError, match="twice"):
        input_formats(Settings(inputs=(Input(topic="in", preset="telegraf"),) * 2))
