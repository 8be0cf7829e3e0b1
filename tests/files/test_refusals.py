"""A file that cannot be read with certainty is refused, with the place and the way out."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapmend.models.errors import GapmendError
from tests.files.samples import EXPECTED, LONG, WIDE, assert_is_the_record, ms, only, read, spell

ROW_3 = "2024-03-12 01:00:00,6.3,1003.9"
DAYS = "time,A\n01/02/2024,1\n02/02/2024,2\n03/02/2024,4\n"
THOUSANDS = "time;A\n2024-01-01;998\n2024-01-02;1.003\n2024-01-03;1.011\n"


def with_row_3(row):
    assert ROW_3 in WIDE
    return WIDE.replace(ROW_3, row)


REFUSED = {
    "word": (with_row_3("2024-03-12 01:00:00,6.3x,1"), "line 3: '6.3x' in column 'A'.*--missing"),
    "word after blank lines": (with_row_3("\n\n2024-03-12 01:00:00,?!,1"), "line 5: '\\?!'"),
    "detection limits": (spell("time,A,B", "{t},<{a},{b}"), "line 2: '<5.0'"),
    "other mark": (with_row_3('2024-03-12 01:00:00,"6,3",1'), "line 3: '6,3'"),
    "extra cell": (with_row_3("2024-03-12 01:00:00,6,3,1"), "line 3 has 4 cells"),
    "bare decimal commas": (WIDE.replace(".", ","), "line 2 has 5 cells"),
    "open quote": (with_row_3('2024-03-12 01:00:00,"6.3,1'), "line 3: a quote"),
    "blank between spaces": (
        with_row_3("2024-03-12 01:00:00,,1").replace(",", " "),
        "line 3 has 3",
    ),
    "no such day": (with_row_3("2024-02-30 01:00:00,6.3,1"), "line 3: '2024-02-30 01:00:00'"),
    "no such hour": (with_row_3("2024-03-12 25:00:00,6.3,1"), "line 3: .* is not a time"),
    "no stamp": (with_row_3(",6.3,1"), "line 3: '' is not a time"),
    "spoilt first stamp": (WIDE.replace("2024-03-12 00", "2024-O3-12 00"), "line 2: '2024-O3"),
    "reset clock": (with_row_3("1970-01-01 00:00:00,6.3,1"), "line 3: '1970.* far from all"),
    "far future": (with_row_3("9999-03-12 01:00:00,6.3,1"), "line 3: '9999.* far from all"),
    "wrong year": (with_row_3("2023-03-12 01:00:00,6.3,1"), "line 3: '2023.* far from all"),
    "day or month": (DAYS, "line 2: in '01/02/2024'.*--day-first or --month-first"),
    "thousands": (THOUSANDS, "line 3: '1.003' .* 1.003 or 1003.*--decimal"),
    "some offsets": (with_row_3("2024-03-12 01:00:00+02:00,6.3,1"), "line 2: .*--timezone"),
    "swapped header": (WIDE + WIDE.replace("A,B", "B,A"), "line 51: a second header"),
    "no series column": (spell("time,x", "{t},{a}\n{t},{b}"), "lines 2 and 3.*--series"),
    "nameless row": (LONG.replace(",B,", ",,", 1), "line 3: column 'series' is empty"),
    "small numbers beside thousands": (THOUSANDS.replace("998", "7"), "line 3: '1.003'"),
    "cut off": (WIDE + "2024-03-14 02:00:00,1", "line 51 seems cut off"),
    "two-digit compact year": (spell("time,A", "{t:%y%m%d%H%M},{a}"), "line 2: .*%y%m%d%H%M"),
    "side by side": (
        spell("time,A,time,B", "{t},{a},{t:%F} 00:05,{b}"),
        "line 2: .*different times",
    ),
    "transposed": ("site,2024-01-01,2024-01-02,2024-01-03\nA,1,2,3\n", "transpose"),
    "UTF-16 without a mark": (WIDE.encode("utf-16-le"), "--encoding utf-16-le"),
    "a name like a pattern": (spell("time,^A$", "{t},1"), "rename the column"),
    "a star for a name": (spell("time,*,B", "{t},1,2"), "rename the column"),
    "no time": ("a,b\n1.5,2\n2.5,3\n", "--time"),
    "one row": ("time,A\n2024-01-01,1\n", "`step`"),
    "only text": (spell("time,A", "{t},wet"), "no column of measurements"),
    "only a header": ("time,A,B\n", "no rows"),
    "empty": ("", "is empty"),
    "cut gzip": (gzip.compress(WIDE.encode())[:-20], "damaged gzip"),
    "cut Parquet": (b"PAR1....", "damaged Parquet"),
    "cut workbook": (b"PK\x03\x04....", "not a workbook"),
    "cut JSON": ('{"time": 1, "A": 2}\n{"time": 2, "A\n', "line 2 is not a JSON record"),
    "not text": (b"\x89PNG\x81\x8d\x00\x90", "--encoding"),
    "vast grid": (
        "time,A\n" + "".join(f"2024-{m}-01 00:00:0{s},1\n" for m in ("01", "03") for s in range(6)),
        "rows of 1 series at a step of 1s",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    content, message = REFUSED[name]
    with pytest.raises(GapmendError, match=message) as refusal:
        read(content)
    assert "A.csv" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": ("tiem",)}, "nothing named 'tiem' for --time; try 'time'"),
        ({"values": ("C",)}, "nothing named 'C' for --value"),
        ({"timezone": "Mars/Olympus"}, "--timezone Mars/Olympus is not known"),
        ({"encoding": "klingon"}, "--encoding klingon is not known"),
        ({"separator": "::"}, "--separator takes one character"),
        ({"time_format": "%Q"}, "--time-format"),
        ({"time_format": "%d.%m.%Y"}, "line 2: .* is not a time like"),
        ({"header_line": 900}, "line 900 holds no names"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(GapmendError, match=message):
        read(WIDE, **options)


def test_the_named_options_settle_it():
    assert only(read(DAYS, day_first=True)).times_ms()[1] == ms("2024-02-02")
    assert read(DAYS, day_first=False).readings["default"].time_ms[2] == ms("2024-03-02")
    assert only(read(THOUSANDS, decimal=",")).values[:, 0].tolist() == [998, 1003, 1011]
    assert only(read(THOUSANDS, decimal=".")).values[:, 0].tolist() == [998, 1.003, 1.011]
    assert_is_the_record(read(WIDE + "2024-03-12 07:00:00,off,77.7\n", missing=("off", "77.7")))


@pytest.mark.parametrize("name", ["word", "no such day", "reset clock", "far future"])
def test_invalid_input_can_be_dropped_and_is_still_reported(name):
    dataset = read(REFUSED[name][0], drop_invalid=True)
    expected = EXPECTED[:, 0].copy()
    expected[1] = np.nan
    np.testing.assert_array_equal(only(dataset).values[:, 0], expected)
    assert "line 3" in dataset.warnings[0]


def test_a_bad_cell_far_down_has_its_line():
    stamps = np.datetime64("2024-01-01T00:00") + np.arange(3000)
    cells = ["1.5"] * 2999 + ["1.5.1"]
    text = "time,A\n" + "".join(f"{t},{cell}\n" for t, cell in zip(stamps, cells, strict=True))
    with pytest.raises(GapmendError, match=r"line 3001: '1\.5\.1'"):
        read(text)


def test_another_file_settles_the_order_of_day_and_month():
    dataset = read(DAYS, "time,A\n13/02/2024,1\n14/02/2024,2\n")
    assert only(dataset).times_ms()[[0, -1]].tolist() == [ms("2024-02-01"), ms("2024-02-14")]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (WIDE.replace("2024-03-12 00:00:00", "n/a"), "line 2 has no time"),
        (WIDE + "Mean,5,1000\n", "line 51: no time"),
        (spell("time;A", "{t};{a:.3f}"), "5.000 was read as a number with three decimals"),
        (WIDE.replace("2024-03-12", "2024-01-02"), "over 95% of the table is missing"),
    ],
)
def test_a_doubt_is_reported(text, warning):
    assert warning in read(text).warnings[0]


def test_a_likely_code_is_kept_and_pointed_out():
    dataset = read(with_row_3("2024-03-12 01:00:00,9999,1003.9"))
    assert only(dataset).values[1, 0] == 9999
    assert "--missing 9999" in dataset.warnings[0]


@given(st.sampled_from([WIDE, LONG]), st.data())
def test_damage_never_crashes(text, data):
    for _ in range(3):
        start = data.draw(st.integers(0, 120))
        patch = data.draw(st.text('\n",;:-. 09T#x\0', max_size=4))
        text = text[:start] + patch + text[start + data.draw(st.integers(0, 30)) :]
    try:
        outcome = read(text).summary
    except GapmendError as error:
        outcome = str(error)
    assert "\n" not in outcome
