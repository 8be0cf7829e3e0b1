"""A running worker, as a plain HTTP client and a producer see it."""

import uuid
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

import numpy as np
import orjson

from gapmend.models.settings import Settings
from tests.engine.driver import at
from tests.kafka.workers import Cluster, Worker


def new_cluster(kafka):
    prefix = f"t{uuid.uuid4().hex[:8]}-"
    return Cluster(Settings(broker=kafka.address, topic_prefix=prefix, partitions=2))


def send(cluster, network, names, values, first=0):
    """A record for each tick. A missing value goes as null, so that its tick closes at once."""
    ticks = [
        [
            {"network": network, "series": name, "time": at(tick), "value": value}
            for name, value in zip(names, row, strict=True)
        ]
        for tick, row in enumerate(np.asarray(values).tolist(), first)
    ]
    cluster.send((b"all", orjson.dumps(readings)) for readings in ticks)


def series_path(network, series):
    return f"/api/networks/{quote(network, safe='')}/series/{quote(series, safe='')}"


class Site(Worker):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def link(self, **query):
        return f"{self.url}/?{urlencode(query)}"

    def fetch(self, path, method="GET", **headers):
        """The response, with its `text`."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def json(self, path):
        response = self.fetch(path)
        assert response.status == 200, response.text
        return orjson.loads(response.text)

    def times(self):
        """The last closed tick of each network that is available."""
        networks = self.json("/api/networks")["networks"]
        return {each["name"]: each["time"] for each in networks if each["available"]}
