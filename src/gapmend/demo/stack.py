"""A temporary Kafka and one worker."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import orjson
import tomli_w
from prometheus_client.parser import text_string_to_metric_families

from gapmend.broker.local import LocalBroker
from gapmend.broker.processes import Child, free_port
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings, to_plain

# Long enough for Kafka to be downloaded first.
_WORKER_PATIENCE_S = 3600


class Stack:
    """Of the user's settings it takes the networks' and the dashboard's, never the broker's."""

    def __init__(self, given: Settings, folder: Path, cleanup: ExitStack) -> None:
        self._broker = LocalBroker(folder / "kafka")
        own: dict[str, Any] = {
            "broker": self._broker.address,
            "partitions": 1,
            "data_dir": str(folder),
            "web_host": given.web_host,
            "web_port": free_port(given.web_port),
            "log_format": "json",
            "log_level": "warning",
        }
        self.settings = Settings(**own, defaults=given.defaults, networks=given.networks)
        host = f"[{given.web_host}]" if ":" in given.web_host else given.web_host
        self.url = f"http://{host}:{self.settings.web_port}/"

        config, log = folder / "gapmend.toml", folder / "worker.log"
        networks = {name: to_plain(each) for name, each in given.networks.items()}
        written = _without_nulls(own | to_plain(given.defaults) | {"networks": networks})
        config.write_text(tomli_w.dumps(written), encoding="utf-8")
        # The worker comes first, so that it compiles while Kafka starts.
        arguments = ["worker", "--config", str(config), "--wait", str(_WORKER_PATIENCE_S)]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GAPMEND_")}
        self._worker = Child([sys.executable, "-P", "-m", "gapmend", *arguments], log, environment)
        cleanup.callback(self._broker.kill)
        cleanup.callback(self._worker.kill)
        self._log = cleanup.enter_context(log.open(encoding="utf-8", errors="replace"))
        self._broker.start()

    def complaints(self) -> list[str]:
        """The worker's warnings since the last call. Raises if it or Kafka has ended."""
        has_ended = not self._worker.running
        lines = [_message(line) for line in self._log.readlines() if line.strip()]
        if not self._broker.running:
            raise self._broker.failure()
        if has_ended:
            cause = lines[-1] if lines else f"exit status {self._worker.process.returncode}"
            raise GapmendError(f"the worker stopped: {cause}")
        return lines

    def has_processed(self, records: int) -> bool:
        """Whether the worker has read so many records, and has no work left."""
        try:
            with build_opener(ProxyHandler({})).open(self.url + "metrics", timeout=5) as answer:
                families = text_string_to_metric_families(answer.read().decode())
        except HTTPError as error:
            raise GapmendError(f"{self.url}metrics failed: {error}") from None
        except OSError:  # It is still starting.
            return False
        figures = {sample.name: sample.value for each in families for sample in each.samples}
        if figures["gapmend_stalled"] and figures["gapmend_input_records_total"]:
            raise GapmendError("the worker has stalled")
        read, backlog = figures["gapmend_input_records_total"], figures["gapmend_log_lag_records"]
        return read >= records and backlog == 0


@contextmanager
def temporary_stack(given: Settings) -> Iterator[Stack]:
    """Afterwards both processes are killed, and their data is deleted."""
    with TemporaryDirectory(prefix="gapmend-demo-") as folder, ExitStack() as cleanup:
        yield Stack(given, Path(folder), cleanup)


def _without_nulls(value: Any) -> Any:
    """TOML has none."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list | tuple) else value


def _message(line: str) -> str:
    with suppress(orjson.JSONDecodeError):
        entry = orjson.loads(line)
        return ": ".join([entry["message"], *entry.get("traceback", "").splitlines()[-1:]])
    return line.strip().removeprefix("Error: ")
