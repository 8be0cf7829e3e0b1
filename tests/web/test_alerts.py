"""Each scenario lists the alerts that fire in it, and no other may."""

import json
import re
import subprocess

import pytest

from tests.web.programs import RULES, require

MINUTES = 420
# In promtool's notation: "a+bxn" starts at a and grows by b each minute, "_" is no sample.
WELL = {
    "up": "1x420",
    "gapmend_broker_reachable": "1x420",
    "gapmend_stalled": "0x420",
    "gapmend_ready": "1x420",
    "gapmend_input_lag_records{topic='measurements',partition='0'}": "40x420",
    "gapmend_log_lag_records": "1x420",
    "gapmend_checkpoint_age_seconds{partition='0'}": "300x420",
    "gapmend_input_lost_records_total": "0x420",
    "gapmend_dead_letters_total{cause='time'}": "3x420",
    "gapmend_step_seconds{network='t'}": "600x420",
    "gapmend_last_reading_time_seconds{network='t'}": "-1200+60x420",
    "gapmend_open_gaps{network='t'}": "2x420",
    "gapmend_longest_outage_seconds{network='t'}": "1200x420",
    "gapmend_withheld_gaps{network='t'}": "0x420",
    "gapmend_series{network='t',condition='stuck'}": "0x420",
    "gapmend_selfcheck_coverage_ratio{network='t'}": "0.9x420",
    "gapmend_selfcheck_readings{network='t'}": "5000x420",
}
SILENT = {"last_reading_time_seconds": "0x420", "open_gaps": "117x420"}
SCENARIOS = {
    "all is well": ({}, []),
    "a dead feed": (SILENT | {"withheld_gaps": "117x420"}, ["FeedDead"]),
    "dead sensors": ({"longest_outage_seconds": "0+60x420"}, ["SensorsDead"]),
    "a feed dies after a sensor": (SILENT | {"longest_outage_seconds": "9000x420"}, ["FeedDead"]),
    "no broker": (
        SILENT | {"broker_reachable": "0x420", "ready": "0x420", "stalled": "1x420"},
        ["BrokerAway"],
    ),
    "a stall": (SILENT | {"ready": "0x420", "stalled": "1x420"}, ["Stalled"]),
    "a long recovery": (SILENT | {"ready": "0x420"}, ["NotReady"]),
    "unread input": (SILENT | {"input_lag_records": "0+900x420"}, ["FallingBehind"]),
    "unprocessed input": (SILENT | {"log_lag_records": "0+5x420"}, ["FallingBehind"]),
    "a dead worker": ({"up": "0x420"}, ["WorkerDown"]),
    "no checkpoint": ({"checkpoint_age_seconds": "0+60x420"}, ["CheckpointOld"]),
    "lost input": ({"input_lost_records_total": "7x420"}, ["InputLost"]),
    "more dead letters": ({"dead_letters_total": "0+1x420"}, ["DeadLetters"]),
    "the first dead letter": ({"dead_letters_total": "_x415 1x5"}, ["DeadLetters"]),
    "a stuck sensor": ({"series": "1x420"}, ["SensorsStuck"]),
    "withheld values": ({"withheld_gaps": "1x420"}, ["ValuesWithheld"]),
    "narrow intervals": ({"selfcheck_coverage_ratio": "0.6x420"}, ["IntervalsTooNarrow"]),
}


def promtool(*arguments):
    done = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_rules():
    promtool("check", "rules", RULES)


def test_every_alert_has_a_scenario():
    tried = {f"Gapmend{alert}" for _, alerts in SCENARIOS.values() for alert in alerts}
    assert tried == set(re.findall(r"alert: (\w+)", RULES.read_text()))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_right_alerts_fire(scenario, tmp_path):
    changes, alerts = SCENARIOS[scenario]
    series = []
    for selector, usual in WELL.items():
        name, _, labels = selector.removesuffix("}").partition("{")
        selector = f"{name}{{job='gapmend',instance='w',{labels}}}".replace("'", '"')
        values = changes.get(name.removeprefix("gapmend_"), usual)
        series.append({"series": selector, "values": values})
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="Gapmend{a}"}}', "value": 1} for a in alerts],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    plan = {"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": [test]}
    (tmp_path / "test.yml").write_text(json.dumps(plan))
    promtool("test", "rules", tmp_path / "test.yml")
