import json
import logging

import pytest

from gapmend.agents.logs import configure_logging
from gapmend.models.secret import Secret
from gapmend.models.settings import Settings

log = logging.getLogger("gapmend.test")


@pytest.fixture
def logged(capsys, monkeypatch):
    """Runs a function under our log configuration, and gives the lines written."""

    def run(write, **keys):
        with monkeypatch.context() as patch:
            patch.setattr(logging.root, "handlers", [])
            level = logging.root.level
            configure_logging(Settings(**keys))
            write()
            logging.root.setLevel(level)
            logging.getLogger("gapmend").setLevel(logging.NOTSET)
            logging.captureWarnings(False)
        return capsys.readouterr().err.splitlines()

    return run


def test_libraries_are_heard_only_on_errors_or_when_debugging(logged):
    def write():
        logging.getLogger("faust.app").warning("rebalancing")
        logging.getLogger("faust.app").error("crashed")
        log.info("ready")

    assert [line.split()[-1] for line in logged(write)] == ["crashed", "ready"]
    assert len(logged(write, log_level="debug")) == 3


def test_a_flood_is_cut_short_and_counted_without_hiding_other_trouble(logged):
    def write():
        for line, second in [*[(1, 0)] * 1000, (2, 1), (1, 61)]:
            record = log.makeRecord(log.name, logging.WARNING, "f", line, f"at {line}", (), None)
            record.created = second
            log.handle(record)

    lines = [line.split(": ")[1] for line in logged(write)]
    assert lines == ["at 1"] * 5 + ["at 2", "at 1 (995 more like this were left out)"]


def test_json_is_one_line_even_with_a_traceback(logged):
    def write():
        log.error("bad %s", "\udc80\n", exc_info=KeyError("x"))

    (line,) = logged(write, log_format="json")
    entry = json.loads(line)
    assert (entry["level"], entry["message"]) == ("error", "bad \\udc80\n")
    assert entry["traceback"] == "KeyError: 'x'"


def test_a_name_cannot_start_a_line_or_steer_the_terminal(logged):
    (line,) = logged(lambda: log.warning("series %s", "a\n\x1b[2J\x9b"))
    assert line.endswith(r"series a\n\u001b[2J\u009b")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_secret_that_a_library_logs_is_hidden(logged, log_format):
    password = 'open\\"sesame'

    def write():
        logging.getLogger("aiokafka").error("%s", {"pw": password}, exc_info=OSError(password))

    text = "".join(logged(write, log_format=log_format, sasl_password=Secret(password)))
    assert "sesame" not in text
    assert text.count("***") == 2
