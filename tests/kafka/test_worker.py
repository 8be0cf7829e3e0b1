"""The main job, and bad input, through a real worker."""

import random
import socket
import time

import numpy as np
import orjson
import polars as pl
import pytest
from msgspec.structs import replace

from gapmend.broker.processes import free_port
from gapmend.engine.filling import fill_table
from gapmend.models.settings import Input, Settings, network_settings
from gapmend.models.times import format_time
from gapmend.simulation import simulate
from tests.kafka.commands import invoke, run
from tests.kafka.workers import Cluster, Worker, measurements, narrow


def cells(table, rows, series):
    times = table.times_ms()[rows].tolist()
    return [(table.names[s], format_time(ms)) for s, ms in zip(series, times, strict=True)]


def test_a_restart_midway_gives_what_the_files_commands_give(settings, tmp_path):
    table, cluster = simulate(8, 1200)[1], Cluster(settings)
    with Worker(settings, tmp_path) as worker:
        cluster.send(measurements(table, rows=slice(600)))
        worker.until(lambda: cluster.messages("imputations"), "the first estimates", 280)
        worker.stop()
        cluster.send(measurements(table, rows=slice(600, None)))
        worker.start().until(lambda: cluster.ranked_at(table), "the last rankings")
        worker.stop()
    assert "WARNING" not in worker.log
    assert not any(cluster.spans(cluster.topics.readings)), "SIGTERM leaves nothing to replay"

    file = tmp_path / "table.parquet"
    columns = dict(zip(table.names, table.values.T, strict=True))
    pl.DataFrame({"time": table.times_ms().astype("datetime64[ms]")} | columns).write_parquet(file)
    printed = map(
        orjson.loads, invoke(Settings(), "rank", file, "--format=json").stdout.splitlines()
    )
    assert {
        series: (each["pcc"], each["cms"])
        for (_, series), each in cluster.latest("rankings").items()
    } == {each["series"]: (each["pcc"], each["cms"]) for each in printed}

    missing = set(cells(table, *np.nonzero(np.isnan(table.values))))
    last = {key[1:]: each["status"] for key, each in cluster.latest("imputations").items()}
    assert last == dict.fromkeys(missing, "final")
    provisional = {
        (each["series"], each["time"]): each["value"]
        for each in cluster.records("imputations")
        if each["status"] == "provisional"
    }
    live = fill_table(table, network_settings({}), live=True)
    assert provisional.keys() == missing
    assert provisional == dict(
        zip(cells(table, live.rows, live.series), live.estimates.value.tolist(), strict=True)
    )


def test_telegraf_records_come_back_as_three_whole_networks(settings, tmp_path):
    fields = {"temp": "temperature", "dew": "dew-point", "soil": "soil"}
    config = """
        publish_completed = true
        [[inputs]]
        topic = "telegraf"
        preset = "telegraf"
        series = "tags.station"
        values = { temp = "temperature", dew = "dew-point", soil = "soil" }
    """
    tables = {field: simulate(5, 300, seed=seed)[1] for seed, field in enumerate(fields)}
    names, times_ms = tables["temp"].names, tables["temp"].times_ms().tolist()
    settings = replace(narrow(settings), inputs=(Input(topic="telegraf"),))
    cluster = Cluster(replace(settings, defaults=network_settings({"publish_completed": True})))

    def metrics():
        for row, time_ms in enumerate(times_ms):
            for column, name in enumerate(names):
                values = {field: table.values[row, column] for field, table in tables.items()}
                present = {field: float(x) for field, x in values.items() if not np.isnan(x)}
                metric = {"name": "weather", "tags": {"station": name}, "fields": present}
                if present:
                    yield None, orjson.dumps(metric | {"timestamp": time_ms // 1000})

    cluster.send(metrics(), "telegraf")
    with Worker(settings, tmp_path, config) as worker:
        worker.ready()
        for field, network in fields.items():
            worker.until(lambda: cluster.ranked_at(tables[field], network), network)  # noqa: B023

    completed = cluster.latest("completed")
    assert len(completed) == 3 * 5 * 300
    for field, network in fields.items():
        for (row, column), value in np.ndenumerate(tables[field].values):
            found = completed[network, names[column], format_time(times_ms[row])]
            if np.isnan(value):
                assert found["status"] == "estimated"
                assert found["lower"] <= found["value"] <= found["upper"]
            else:
                assert (found["status"], found["value"]) == ("observed", value)


def fuzzed(payload, rng):
    """Never a valid array, so that each record stays one reading."""
    at, reading = rng.randrange(len(payload)), orjson.loads(payload)
    odd = [
        None,
        True,
        "",
        " ",
        "x" * 300,
        "\0",
        -1,
        1e308,
        1e11,
        2**63,
        [],
        {},
        "9999-12-31",
        "1e3",
    ]
    return rng.choice(
        [
            lambda: payload[:at],
            lambda: payload[:at] + payload[at + 1 :],
            lambda: payload[:at] + rng.randbytes(1) + payload[at + 1 :],
            lambda: payload[:at] + payload,
            lambda: payload.decode().encode("utf-16"),
            lambda: orjson.dumps(reading | {rng.choice([*reading]): rng.choice(odd)}),
            lambda: orjson.dumps(dict(rng.sample([*reading.items()], len(reading) - 1))),
            lambda: b"[" * rng.choice([2, 2000]) + payload,
            lambda: None,
        ]
    )()


def fuzzed_stream(table, rng):
    """A typo in a name leaves a sound reading of a new series. A few dozen of those will do."""
    names = {(series, "fuzzed") for series in table.names}
    for key, payload in measurements(table, "fuzzed"):
        while True:
            mutant = fuzzed(payload, rng)
            try:
                reading = orjson.loads(mutant)
                name = str(reading.get("series", key)), str(reading.get("network", "fuzzed"))
            except (orjson.JSONDecodeError, AttributeError):
                break
            if len(names) < 60:
                names.add(name)
            if name in names:
                break
        yield key, mutant


def test_fuzzed_records_are_all_accounted_for(settings, tmp_path):
    settings, rng = narrow(settings), random.Random(0)
    cluster, table = Cluster(settings), simulate(5, 200)[1]
    with Worker(settings, tmp_path, "window = 500") as worker:
        sent = cluster.send(fuzzed_stream(simulate(20, 5000, missing=0)[1], rng))
        assert sent == 100_000
        sent += cluster.send([("large", b"x" * 950_000), *measurements(table, "clean")])
        worker.ready().until(lambda: cluster.ranked_at(table, "clean"), "the clean network")

        def count(name, **labels):
            return worker.metric(f"gapmend_{name}_total", **labels)

        def accounted():
            in_networks = count("readings") + worker.metric("gapmend_readings_waiting")
            set_aside = count("input_readings", outcome="refused") + count("input_skipped_records")
            return in_networks + set_aside

        worker.until(lambda: accounted() == count("input_records") == sent, "counters to add up")

        def refused():
            return count("input_readings", outcome="refused") + count("readings", outcome="refused")

        def all_told():
            # A reading with a stray stamp is refused only once the input is at rest.
            letters[:] = cluster.dead_letters()
            return len(letters) == refused() == count("dead_letters") > 50_000

        letters = []
        worker.until(all_told, "a dead letter for each refusal")
        worker.stop()

    originals = {(m.partition(), m.offset()): m for m in cluster.messages("measurements")}
    assert {"not-json", "not-a-reading", "too-large", "too-old"} <= {x["cause"] for x in letters}
    for letter in letters:
        original = originals.pop((int(letter["partition"]), int(letter["offset"])))
        assert (letter["key"], letter["value"]) == (original.key(), original.value())


def test_live_silence_shows_as_gaps_without_another_message(settings, tmp_path):
    settings = narrow(settings)
    cluster = Cluster(settings)
    with Worker(settings, tmp_path, 'step = "1s"') as worker:
        worker.ready()
        now = int(time.time())
        readings = [
            {"series": s, "time": now - n, "value": n} for n in range(9, -1, -1) for s in "AB"
        ]
        cluster.send((each["series"], orjson.dumps(each)) for each in readings)
        worker.until(lambda: len(cluster.latest("gaps")) == 2, "both gaps", 30)
    assert {key[1:] for key in cluster.latest("gaps")} == {
        (series, format_time((now + 1) * 1000)) for series in "AB"
    }


@pytest.mark.parametrize("fault", ["broker", "port"])
def test_what_stops_a_start_is_told_in_one_line(settings, fault):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags, said = {
            "broker": (["--broker", f"127.0.0.1:{free_port()}"], "cannot reach Kafka"),
            "port": (["--web-port", taken.getsockname()[1]], "address already in use"),
        }[fault]
        ended = run(settings, "worker", *flags)
    (line,) = [line for line in ended.stderr.splitlines() if "Compiling" not in line]
    assert ended.returncode == 1
    assert said in line
