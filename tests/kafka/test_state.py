"""Stored state: flat over time, rebuilt or refused when damaged, and kept through new settings."""

import shutil
import struct
import time
import zlib

import rocksdict
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from gapmend.agents import log_format
from gapmend.agents.checkpoints import MANIFEST
from gapmend.simulation import simulate
from tests.kafka.commands import invoke
from tests.kafka.workers import Cluster, Worker, differences, engine_outputs, measurements, narrow

CHANGELOG = "gapmend-state-changelog"


def feed(cluster, worker, table, start, stop):
    cluster.send(measurements(table, rows=slice(start, stop)))
    row = stop - (1 if stop == len(table.values) else 2)
    worker.ready().until(lambda: cluster.ranked_at(table, row=row), f"row {row}")


def database_folder(worker):
    (folder,) = worker.data_dir.rglob("state-0.db")
    return folder


def open_database(worker):
    return rocksdict.Rdict(str(database_folder(worker)), rocksdict.Options(raw_mode=True))


def size(files):
    return sum(file.stat().st_size for file in files if file.exists())


def live_records(cluster):
    records = {m.key(): m.value() for m in cluster.messages(CHANGELOG) if m.partition() == 0}
    return {key: value for key, value in records.items() if value is not None and key != b"mark"}


def refusal(worker):
    assert worker.start().exit_status() == 1
    (line,) = worker.log.splitlines()[-1:]
    assert "Traceback" not in worker.log
    return line


def test_ten_windows_stay_flat_and_survive_compaction(kafka, settings, tmp_path):
    settings, window, series = narrow(settings), 5000, 6
    table, cluster = simulate(series, 10 * window + 200)[1], Cluster(settings)
    memory, stored, on_disk, to_replay = [], [], [], []
    with Worker(settings, tmp_path, f"window = {window}") as worker:
        worker.ready()
        for number in range(10):
            # Small pieces, so that checkpoints come as often as they would live.
            for start in range(number * window, (number + 1) * window, 200):
                cluster.send(measurements(table, rows=slice(start, start + 200)))
                time.sleep(0.03)
            worker.until(lambda: cluster.ranked_at(table, row=start - 200), "a window")  # noqa: B023
            worker.until(lambda: not cluster.unread(), "the input to be read")
            worker.until(lambda: not worker.metric("gapmend_log_lag_records"), "the log")
            memory.append(worker.metric("process_resident_memory_bytes"))
            stored.append(sum(map(len, live_records(cluster).values())))
            on_disk.append(size(database_folder(worker).iterdir()))
            held = cluster.spans(cluster.topics.readings)[0]
            rest = cluster.reader.read(cluster.topics.readings, 0, held.start, held.stop)
            entries = [entry for message in rest for entry in log_format.decode(message.value())]
            to_replay.append(
                sum(len(each.unpack()[0]) for each in entries if hasattr(each, "rows"))
            )
            if number == 1:
                worker.stop()
                worker.start().ready()
        worker.stop()

        # RocksDB's write buffer fills and empties.
        assert max(memory[7:]) < max(memory[3:7]) + 20e6
        assert max(stored[5:]) < 1.2 * max(stored[:5])
        # RocksDB lets four flushed files gather before it merges them.
        assert max(on_disk) < 6 * max(stored) + 1e6
        assert max(to_replay) <= window * series / 20
        traffic = sum(len(each.value() or b"") for each in cluster.messages(CHANGELOG))
        assert traffic <= 3 * sum(len(each.value()) for each in cluster.messages("measurements"))
        database = open_database(worker)
        assert {*database.keys()} - {b"applied"} == live_records(cluster).keys()
        database.close()

        eager = {"segment.ms": 1, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 0}
        changes = [
            ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
            for key, value in eager.items()
        ]
        topic = ConfigResource("topic", cluster.topics.changelog, incremental_configs=changes)
        cluster.admin.incremental_alter_configs([topic])[topic].result()
        feed(cluster, worker.start(), table, 10 * window, 10 * window + 100)
        segments = kafka.data_dir / "logs" / f"{cluster.topics.changelog}-0"
        worker.until(lambda: size(segments.glob("*.log")) < 1.5 * max(stored), "compaction")
        worker.stop()
        shutil.rmtree(worker.data_dir)
        feed(cluster, worker.start(), table, 10 * window + 100, 10 * window + 200)
    assert not differences(cluster.outputs(), engine_outputs({"default": table}, window=window))


def test_damaged_state_is_rebuilt_or_refused(settings, tmp_path):
    settings, table = narrow(settings), simulate(6, 900)[1]
    cluster = Cluster(settings)
    with Worker(settings, tmp_path) as worker:
        feed(cluster, worker, table, 0, 600)
        worker.stop()

        for file in database_folder(worker).glob("*.sst"):
            content = bytearray(file.read_bytes())
            content[len(content) // 2] ^= 1
            file.write_bytes(content)
        worker.start().ready().stop()
        assert "rebuilding it from the changelog" in worker.log

        database = open_database(worker)
        database[b'["default","head",0]'] = b"sound to RocksDB, but not what was written"
        database.close()
        feed(cluster, worker.start(), table, 600, 900)
        worker.stop()
        assert "rebuilding it from the changelog" in worker.log
        assert not differences(cluster.outputs(), engine_outputs({"default": table}))

        manifest = live_records(cluster)[MANIFEST]
        newer = struct.pack("<H", 2) + b"anything"
        newer += struct.pack("<I", zlib.crc32(newer))
        cluster.send([(MANIFEST, newer)], CHANGELOG, partition=0)
        assert "has format 2" in refusal(worker)

        cluster.send(
            [(b'["default","head",0]', None), (MANIFEST, manifest)], CHANGELOG, partition=0
        )
        assert "`gapmend reset default`" in refusal(worker)
        assert invoke(settings, "reset", "default").exit_code == 0
        worker.start().ready().stop()
    assert not [key for key in live_records(cluster) if b"default" in key]


def test_new_settings_keep_the_window_or_are_refused_with_the_way_out(settings, tmp_path):
    settings, table = narrow(settings), simulate(6, 600, missing=0)[1]
    cluster = Cluster(settings)

    def overlaps_and_widths():
        entries = [entry for each in cluster.latest("rankings").values() for entry in each["cms"]]
        return {(entry["overlap"], entry["bucket_width"]) for entry in entries}

    with Worker(settings, tmp_path) as worker:
        feed(cluster, worker, table, 0, 600)
        worker.stop()

        worker.config = 'window = 400\nbucket_width = 0.7\nmethod = "cd"'
        worker.start().until(lambda: overlaps_and_widths() == {(400, 0.7)}, "new rankings", 200)
        worker.stop()

        worker.config = 'step = "15min"'
        assert "`gapmend reset default`" in refusal(worker)
        assert "did you mean 'default'" in invoke(settings, "reset", "defualt").output
        assert invoke(settings, "reset", "default").exit_code == 0
        later = simulate(6, 100, step_ms=900_000, missing=0, end_ms=1_740_000_000_000)[1]
        feed(cluster, worker.start(), later, 0, 100)
    assert {overlap for overlap, _ in overlaps_and_widths()} == {100}
