import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from gapmend.cli import main
from gapmend.engine.backtest import GAP_CLASSES, backtest, hide_blocks
from gapmend.models.errors import GapmendError
from gapmend.models.settings import network_settings
from tests.recovery.scenes import as_table, directions, fill, hide, temperatures, with_gaps

SETTINGS = network_settings({})


@pytest.fixture
def stations(tmp_path):
    times = pd.date_range("2025-01-01", periods=400, freq="h", name="time")
    pd.DataFrame(temperatures(400, 3), times, ["A", "B", "=C"]).to_csv(tmp_path / "stations.csv")
    return str(tmp_path / "stations.csv")


def test_hidden_blocks_are_known_readings_of_their_class_with_edges():
    known = ~np.isnan(with_gaps(temperatures(6000), share=0.05))
    classes = hide_blocks(known, 0, seed=0)
    assert known.T[classes > 0].all()
    assert 0.04 < (classes > 0).mean() < 0.1
    assert set(classes.ravel()) == {0, 1, 2, 3}
    for own, readings in zip(classes, known.T, strict=True):
        rows = np.flatnonzero(readings)
        for run in np.split(rows, np.flatnonzero(np.diff(own[rows] > 0)) + 1)[1::2]:
            [number] = set(own[run])
            shortest, longest = GAP_CLASSES[number - 1]
            assert shortest - 1 <= run[-1] - run[0] + 1 <= longest
            assert rows[0] < run[0] <= run[-1] < rows[-1]


@pytest.mark.parametrize("live", [False, True])
def test_scores_are_those_of_filling_the_masked_table(live):
    truth = temperatures(600, 4)
    hidden = hide_blocks(truth == truth, 300 * live, seed=3).T
    result = fill(np.where(hidden, np.nan, truth), live, method="cd")
    scores = {
        (s.gap_ticks, s.series): s for s in backtest(as_table(truth), SETTINGS, ["cd"], live, 3)
    }
    miss = result.value - truth
    assert scores[None, None].hidden == (hidden > 0).sum()
    assert scores[None, None].rmse == pytest.approx(result.rmse(truth))
    assert scores[None, None].coverage == pytest.approx(result.coverage(truth))
    assert scores["1-6", None].mae == pytest.approx(np.abs(miss[hidden == 1]).mean())
    assert scores[None, "s2"].width == pytest.approx(np.nanmean(result.width[:, 2]))


def test_directions_are_scored_on_the_circle():
    overall = backtest(as_table(directions()), network_settings({"kind": "direction"}), ["cd"])[0]
    assert overall.rmse < 20
    assert overall.coverage > 0.8
    assert 0 < overall.width < 60


def test_withheld_cells_are_counted_and_not_scored():
    scores = backtest(as_table(temperatures()), network_settings({"max_gap": 6}), ["cd"])
    short, longer = scores[1:3]
    assert (short.withheld, longer.withheld, longer.rmse) == (0, longer.hidden, None)


def test_spikes_are_no_truth():
    observed = temperatures()
    observed[5::97, 0] = 1e6
    assert backtest(as_table(observed), SETTINGS, ["cd"])[0].rmse < 1


def test_too_few_readings_are_refused():
    with pytest.raises(GapmendError, match="too few readings"):
        backtest(as_table(hide(temperatures(100, 1), slice(10, None))), SETTINGS, ["cd"])


def test_progress_rises_to_the_end():
    shares = []
    backtest(as_table(temperatures(300)), SETTINGS, ["cd", "tkcm"], progress=shares.append)
    assert (shares, shares[-1]) == (sorted(shares), 1)


def test_the_command_reports_every_method_by_length_and_by_series(stations):
    result = CliRunner().invoke(main, ["backtest", stations])
    assert result.exit_code == 0, result.output
    rows = [line.split()[:2] for line in result.stdout.splitlines()]
    for method in ("auto", "cd", "cd-segmented", "tkcm"):
        assert [method, "all"] in rows
        assert [method, "1-6"] in rows
    assert [row[0] for row in rows if row][-3:] == ["A", "B", "=C"]


def test_json_and_csv_hold_the_same_scores(stations):
    def output(style):
        words = ["backtest", stations, "--method", "cd", "--format", style]
        return CliRunner().invoke(main, words).stdout_bytes

    records, table = [*map(json.loads, output("json").splitlines())], pl.read_csv(output("csv"))
    assert table["rmse"].to_list() == [record["rmse"] for record in records]
    assert (records[-1]["series"], table["series"][-1]) == ("=C", "'=C")
