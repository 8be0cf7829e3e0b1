"""The Faust app: two agents, the state table, and the web views.

    inputs -> ingest -> internal log -> recovery -> rankings, imputations, gaps, completed
                 |                        |   |
                 +----> dead-letters <----+   +-> state table (RocksDB and its changelog)

Each agent hands its blocking work to a thread of its own.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from confluent_kafka.admin import AdminClient
from faust.types import ChannelT, StreamT

from gapmend.agents import faust_fixes
from gapmend.agents.clients import Reader
from gapmend.agents.connection import faust_options
from gapmend.agents.faust_fixes import StateTable
from gapmend.agents.ingest import Ingest
from gapmend.agents.recovery import Recovery
from gapmend.agents.refusals import RefusedRecords
from gapmend.agents.shard import Context
from gapmend.agents.status import Status
from gapmend.agents.topics import Topics
from gapmend.agents.web import mount
from gapmend.models.settings import Settings


class Agents:
    """Builds the app, inside a running event loop."""

    def __init__(
        self,
        settings: Settings,
        admin: AdminClient,
        partition_count: int,
        folder: Path,
        status: Status,
        engine_thread: Executor,
    ) -> None:
        self.failure: BaseException | None = None
        self._status, self._topics = status, Topics(settings)
        self._engine_thread = engine_thread
        self._ingest_thread = ThreadPoolExecutor(1, "ingest")
        self._stopping = threading.Event()
        self._rebalanced = asyncio.Event()
        self.app = app = faust_fixes.App(
            f"{settings.topic_prefix}gapmend",
            loop=asyncio.get_running_loop(),
            web_bind=settings.web_host,
            web_port=settings.web_port,
            canonical_url=status.url,
            **faust_options(settings),
            **faust_fixes.app_options(folder),
        )
        table = app.Table(
            "state",
            key_type=bytes,
            value_type=bytes,
            partitions=partition_count,
            help="Each network's window, and each base series' PCC and CMS state.",
        )
        app.finalize()
        mount(app, settings, status)
        refused = RefusedRecords(settings, admin)
        context = Context(
            settings, admin, cast(StateTable, table), Reader(settings), refused, status
        )
        self._recovery = Recovery(context)
        self._ingest = Ingest(settings, admin, partition_count, status)

        # Ingest polls Kafka itself, in batches. Without a channel, Faust would make a topic for it.
        app.agent(app.channel(), name="ingest")(self.ingest)
        app.agent(faust_fixes.log_topic(app, self._topics.readings), name="recovery")(self.recovery)
        app.task(self._tend)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_partitions_assigned.connect(self._on_assigned)

    async def ingest(self, _: StreamT[Any]) -> None:
        """Validate measurements, and pack them into one ordered log for each network."""
        # Not before this worker's settings have been checked against its networks.
        while not self._status.ready:
            await asyncio.sleep(0.05)
        await self._run(self._ingest_thread, self._ingest.run, self._stopping)

    async def recovery(self, log: StreamT[bytes]) -> None:
        """Detect missing blocks, publish estimates and rankings, and checkpoint."""
        async for event in log.events():
            message, more_waiting = (
                event.message,
                not cast(ChannelT[bytes], log.channel).empty(),
            )
            record = message.partition, message.offset, message.value
            await self._run(self._engine_thread, self._recovery.take, *record, more_waiting)

    async def drain(self) -> None:
        """Stop reading input, publish all that follows from what was read, and checkpoint."""
        self._stopping.set()
        await self._run(self._ingest_thread, lambda: None)
        self._recovery.assigned, self._status.ready = None, False
        await self._run(self._engine_thread, self._recovery.drain)

    def abandon(self) -> None:
        self._stopping.set()

    async def _tend(self) -> None:
        while not self._stopping.is_set():
            self._rebalanced.clear()
            await self._run(self._engine_thread, self._recovery.tend)
            await asyncio.wait(
                [waiting := asyncio.ensure_future(self._rebalanced.wait())], timeout=1
            )
            waiting.cancel()

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        self._recovery.assigned = None

    async def _on_assigned(self, *_: Any, **__: Any) -> None:
        assigned = self.app.assignor.assigned_actives()
        owners = cast(faust_fixes.Assignor, self.app.assignor).external_topics_metadata()
        self._status.worker_urls = {
            partition: url
            for url, owned in owners.items()
            for partition in owned[self._topics.readings]
        }
        self._recovery.assigned = frozenset(each.partition for each in assigned)
        self._rebalanced.set()

    async def _run(self, thread: Executor, work: Callable[..., None], *arguments: Any) -> None:
        """Faust would skip the record and carry on. Here, any exception ends the worker."""

        def guarded() -> None:
            try:
                if self.failure is None:
                    work(*arguments)
            except BaseException as error:
                self.failure = self.failure or error

        await asyncio.get_running_loop().run_in_executor(thread, guarded)
