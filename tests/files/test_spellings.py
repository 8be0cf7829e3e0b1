"""However one record is saved, it reads the same."""

import gzip
import io
import json

import openpyxl
import polars as pl
import pytest

from tests.files.samples import LONG, WIDE, assert_is_the_record, ms, read, rows, spell

HEAD, BODY = WIDE.split("\n", 1)
LINES = BODY.splitlines(keepends=True)
COMMAS = spell("time;A;B", "{t};{a};{b}").replace(".", ",")


def inside(text):
    return f"{HEAD}\n{''.join(LINES[:20])}{text}\n{''.join(LINES[20:])}"


def stamped(time_format, name="time"):
    return spell(f"{name},A,B", f'"{{t:{time_format}}}",{{a}},{{b}}')


LAYOUTS = {
    "wide": WIDE,
    "long": LONG,
    "long, station after station": spell("stn;time;x", "A;{t};{a}")
    + spell("\nstn;time;x", "B;{t};{b}"),
    "long, in unknown words": spell("quando,dove,quanto", "{t},A,{a}\n{t},B,{b}"),
    "long, with facts": spell("site,lat,lon,time,x", "A,46.1,7.1,{t},{a}\nB,47.2,9.3,{t},{b}"),
    "time last": spell("A,B,time", "{a},{b},{t}"),
    "newest first": f"{HEAD}\n{''.join(LINES[::-1])}",
    "shuffled": f"{HEAD}\n{''.join(LINES[::3] + LINES[2::3] + LINES[1::3])}",
    "saved twice": WIDE + WIDE,
    "semicolons": WIDE.replace(",", ";"),
    "tabs": WIDE.replace(",", "\t"),
    "pipes": spell("| time | A | B |\n|---|---|---|", "| {t} | {a} | {b} |"),
    "spaces": spell("time A B", "{t}  {a:6} {b:8}"),
    "padding": spell("time , A , B", ' {t} , "{a}", {b} '),
    "quotes": spell('"time","A","B"', '"{t}","{a}","{b}"'),
    "trailing separator": WIDE.replace("\n", ",\n"),
    "trailing separator in data alone": f"{HEAD}\n" + BODY.replace("\n", ",\n"),
    "Windows lines": WIDE.replace("\n", "\r\n"),
    "old Mac lines": WIDE.replace("\n", "\r"),
    "byte order mark": WIDE.encode("utf-8-sig"),
    "UTF-16": WIDE.encode("utf-16"),
    "gzip": gzip.compress(WIDE.encode()),
    "titles": f"Export of 2024-04-01\nStart,2024-03-12\nHeight,412.5\n\n{WIDE}",
    "separator hint": f"sep=,\n{WIDE}",
    "a table of sites above": f"lat,lon,height,utc_offset,zone\n52.5,13.4,38,0,GMT\n\n{WIDE}",
    "a table of periods above": "from,to,height\n" + "1961-01-01,1990-01-01,7\n" * 3 + WIDE,
    "many comments": '# 5" of rain, or more, or less\n' * 500 + WIDE,
    "header in a comment": f"# Source: simulated\n# {WIDE}",
    "units": f"{HEAD}\n,°C,°C\n,Avg,Avg\n{BODY}",
    "column types": f"{HEAD}\n20d,14n,14n\n{BODY}",
    "coordinates below": f"{HEAD}\nlat,46.1,46.2\n{BODY}",
    "groups above": f",North,North\n{WIDE}",
    "empty rows": inside("\n,,\n  "),
    "comment inside": inside('# moved 2 m, "north, 3, 4, 5'),
    "header repeated": inside(HEAD),
    "totals": f"{WIDE}Total,245.1,49000\n",
    "row numbers": spell(",time,A,B", "{i},{t},{a},{b}"),
    "row names": spell('"time","A","B"', '"{i}",{t},{a},{b}'),
    "counter and flags": spell("time,RECORD,A,qA,B,B_flag", "{t},{i},{a},1,{b},0"),
    "remarks": spell("time,A,B,note", '{t},{a},{b},"dry,\nthen wet"'),
}
NUMBERS = {
    "decimal commas": COMMAS,
    "quoted decimal commas": spell("time,A,B", '{t},"{a}","{b}"').replace(".", ","),
    "thousands commas": spell("time,A,B", '{t},{a},"{b:,}"'),
    "thousands points": COMMAS.replace(";100", ";1.00"),
    "thousands spaces": COMMAS.replace(";100", ";1\u00a000"),
    "thousands apostrophes": WIDE.replace(",100", ",1'00"),
    "exponents": spell("time,A,B", "{t},{a:e},{b:E}"),
    "three decimals": spell("time;A;B", "{t};{a:.3f};{b:.3f}"),
    "units in cells": spell("time,A,B", "{t},{a} °C,{b} hPa"),
    **{
        f"missing as {word}": inside(f"2024-03-12 07:00:00,{word},{word}")
        for word in ["NA", "n/a", '"NAN"', "null", "-", "M", "#N/A", "inf", "-999", "-9999.0", " "]
    },
}
TIMES = {
    **{
        time_format: stamped(time_format)
        for time_format in [
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%dT%H:%M:%S.000+00:00",
            "%Y-%m-%d %H:%M UTC",
            "%Y/%m/%d %H:%M",
            "%d.%m.%Y %H:%M",
            "%d/%m/%y %H:%M:%S",
            "%m/%d/%Y, %I:%M %p",
            "%m.%d.%y %I:%M:%S %p",
            "%H:%M %d-%m-%Y",
            "%Y%m%d%H",
            "%Y%m%d%H%M",
            "%Y%m%dT%H%M%S",
            "%d-%b-%y %H:%M",
            "%b %d, %Y %I:%M %p",
            "%a %b %d %H:%M:%S %Y",
            "%d%b%Y:%H:%M:%S",
            "%d. März %Y %H:%M",
            "%Y年%m月%d日 %H時",
        ]
    },
    "bare dates at midnight": WIDE.replace(" 00:00:00", ""),
    "seconds": spell("ts,A,B", lambda r: f"{ms(r.t) // 1000},{r.a},{r.b}"),
    "milliseconds": spell("time,A,B", lambda r: f"{ms(r.t)},{r.a},{r.b}"),
    "spreadsheet days": spell("date,A,B", lambda r: f"{45363 + r.i / 24:.6f},{r.a},{r.b}"),
    "date and time": spell("Datum,Tijd (UTC),A,B", "{t:%Y-%m-%d,%H:%M:%S},{a},{b}"),
    "date and hour": spell("date,HH,A,B", "{t:%Y%m%d},{t.hour},{a},{b}"),
    "hours 1 to 24": spell(
        "date,hour,A,B", lambda r: f"{20240312 + (r.i - 1) // 24},{(r.i - 1) % 24 + 1},{r.a},{r.b}"
    ),
    "hundreds of hours": spell("Data,Hora UTC,A,B", "{t:%Y/%m/%d,%H%M} UTC,{a},{b}"),
    "decimal hours": spell("date,hour,A,B", "{t:%F},{t.hour}.0,{a},{b}"),
    "dotted times": spell("Date,Time,A,B", "{t:%d/%m/%Y,%H.%M.%S},{a},{b}"),
    "periods": spell("day,hour,A,B", lambda r: f"{r.t:%F,%H:%M}-{r.t.hour + 1:02}:00,{r.a},{r.b}"),
    "parts": spell("#YY MM DD hh mm A B\n#yr mo dy hr mn m m", "{t:%Y %m %d %H %M} {a} {b}"),
    "day of year": spell("YEAR,DOY,HR,A,B", "{t:%Y,%j},{t.hour},{a},{b}"),
    "start and end": spell("TIME_START,TIME_END,A,B", "{t:%Y%m%d%H%M,%Y%m%d%H}59,{a},{b}"),
}
CASES = LAYOUTS | NUMBERS | TIMES


@pytest.mark.parametrize("name", CASES)
def test_text(name):
    assert_is_the_record(read(CASES[name]))


@pytest.mark.parametrize("text", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize("writer", ["write_parquet", "write_ndjson", "write_json"])
def test_typed_formats(text, writer):
    saved = io.BytesIO()
    getattr(pl.read_csv(text.encode(), try_parse_dates=True), writer)(saved)
    assert_is_the_record(read(saved.getvalue()))


def test_nested_json():
    records = [{"time": ms(r.t), "fields": {"A": r.a, "B": r.b}} for r in rows()]
    assert_is_the_record(read("\n".join(map(json.dumps, records))), ["fields.A", "fields.B"])


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def test_workbook_with_titles_and_notes():
    data = [["Loggers"], [], ["date", "time", 1, 2]]
    data += [[r.t.date(), r.t.time(), r.a, r.b] for r in rows()]
    dataset = read(workbook(Notes=[["Read on", "Monday"]], Data=data))
    assert_is_the_record(dataset, ["1", "2"])
    assert "sheet 'Notes'" in dataset.warnings[0]


def test_workbook_with_a_sheet_per_station():
    north, south = ([["time", "level"], *([r.t, getattr(r, x)] for r in rows())] for x in "ab")
    assert_is_the_record(read(workbook(North=north, South=south)), ["North", "South"])
    assert read(workbook(North=north, South=south), sheet="South").networks["default"].names == [
        "level"
    ]


def test_workbook_with_a_sheet_per_quantity():
    warm, damp = ([["time", "X", "Y"], *([r.t, r.a + k, r.b + k] for r in rows())] for k in (0, 9))
    networks = read(workbook(Temperature=warm, Humidity=damp)).networks
    assert {name: table.names for name, table in networks.items()} == {
        "Temperature": ["X", "Y"],
        "Humidity": ["X", "Y"],
    }


@pytest.mark.parametrize(
    ("name", "encoding", "option"),
    [
        ("Zürich", "cp1252", None),
        ("°C", "cp1252", None),
        ("ÄÖÜÉÈ", "utf-8", None),
        ("東京", "utf-8", None),
        ("Plzeň", "cp1250", "cp1250"),
    ],
)
def test_encodings(name, encoding, option):
    assert_is_the_record(
        read(LONG.replace("A", name).encode(encoding), encoding=option), [name, "B"]
    )


@pytest.mark.parametrize("names", [("007", "010"), ("NA", "M"), ("1.10", "1.1"), ("a,b", "c")])
def test_station_names_stay_as_written(names):
    text = spell("time,series,value", f'{{t}},"{names[0]}",{{a}}\n{{t}},{names[1]},{{b}}')
    assert_is_the_record(read(text), names)


@pytest.mark.parametrize("names", [("LAT", "LON"), ("NO", "Q"), ("DAY", "HR"), ("20001", "20002")])
def test_series_that_are_named_like_something_else(names):
    assert_is_the_record(read(WIDE.replace("A,B", ",".join(names))), names)


def test_no_header():
    dataset = read(BODY)
    assert_is_the_record(dataset, ["column 2", "column 3"])
    assert "no header" in dataset.warnings[0]


@pytest.mark.parametrize("time_format", ["%y%m%d%H%M", "%Y|%j|%H", "%Hh of %d~%m~%Y"])
def test_any_time_format_can_be_named(time_format):
    assert_is_the_record(read(stamped(time_format), time_format=time_format))


def test_options_name_everything():
    text = spell(
        "who!what!clock!day!x!y", "A!7!{t:%H|%M}!{t:%y%j}!{a}!1\nB!7!{t:%H|%M}!{t:%y%j}!{b}!1"
    )
    options = {"time": ("day", "clock"), "series": ("who",), "values": ("x",), "separator": "!"}
    assert_is_the_record(read(text, time_format="%y%j %H|%M", header_line=1, **options))
