"""The routes, as Faust web views, and what every response has in common."""

import asyncio
import ipaddress
import re
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import faust
from aiohttp.web import Application, FileResponse, Request, Response, StreamResponse
from faust.web import View
from faust.web.base import BlueprintManager
from faust.web.drivers.aiohttp import Web
from prometheus_client.exposition import choose_encoder

from gapmend.agents.status import Status
from gapmend.agents.web import metrics
from gapmend.agents.web.answers import Answers, NoAnswerError
from gapmend.agents.web.cache import Question, encode
from gapmend.agents.web.group import ASKED_BY, Group
from gapmend.agents.web.health import why_not_ready, why_stalled
from gapmend.agents.web.watcher import Watcher
from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

Handler = Callable[[Request], Awaitable[StreamResponse]]

_STATIC = Path(__file__).parent / "static"
# Plotly adds empty <style> elements and fills them through the CSS object model.
_EMPTY_TEXT = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_TEXT}; "
        "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_NETWORK = "/api/networks/{network:[^/]+}"


def mount(app: faust.App, settings: Settings, status: Status) -> None:
    """Give the app these views, in place of Faust's own, which would expose its tables."""
    site = Site(app.conf.id, settings, status)
    app.web.blueprints = BlueprintManager()
    for path, handler in site.routes().items():
        app.web.add_view(_view(path, site.guarded(handler)))
    server = cast(Web, app.web).web_app
    server.on_startup.append(site.start)
    server.on_cleanup.append(site.stop)


def _view(path: str, handler: Handler) -> type[View]:
    class Page(View):
        view_name = view_path = path

        async def get(self, request: Any, **_: str) -> StreamResponse:
            return await handler(request)

    return Page


class Site:
    def __init__(self, group: str, settings: Settings, status: Status) -> None:
        self._settings, self._status = settings, status
        self.watcher = Watcher(status)
        self._answers = Answers(status, self.watcher, settings.stall_seconds)
        self.group = Group(group, status, self._answers)
        self._metrics = metrics.registry(status, self.watcher, settings.stall_seconds)

    async def start(self, _: Application) -> None:
        self.watcher.start()

    async def stop(self, _: Application) -> None:
        self.watcher.stop()
        await self.group.close()

    def routes(self) -> dict[str, Handler]:
        answers = self._answers
        return {
            "/": _dashboard,
            "/static/plotly.js": _file(_plotly_js()),
            **{f"/static/{path.name}": _file(path) for path in _STATIC.iterdir()},
            "/healthz": self._probe(why_stalled),
            "/readyz": self._probe(why_not_ready),
            "/metrics": self._scrape,
            "/api/worker": self._worker,
            "/api/networks": self._networks,
            "/api/gaps": self._gaps,
            _NETWORK: self._of_network(answers.network, ""),
            _NETWORK + "/map": self._of_network(answers.map, "/map"),
            _NETWORK + r"/series/{series:[\s\S]+}": self._of_network(answers.series, "/series/-"),
        }

    def guarded(self, handler: Handler) -> Handler:
        async def respond(request: Request) -> StreamResponse:
            try:
                self._admit(request)
                response = await handler(request)
            except (NoAnswerError, GapmendError) as error:
                status = error.status if isinstance(error, NoAnswerError) else 400
                response = _json(encode({"error": str(error)}), status)
            response.headers.update(_HEADERS)
            if request.headers.get(ASKED_BY) == self.group.name:
                response.headers[ASKED_BY] = self.group.name
            return response

        return respond

    def _admit(self, request: Request) -> None:
        if request.headers.get(ASKED_BY, self.group.name) != self.group.name:
            raise NoAnswerError(421, "this worker belongs to another group")
        # Else any site that the operator visits could point its own name at 127.0.0.1 and read on.
        host = request.url.host or ""
        if _is_loopback(self._settings.web_host) and not (_is_loopback(host) or _address(host)):
            raise NoAnswerError(421, "on loopback, the Host header must be localhost or an address")

    def _probe(self, why_not: Callable[[Status, float], str | None]) -> Handler:
        async def respond(request: Request) -> StreamResponse:
            problem = why_not(self._status, self._settings.stall_seconds)
            return Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

        return respond

    async def _scrape(self, request: Request) -> StreamResponse:
        encoder, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encoder, self._metrics)
        return Response(body=body, headers={"Content-Type": content_type})

    async def _worker(self, request: Request) -> StreamResponse:
        return _json(await self.group.here(self._answers.worker, {}))

    async def _networks(self, request: Request) -> StreamResponse:
        return _json(await self.group.networks())

    async def _gaps(self, request: Request) -> StreamResponse:
        query = dict(request.query)
        if ASKED_BY in request.headers:
            return _json(await self.group.here(self._answers.gaps, query))
        if "network" in query:
            return _json(await self.group.from_owner(self._answers.gaps, "/api/gaps", query))
        return _json(await self.group.gaps())

    def _of_network(self, question: Question, path: str) -> Handler:
        async def respond(request: Request) -> StreamResponse:
            # Names in the query win over those in the path, where "." and ".." cannot stand.
            query = {**request.match_info, **request.query}
            if ASKED_BY in request.headers:
                return _json(await self.group.here(question, query))
            return _json(await self.group.from_owner(question, "/api/networks/-" + path, query))

        return respond


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body=body, status=status, content_type="application/json")


def _file(path: Path) -> Handler:
    async def respond(request: Request) -> StreamResponse:
        return FileResponse(path)

    return respond


async def _dashboard(request: Request) -> StreamResponse:
    return Response(text=await asyncio.to_thread(_page), content_type="text/html")


@cache
def _page() -> str:
    """Plotly adds styles for street maps, which the policy forbids, unless their id is taken."""
    ids = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _plotly_js().read_bytes())
    taken = "".join(f'<template id="{each.decode()}"></template>' for each in ids)
    return (_STATIC / "index.html").read_text("utf-8").replace("</head>", f"{taken}</head>")


def _plotly_js() -> Path:
    """Found without importing plotly, whose Python side is never used."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise GapmendError("the dashboard needs the package plotly, which is not installed")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.rpartition(".")[2] == "localhost"
