"""Answering for the whole group of workers, by asking the others.

Only addresses that came with Kafka's partition assignment are ever contacted. A worker that is
asked by another answers for itself alone, so no request travels further than one hop.
"""

import asyncio
from http import HTTPStatus

import aiohttp
import orjson

from gapmend.agents.status import Status
from gapmend.agents.web.answers import Answers, Json, NoAnswerError, Query, now
from gapmend.agents.web.cache import Cache, Question, encode

# Holds the name of the asking worker's group.
ASKED_BY = "Gapmend-Group"
_PATIENCE_S = 2.0


class Group:
    def __init__(self, name: str, status: Status, answers: Answers) -> None:
        self.name = name
        self._status, self._answers = status, answers
        self._cache = Cache()
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def here(self, question: Question, query: Query) -> bytes:
        return await self._cache.answer(question, query)

    async def from_owner(self, question: Question, path: str, query: Query) -> bytes:
        owner = self._status.owner_url(query["network"])
        return await self._from(owner or self._status.url, question, path, query)

    async def networks(self) -> bytes:
        workers, away = await self._from_all(self._answers.worker, "/api/worker")
        found = {each["name"]: each for worker in workers for each in worker["networks"]}
        for worker in workers:
            worker["networks"] = sorted(each["name"] for each in worker["networks"])
        for name in self._status.network_partitions.keys() - found.keys():
            owner = self._status.owner_url(name)
            problem = away.get(owner or "", "it is not loaded yet")
            found[name] = {"name": name, "available": False, "worker": owner, "problem": problem}
        workers += [{"url": url, "state": "away", "problem": why} for url, why in away.items()]
        return encode(
            {
                "now": now(),
                "networks": [found[name] for name in sorted(found)],
                "workers": sorted(workers, key=lambda worker: worker["url"]),
            }
        )

    async def gaps(self) -> bytes:
        parts, away = await self._from_all(self._answers.gaps, "/api/gaps")
        gaps = [gap for part in parts for gap in part["gaps"]]
        gaps.sort(key=lambda gap: (gap["network"], gap["start"], gap["series"]))
        return encode({"gaps": gaps, "workers_away": sorted(away)})

    async def _from_all(self, question: Question, path: str) -> tuple[list[Json], dict[str, str]]:
        """The answers, and why each of the other workers gave none."""
        answers: list[Json] = []
        away: dict[str, str] = {}

        async def ask(url: str) -> None:
            try:
                answers.append(orjson.loads(await self._from(url, question, path, {})))
            except NoAnswerError as error:
                away[url] = str(error)

        await asyncio.gather(*map(ask, {self._status.url, *self._status.worker_urls.values()}))
        return answers, away

    async def _from(self, url: str, question: Question, path: str, query: Query) -> bytes:
        if url == self._status.url:
            return await self.here(question, query)
        if self._session is None:
            timeout = aiohttp.ClientTimeout(total=_PATIENCE_S)
            self._session = aiohttp.ClientSession(headers={ASKED_BY: self.name}, timeout=timeout)
        try:
            async with self._session.get(url + path, params=query, allow_redirects=False) as reply:
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            raise NoAnswerError(503, f"the worker at {url} does not answer") from None
        if reply.headers.get(ASKED_BY) != self.name:
            raise NoAnswerError(503, f"what answers at {url} is not a worker of this group")
        if reply.status != HTTPStatus.OK:
            raise NoAnswerError(reply.status, orjson.loads(body)["error"])
        return body
