"""A single-node Apache Kafka on loopback."""

import fcntl
import re
import time
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from gapmend.broker.processes import LOOPBACK, Child, free_port
from gapmend.broker.runtime import find_jars, find_java
from gapmend.models.errors import GapmendError

_START_LIMIT_S = 180
# One light broker gains more from a quick start and little memory than from the best machine code.
_JAVA_OPTIONS = (
    "-Xms96m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.apache.logging.log4j.level=WARN",
    "-Dlog4j2.disableJmx=true",
)
_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
    # Else a topic that a producer brings about would drop history with old timestamps at once.
    "log.retention.ms": -1,
}


class LocalBroker:
    """Keeps its data in `data_dir`, and its ports across restarts. It ends when its parent does.

    `properties` override the broker's own. `listeners` adds ports by protocol, such as SASL_SSL,
    beside the plain one at `address`.
    """

    def __init__(
        self,
        data_dir: Path,
        port: int | None = None,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, int] | None = None,
    ) -> None:
        self.data_dir = data_dir.resolve()
        self.port = port or free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.log = self.data_dir / "kafka.log"
        self._extra = dict(properties or {})
        self._listeners = {"PLAINTEXT": self.port, **(listeners or {})}
        self._controller_port = free_port()
        self._child: Child | None = None
        self._lock = ExitStack()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    def start(self) -> Self:
        """Return once the broker serves clients."""
        if free_port(self.port) != self.port:
            raise GapmendError(f"port {self.port} is taken; choose another with --port")
        java = [str(find_java()), *_JAVA_OPTIONS, "-cp", str(find_jars() / "*")]
        try:
            config = str(self._claim_folder())
            if not (self.data_dir / "logs" / "meta.properties").exists():
                self._format(java, config)
            self._child = Child([*java, "kafka.Kafka", config], self.log)
            self._await_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        if self._child is not None:
            self._child.stop()
        self.kill()

    def kill(self) -> None:
        """End the broker as kill -9 does."""
        if self._child is not None:
            self._child.kill()
            self._child = None
        self._lock.close()

    def failure(self) -> GapmendError:
        """Why the broker ended by itself, as far as its log tells."""
        log = self.log.read_text(errors="replace")
        causes = re.findall(r"\w*(?:Exception|Error): (.+)", log) or log.strip().splitlines()[-1:]
        cause = f": {causes[-1][:200]}" if causes else ""
        return GapmendError(f"the local Kafka stopped{cause}; its log is {self.log}")

    def _claim_folder(self) -> Path:
        """Lock the data folder, and write the broker's configuration into it."""
        config = self.data_dir / "server.properties"
        try:
            self.data_dir.mkdir(parents=True, exist_ok=True)
            lock = self._lock.enter_context((self.data_dir / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            config.touch(mode=0o600)
            config.write_text(self._properties())
        except BlockingIOError:
            raise GapmendError(
                f"another broker is using {self.data_dir}; choose another --data-dir"
            ) from None
        except OSError as error:
            raise GapmendError(f"cannot write to {self.data_dir}: {error.strerror}") from None
        return config

    def _properties(self) -> str:
        clients = ",".join(f"{name}://{LOOPBACK}:{at}" for name, at in self._listeners.items())
        protocols = ",".join(f"{name}:{name}" for name in self._listeners)
        controller = f"{LOOPBACK}:{self._controller_port}"
        properties = _PROPERTIES | {
            "listeners": f"{clients},CONTROLLER://{controller}",
            "advertised.listeners": clients,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            "log.dir": self.data_dir / "logs",
        }
        return "".join(
            f"{key}={_java_escaped(str(value))}\n"
            for key, value in (properties | self._extra).items()
        )

    def _format(self, java: list[str], config: str) -> None:
        arguments = ["format", "--cluster-id", uuid.uuid4().hex[:22], "--config", config]
        self._child = Child([*java, "kafka.tools.StorageTool", *arguments], self.log)
        if self._child.process.wait():
            raise self.failure()
        self._child.kill()

    def _await_ready(self) -> None:
        retry = {"reconnect.backoff.max.ms": 100, "log_level": 0}
        admin = AdminClient({"bootstrap.servers": self.address, **retry})
        deadline = time.monotonic() + _START_LIMIT_S
        while time.monotonic() < deadline:
            if not self.running:
                raise self.failure()
            with suppress(KafkaException):
                if admin.list_topics(timeout=0.5).brokers:
                    return
            time.sleep(0.05)
        raise GapmendError(f"the local Kafka did not start in {_START_LIMIT_S} s; see {self.log}")


def _java_escaped(value: str) -> str:
    """A properties file is Latin-1, and holds other characters as UTF-16 escapes."""
    return re.sub(
        r"[^ -\[\]-~]",
        lambda match: "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"),
        value,
    )
