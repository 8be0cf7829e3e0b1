"""Answers are worked out off the event loop, and the dearer one was, the longer it is reused."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson

from gapmend.agents.web.answers import Json, Query, SlidError
from gapmend.agents.web.watcher import CPU_SHARE, MOST_CHARGED_S

Question = Callable[[Query], Json]

_ENTRIES = 32
_RETRIES, _RETRY_PAUSE_S = 8, 0.1


def encode(answer: Any) -> bytes:
    """NaN becomes null."""
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


class Cache:
    """So a view costs a fixed share of a core, however many people keep it open."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(3, "web")
        self._entries: dict[object, asyncio.Future[tuple[bytes, float]]] = {}

    async def answer(self, question: Question, query: Query) -> bytes:
        for _ in range(_RETRIES):
            try:
                return await self._answer(question, query)
            except SlidError:
                await asyncio.sleep(_RETRY_PAUSE_S)
        return await self._answer(question, query)

    async def _answer(self, question: Question, query: Query) -> bytes:
        key = question, frozenset(query.items())
        entry = self._entries.pop(key, None)
        if entry is None or (entry.done() and not _is_fresh(entry)):
            loop = asyncio.get_running_loop()
            entry = loop.run_in_executor(self._threads, _work_out, question, query)
        self._entries[key] = entry
        if len(self._entries) > _ENTRIES:
            del self._entries[next(iter(self._entries))]
        return (await asyncio.shield(entry))[0]


def _work_out(question: Question, query: Query) -> tuple[bytes, float]:
    started = time.thread_time()
    body = encode(question(query))
    return body, time.monotonic() + min(time.thread_time() - started, MOST_CHARGED_S) / CPU_SHARE


def _is_fresh(entry: asyncio.Future[tuple[bytes, float]]) -> bool:
    return entry.exception() is None and entry.result()[1] > time.monotonic()
