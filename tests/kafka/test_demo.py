"""`.ci/check-wheel` runs the simulated demo to its end; this runs one on a file until Ctrl-C."""

import os
import re
import signal
import socket
from urllib.request import urlopen

from gapmend.broker.processes import LOOPBACK, Child, free_port
from tests.kafka.commands import GAPMEND, eventually


def test_the_demo_ignores_the_real_broker_finds_free_ports_and_leaves_nothing(tmp_path):
    table, log, scratch = tmp_path / "table.csv", tmp_path / "log", tmp_path / "scratch"
    rows = [
        f"2025-01-{1 + h // 24:02}T{h % 24:02}:00:00Z,{h % 7},{'' if h == 80 else h % 7 + 10}"
        for h in range(96)
    ]
    table.write_text("\n".join(["time,Sion,Zürich", *rows]), encoding="utf-8")
    scratch.mkdir()
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        elsewhere = {"GAPMEND_BROKER": f"{LOOPBACK}:{port}", "GAPMEND_TLS": "true"}
        environment = os.environ | elsewhere | {"TMPDIR": str(scratch), "GAPMEND_TOP": "5"}
        demo = Child([*GAPMEND, "demo", str(table), "--web-port", str(port)], log, environment)
        try:
            eventually(lambda: "until Ctrl-C" in log.read_text() or not demo.running)
            shown = log.read_text()
            assert re.search(r"Zürich +2025-01-04 08:00 +1 +1[23]\.\d ", shown)
            assert re.search(r"Sion +Zürich 1\.000", shown)
            assert "191 readings sent, 2 series ranked\n  1 gap closed" in shown
            assert "imulated" not in shown
            assert urlopen(re.search(r"http://\S+", shown)[0]).status == 200
            demo.process.send_signal(signal.SIGINT)
            assert demo.process.wait(60) == 0
        finally:
            demo.kill()
    for used in map(int, re.findall(rf"{LOOPBACK}:(\d+)", shown)):
        assert used != port
        assert free_port(used) == used
    assert list(scratch.iterdir()) == []
