"""A worker's life: check, start, watch, and stop."""

import asyncio
import fcntl
import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from threadpoolctl import threadpool_limits

from gapmend.agents import faust_fixes
from gapmend.agents.app import Agents
from gapmend.agents.connection import check_broker
from gapmend.agents.ingest import input_formats
from gapmend.agents.logs import configure_logging
from gapmend.agents.status import Status
from gapmend.agents.topics import Topics, ensure_topics
from gapmend.engine.replay import warm_up
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

logger = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_PROBE_LIMIT_S = 5
_GOODBYE_LIMIT_S = 5


def run(settings: Settings, patience_s: float = 0) -> None:
    """Work until SIGTERM or Ctrl-C. Threads may be left waiting for Kafka, so then `os._exit`."""
    configure_logging(settings)
    if settings.log_level != "debug":
        # Each of a dozen clients would report every retry. The agents say what matters, once.
        for library in ("aiokafka", "librdkafka"):
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    input_formats(settings)
    settings = msgspec.structs.replace(settings, web_port=_claim_port(settings))
    # With Python's 5 ms, the engine would wait that long after each array operation for ingest.
    sys.setswitchinterval(0.001)
    # At Python's 700, each batch of messages would set off collections of the whole heap.
    gc.set_threshold(100_000)
    folder = Path(settings.data_dir).resolve() / f"{settings.topic_prefix}state"
    with _claim_folder(folder):
        engine_thread = ThreadPoolExecutor(1, "engine")
        compiled = engine_thread.submit(_compile, settings)
        admin = check_broker(settings, patience_s)
        layout = ensure_topics(settings, admin)
        for warning in layout.warnings:
            logger.warning("%s", warning)
        serving = _serve(settings, admin, layout.partitions, folder, engine_thread, compiled)
        asyncio.new_event_loop().run_until_complete(serving)


async def _serve(
    settings: Settings,
    admin: AdminClient,
    partition_count: int,
    folder: Path,
    engine_thread: Executor,
    compiled: Future[None],
) -> None:
    loop, status = asyncio.get_running_loop(), Status(_url(settings))
    agents = Agents(settings, admin, partition_count, folder, status, engine_thread)
    asked_to_stop = asyncio.Event()
    for each in _SIGNALS:
        loop.add_signal_handler(each, asked_to_stop.set)
    tasks = [
        asyncio.wrap_future(compiled),
        loop.create_task(agents.app.start()),
        loop.create_task(_watch_broker(admin, Topics(settings).readings, status)),
        loop.create_task(_announce(status)),
    ]

    def raise_any_failure() -> None:
        failures = [task.exception() for task in tasks if task.done() and not task.cancelled()]
        for failure in filter(None, [agents.failure, faust_fixes.failure(agents.app), *failures]):
            raise failure

    try:
        while not asked_to_stop.is_set():
            raise_any_failure()
            await asyncio.sleep(0.1)
        for each in _SIGNALS:  # A second one ends the worker at once, which loses nothing.
            signal.signal(each, signal.SIG_DFL)
        if not compiled.done():  # Nothing has been read yet.
            return
        draining = loop.create_task(agents.drain())
        while not draining.done() and status.broker_reachable:
            await asyncio.wait([draining], timeout=0.1)
        raise_any_failure()
        logger.info("Stopped" if draining.done() else "Stopped without a checkpoint; Kafka is away")
    finally:
        # Leaving the groups spares the other workers the wait for a session to time out.
        agents.abandon()
        await asyncio.wait([loop.create_task(agents.app.stop())], timeout=_GOODBYE_LIMIT_S)


def _compile(settings: Settings) -> None:
    # More BLAS threads would change results in the last digits, and replays must repeat them.
    threadpool_limits(1)
    sections = (settings.defaults, *settings.networks.values())
    for section in {(each.method, each.kind): each for each in sections}.values():
        warm_up(section)
    threadpool_limits(1)  # for any library that warming up has loaded
    gc.collect()
    gc.freeze()  # A pass over Numba's objects would show in the latency.


async def _announce(status: Status) -> None:
    start, told = time.monotonic(), False
    while not status.ready:
        if not told and time.monotonic() - start > 15:
            logger.info("Still starting: compiling the engine (once only), or loading its state")
            told = True
        await asyncio.sleep(0.1)
    logger.info("Ready; the dashboard is at %s", status.url)


async def _watch_broker(admin: AdminClient, topic: str, status: Status) -> None:
    def probe() -> bool:
        admin.poll(0)
        with suppress(KafkaException):
            return bool(admin.list_topics(topic, timeout=_PROBE_LIMIT_S).brokers)
        return False

    while True:
        reachable = await asyncio.to_thread(probe)
        if reachable and not status.broker_reachable:
            logger.info("Kafka is back")
        elif status.broker_reachable and not reachable:
            logger.warning("Kafka is unreachable; waiting for it")
        status.broker_reachable = reachable
        await asyncio.sleep(1)


def _claim_port(settings: Settings) -> int:
    """Faust would fail on a taken port only after starting, and with a traceback."""
    address = settings.web_host, settings.web_port
    family = socket.AF_INET6 if ":" in settings.web_host else socket.AF_INET
    try:
        with socket.create_server(address, family=family) as listener:
            port: int = listener.getsockname()[1]
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise GapmendError(
            f"cannot serve on {address[0]}, port {address[1]}: {cause}; "
            "choose another --web-port, or check `web_host`"
        ) from None
    return port


@contextmanager
def _claim_folder(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise GapmendError(
            f"another worker is using {folder.parent}; give each its own --data-dir"
        ) from None
    except OSError as error:
        raise GapmendError(f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        yield


def _url(settings: Settings) -> str:
    """Where other workers find this one's web views."""
    host = settings.web_host
    if host in ("0.0.0.0", "::", ""):
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.web_port}"
