import io
import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from gapmend.cli import main
from gapmend.engine.filling import Filled
from gapmend.engine.grid import Grid
from gapmend.engine.recovery.method import Estimates
from gapmend.engine.table import Table
from gapmend.pictures.filled import draw_filled
from tests.similarity.test_paper import SIDERS, VISP

ODD = r"=$\nonsense$"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    time = np.datetime64("2015-03-14T22:00", "ms") + np.arange(13) * np.timedelta64(20, "m")
    columns = {
        "time": time,
        "Visp": VISP,
        "Siders": SIDERS,
        ODD: np.cos(np.arange(13)),
        "flat": 4.0,
    }
    pl.DataFrame(columns).write_csv("foehn.csv")
    return lambda command, *more: CliRunner().invoke(main, [command, "foehn.csv", *more])


def test_json_is_a_rankings_record(run):
    result = run(
        "rank", "--base", "Visp", "--top", "1", "--bucket-width", "0.4", "--format", "json"
    )
    entry = {"reference": "Siders", "overlap": 13}
    assert json.loads(result.stdout) == {
        "network": "default",
        "series": "Visp",
        "time": "2015-03-15T02:00:00Z",
        "pcc": [entry | {"value": pytest.approx(0.8548003576)}],
        "cms": [entry | {"value": pytest.approx(0.0621278450), "bucket_width": 0.4}],
        "revision": 0,
    }


def test_table_and_the_warning_for_a_constant(run):
    result = run("rank")
    assert "Visp, up to 2015-03-15T02:00:00Z" in result.stdout
    assert ["1", "Siders", "0.8548", "13"] in [
        line.split()[:4] for line in result.stdout.splitlines()
    ]
    assert "flat has no reference" in result.stdout
    assert "'flat'" in result.stderr


def test_csv_keeps_names_as_text(run):
    rows = pl.read_csv(io.StringIO(run("rank", "--format", "csv").stdout))
    assert len(rows) == 3 * 2 * 2
    assert set(rows["reference"]) == {"Visp", "Siders", f"'{ODD}"}


def test_period_window_and_settings_file(run, tmp_path):
    def first(*options):
        return json.loads(run("rank", "--base", "Visp", "--format", "json", *options).stdout)

    assert first("--from", "2015-03-15")["pcc"][0]["overlap"] == 7
    assert first("--to", "2015-03-14")["time"] == "2015-03-14T23:40:00Z"
    assert first("--min-overlap", "14")["pcc"] == []
    (tmp_path / "gapmend.toml").write_text('window = "3h"')
    assert first()["pcc"][0]["overlap"] == 9
    assert first("--window", "5")["pcc"][0]["overlap"] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rank --base visp", "did you mean 'Visp'"),
        ("rank --top 0", "top"),
        ("inspect --base Visp --reference flat -o why.png", "cannot be compared with 'flat'"),
        ("inspect --base Visp --reference Visp -o why.png", "another series"),
        ("inspect --base Visp -o foehn.csv", "pictures are written as"),
        ("inspect --base Visp -o nowhere/why.png", "cannot write"),
    ],
)
def test_refusals_write_nothing(run, tmp_path, arguments, message):
    result = run(*arguments.split())
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["foehn.csv"]


@pytest.mark.parametrize("kind", ["continuous", "direction"])
def test_inspect_draws_the_pair_and_names_as_they_are(run, tmp_path, kind):
    result = run("inspect", "--base", "Visp", "--kind", kind, "-o", "why.svg")
    assert result.exit_code == 0, result.output
    picture = (tmp_path / "why.svg").read_text()
    assert "Siders (reference)" in picture
    assert ODD in picture
    assert ("6.7 + 1.17 x, R² 0.731" in picture) == (kind == "continuous")


@pytest.mark.parametrize(
    ("count", "gap", "title"),
    [(1, 3, "2 of 3 missing"), (1000, 3, "6 of 1,000 series"), (1, 0, "Nothing was missing")],
)
def test_filled_picture(tmp_path, count, gap, title):
    values = np.random.default_rng(0).normal(size=(40, count))
    values[10 : 10 + gap] = np.nan
    series, rows = np.nonzero(np.isnan(values.T))
    estimates = Estimates.empty(len(rows))
    for column, level in (estimates.value, 0), (estimates.lower, -1), (estimates.upper, 1):
        column[rows < 12] = level
    table = Table([f"{ODD}{i}" for i in range(count)], values, Grid(600_000), 2_900_000)
    draw_filled(table, Filled(rows, series, estimates, "cd", []), tmp_path / "filled.svg")
    picture = (tmp_path / "filled.svg").read_text()
    assert title in picture
    assert f"{ODD}0" in picture
