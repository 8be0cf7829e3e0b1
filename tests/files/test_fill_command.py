"""`gapmend fill`, from the command line to the files that it leaves."""

import gzip
import io
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numba
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from gapmend.cli import main
from gapmend.cli.progress import compilation_notice
from gapmend.files import restoring, writer
from tests.files.samples import ABSENT, HOURS, LONG, START, VALUES, WIDE, save, spell


def run(*words, **more):
    return CliRunner().invoke(main, ["fill", *map(str, words)], catch_exceptions=False, **more)


def fill(*contents, options=""):
    result = run(*save(*contents), "-o", "-", "--method", "cd", *options.split())
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(result.stdout.encode(), infer_schema=False)


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_wide_table_with_flags_and_report():
    result = run(*save(WIDE), "-o", "out.csv", "--report", "report.csv", "--flags")
    assert result.stderr.splitlines()[-1] == "Filled 2 of 2 missing values."
    out, report = pl.read_csv("out.csv"), pl.read_csv("report.csv")
    assert out.columns == ["time", "A", "A_flag", "B", "B_flag"]
    assert out["time"].to_list() == [str(START + timedelta(hours=i)) for i in range(HOURS)]
    values = out.select("A", "B").to_numpy()
    assert np.array_equal(np.delete(values, ABSENT, 0), np.delete(VALUES, ABSENT, 0))
    np.testing.assert_allclose(values[ABSENT], VALUES[ABSENT], atol=1)
    assert out["A_flag"].to_list() == ["observed"] * 7 + ["estimated"] + ["observed"] * 42
    assert report.drop("lower", "upper", "references").rows() == [
        ("default", name, "2024-03-12 07:00:00", value, "final", "auto", None)
        for name, value in zip("AB", values[ABSENT], strict=True)
    ]
    assert (report["lower"] < report["value"]).all()
    assert (report["value"] < report["upper"]).all()


def test_long_and_wide_give_the_same_values():
    long = fill(LONG)
    assert long.columns == ["time", "series", "value"]
    assert long.pivot("series", index="time").equals(fill(WIDE))


def test_other_columns_are_kept_and_a_stations_facts_carry_over():
    rows = [f"{name},00{k},{{t}},{{{x}}},1,n{{i}}" for k, (name, x) in enumerate(["Aa", "Bb"])]
    out = fill(
        spell("site,plot_id,time,x,x_flag,note", rows[0]) + spell("", rows[1]), options="--flags"
    )
    assert out.columns == ["site", "plot_id", "time", "x", "x_flag_flag", "x_flag", "note"]
    assert out.row(HOURS + 1) == (
        "B",
        "001",
        "2024-03-12 01:00:00",
        "1003.9",
        "observed",
        "1",
        "n1",
    )
    assert out.drop("x").row(HOURS + ABSENT) == (
        "B",
        "001",
        "2024-03-12 07:00:00",
        "estimated",
        None,
        None,
    )


def test_a_file_per_station_comes_back_long():
    out = fill(*(spell("time,level", f"{{t}},{{{x}}}") for x in "ab"))
    assert out.columns == ["series", "time", "level"]
    assert out["series"].to_list() == ["A"] * HOURS + ["B"] * HOURS


def test_quantities_with_their_own_settings():
    Path("gapmend.toml").write_text("[networks.p]\nmax_gap = 0\n")
    out = fill(spell("stn,time,t,p", "A,{t},{a},{b}\nB,{t},{b},{a}"), options="--flags")
    assert out.row(2 * ABSENT)[3:] == ("estimated", None, "withheld")


def test_a_withheld_gap_has_its_reason():
    text = "time,A\n" + "".join(f"2024-01-0{d},{v}\n" for d, v in enumerate([1, "", "", "", 5], 1))
    out = fill(text, options="--max-gap 2d --report report.csv")
    assert out["A"].to_list() == ["1.0", None, None, None, "5.0"]
    assert set(pl.read_csv("report.csv").select("status", "reason").rows()) == {
        ("withheld", "the gap is longer than max_gap")
    }


def test_a_missing_code_is_a_gap_and_an_empty_column_stays_empty():
    out = fill("time,A,B\n2024-01-01,0,\n2024-01-02,-99999,\n2024-01-03,0,\n")
    assert out.rows()[1] == ("2024-01-02", "0.0", None)


def test_a_slower_series_has_no_gaps():
    start = np.datetime64("2024-01-01T00:00")
    lines = [
        f"{start + m},{s},{m % 7}\n" for m in range(0, 1440, 15) for s in "BA"[: 1 + (m % 60 == 0)]
    ]
    assert len(fill("time,series,value\n" + "".join(lines), options="--report r.csv")) == len(lines)
    assert pl.read_csv("r.csv").is_empty()


@pytest.mark.parametrize(
    ("stamps", "options"),
    [
        (["2024-01-01T00:00Z", "2024-01-01T00:10Z", "2024-01-01T00:20Z", "2024-01-01T00:30Z"], ""),
        ([f"2025-10-26T0{h}:30:00+0{o}:00" for h, o in ("02", "12", "22", "21")], ""),
        ([f"2025-10-26 0{h}:30" for h in "122345"], "--timezone Europe/Zurich"),
        ([f"2025-03-{d}" for d in range(28, 32)], "--timezone Europe/Zurich"),
        (["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30"], ""),
        ([str(1_700_000_400 + 600 * i) for i in range(4)], ""),
    ],
)
def test_an_absent_row_is_stamped_like_the_others(stamps, options):
    absent = len(stamps) - 2
    lines = [f"{stamp},{i}.5\n" for i, stamp in enumerate(stamps) if i != absent]
    assert fill("time,A\n" + "".join(lines), options=options)["time"].to_list() == stamps


def test_time_in_several_columns_stays_so():
    parts = fill(spell("year,month,day,hour,A", "{t.year},{t.month},{t.day},{t.hour},{a}"))
    assert parts.row(ABSENT)[:4] == ("2024", "3", "12", "7")
    pair = fill(spell("Datum;Zeit;A", "{t:%d.%m.%Y;%H:%M};{a}"))
    assert pair.row(ABSENT)[:2] == ("2024-03-12", "07:00:00")


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([START + timedelta(hours=i) for i in range(9)], dtype=pl.Datetime("ns")),
        pl.Series([datetime(2024, 1, 1, i, tzinfo=ZoneInfo("Asia/Kolkata")) for i in range(9)]),
        pl.Series([date(2024, 1, 1 + i) for i in range(9)]),
        pl.Series([f"2024-01-01T0{i}:00" for i in range(9)]),
    ],
    ids=["naive", "zoned", "date", "text"],
)
def test_parquet_keeps_types_and_zone(times, monkeypatch):
    monkeypatch.setattr(restoring, "_REPORT_ROWS_AT_ONCE", 1)
    frame = pl.DataFrame(
        {"time": times, "A": np.linspace(0, 1, 9, dtype=np.float32), "tags": [[1]] * 9}
    )
    frame[[0, 1, 2, 3, 6, 7, 8]].write_parquet("in.parquet")
    run("in.parquet", "-o", "out.parquet", "--report", "report.parquet", "--method", "cd")
    out = pl.read_parquet("out.parquet")
    assert out.schema == frame.schema
    assert out["time"].equals(frame["time"])
    assert out["A"][:4].equals(frame["A"][:4])
    assert pl.read_parquet("report.parquet")["time"].equals(frame["time"][4:6], check_dtypes=True)


def test_standard_input_to_compressed_tabs():
    assert run("-", "-o", "out.tsv.gz", "--method", "cd", input=WIDE).exit_code == 0
    text = gzip.decompress(Path("out.tsv.gz").read_bytes())
    assert pl.read_csv(io.BytesIO(text), separator="\t", infer_schema=False).equals(fill(WIDE))


def test_live_estimates_are_provisional():
    fill(WIDE, options="--live --report report.csv")
    assert pl.read_csv("report.csv")["status"].to_list() == ["provisional"] * 2


def test_plot():
    fill(WIDE, options="--plot gaps.png")
    assert Path("gaps.png").read_bytes().startswith(b"\x89PNG")


def test_names_like_formulas_stay_text_and_read_back():
    out = fill(spell("time,=A1,@B,note", "{t},{a},{b},-1+cmd"), options="--report report.csv")
    assert out.columns == ["time", "'=A1", "'@B", "note"]
    assert set(out["note"]) == {"'-1+cmd"}
    assert pl.read_csv("report.csv")["series"].to_list() == ["'=A1", "'@B"]
    assert fill(out.write_csv()).equals(out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o A.csv", "also an input"),
        ("-o link.csv", "also an input"),
        ("-o out.csv --report ./A.csv", "also an input"),
        ("-o out.csv --report out.csv", "both name"),
        ("-o out.csv --report nowhere/report.csv", "cannot write nowhere/report.csv"),
        ("-o out.xlsx", ".csv or .parquet"),
        ("-o out.csv --plot gaps.txt", ".png"),
        ("-o .", "is a folder"),
        ("-o out.csv --step soon", "not a duration"),
        ("-o out.csv gone.csv", "cannot read gone.csv"),
    ],
)
def test_a_refusal_changes_no_file(options, message):
    save(WIDE)
    Path("link.csv").symlink_to("A.csv")
    Path("out.csv").write_text("earlier")
    before = folder()
    result = run("A.csv", *options.split())
    assert (result.exit_code, folder()) == (1, before)
    assert message in result.stderr


def test_a_failure_while_writing_changes_no_file(monkeypatch):
    def fail_on_the_table(parts, path):
        path.write_text("half")
        if path.suffix == ".csv":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(writer, "write_table", fail_on_the_table)
    save(WIDE)
    Path("out.csv").write_text("earlier")
    before = folder()
    result = run("A.csv", "-o", "out.csv", "--report", "report.parquet", "--method", "cd")
    assert "No space left" in result.stderr
    assert folder() == before


def test_an_input_is_replaced_on_request_and_keeps_its_mode():
    (path,) = save(WIDE)
    path.chmod(0o640)
    run(path, "-o", path, "--overwrite-input", "--method", "cd")
    assert (len(pl.read_csv(path)), path.stat().st_mode & 0o777) == (HOURS, 0o640)


def test_compilation_is_announced_once(capsys):
    kernel = numba.njit(lambda x: x + 1)
    with compilation_notice():
        kernel(1), kernel(1.0)
    with compilation_notice():
        kernel(1)
    assert capsys.readouterr().err.count("Compiling") == 1
