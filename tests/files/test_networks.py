"""Which series and networks come of one file or several."""

import numpy as np
import pytest

from gapmend.models.settings import Settings, network_settings
from tests.files.samples import EXPECTED, WIDE, assert_is_the_record, only, read, spell

TWO_QUANTITIES = spell("station,time,t,p,unused", "A,{t},{a},{b},\nB,{t},{b},-999,")
FIRST, SECOND = (spell("time,level", f"{{t}},{{{x}}}") for x in "ab")


def names(dataset):
    return {network: table.names for network, table in dataset.networks.items()}


def test_one_network_per_column_of_a_long_table():
    dataset = read(TWO_QUANTITIES)
    assert names(dataset) == {"t": ["A", "B"], "p": ["A"]}
    np.testing.assert_array_equal(dataset.networks["t"].values, EXPECTED)
    assert dataset.left_out == {"unused": "empty"}


def test_value_picks_one_quantity():
    assert_is_the_record(read(TWO_QUANTITIES, values=("t",)))


def test_each_network_has_its_own_settings():
    dataset = read(
        TWO_QUANTITIES,
        settings=Settings(networks={"t": network_settings({"step": "30min", "missing": [5]})}),
    )
    assert [table.grid.step_ms for table in dataset.networks.values()] == [1_800_000, 3_600_000]
    assert np.isnan(dataset.networks["t"].values[0, 0])


def test_a_column_of_quantities():
    text = spell("time,id,site,parameter,value", "{t},1,A,o3,{a}\n{t},2,B,o3,{b}\n{t},1,A,no2,{i}")
    assert names(read(text, series=("site",))) == {"o3": ["A", "B"], "no2": ["A"]}
    assert_is_the_record(read(text, values=("o3",)), ["1", "2"])


def test_one_station_with_several_quantities():
    text = spell("time,Air (°C),Soil (°C),Pressure,x", "{t},{a},{a},{b},{b}")
    assert names(read(text)) == {
        "temperature": ["Air (°C)", "Soil (°C)"],
        "Pressure": ["Pressure"],
        "x": ["x"],
    }


def test_a_section_in_the_settings_takes_a_column_out_of_a_wide_table():
    settings = Settings(networks={"B": network_settings({"kind": "direction"})})
    assert names(read(WIDE, settings=settings)) == {"default": ["A"], "B": ["B"]}


def test_two_columns_name_a_series_together():
    text = spell("time,site,depth,value", "{t},A,5,{a}\n{t},A,10,{b}")
    assert_is_the_record(read(text), ["A/5", "A/10"])


def test_whole_readings_in_a_column_named_like_a_station():
    text = spell("time,gauge,rain", lambda r: f"{r.t},{round(r.a)},0.5")
    assert names(read(text)) == {"default": ["gauge", "rain"]}


def test_a_humidity_is_not_the_hour():
    days = np.datetime64("2024-01-01") + np.arange(20)
    text = "fecha,HR\n" + "".join(f"{day},{i}\n" for i, day in enumerate(days))
    assert only(read(text)).values[:, 0].tolist() == list(range(20))


@pytest.mark.parametrize(
    "files",
    [
        (FIRST, SECOND),
        (spell("stn,time,x", "A,{t},{a}"), spell("station;Datum;x", "B;{t:%d.%m.%Y %H:%M};{b}")),
        (spell("time,A", "{t},{a}"), spell("date,B", "{t},{b}")),
        (WIDE[: WIDE.index("2024-03-13 05")], "time,A,B\n" + WIDE[WIDE.index("2024-03-13 05") :]),
        (WIDE[: WIDE.index("2024-03-13 15")], "time,A,B\n" + WIDE[WIDE.index("2024-03-13 05") :]),
    ],
    ids=["named by file", "named inside", "more columns", "later period", "overlapping periods"],
)
def test_several_files_make_one_network(files):
    assert_is_the_record(read(*files))


def test_files_can_be_declared_stations():
    assert names(read(FIRST, FIRST)) == {"default": ["level"]}
    assert names(read(FIRST, FIRST, file_per_station=True)) == {"default": ["A", "B"]}


def test_readings_are_in_time_order_without_missing_cells():
    readings = read(spell("stn,time,x", "A,{t},{a}") + spell("", "B,{t},-999")).readings["default"]
    assert readings.names == ["A", "B"]
    assert readings.value.tolist() == EXPECTED[~np.isnan(EXPECTED[:, 0]), 0].tolist()
    assert (np.diff(read(FIRST, SECOND).readings["default"].time_ms) >= 0).all()


def test_the_summary():
    text = spell("No,time,A,B,QN,note", "{i},{t:%d.%m.%Y %H:%M},{a},{b},3,ok")
    assert read(text).summary == (
        "Read 2 series ('A', 'B'), 2024-03-12 00:00 to 2024-03-14 01:00, step 1h, 2.0% missing, "
        "dates day first; left out: 'No' (counters), 'QN' (flags), 'note' (text)."
    )
