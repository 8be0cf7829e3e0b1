import signal
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from gapmend.agents.web.group import ASKED_BY
from gapmend.models.times import format_time
from tests.engine.driver import at, weather
from tests.web.site import Site, new_cluster, send, series_path

NAMES = ["Zürich/Fluntern", "B", "C"]
NETWORKS = ["air/°C", "water"]


def owners(site):
    """Empty until both networks are up to date, each on a worker of its own."""
    found = {each["name"]: each for each in site.json("/api/networks")["networks"]}
    done = [each for each in found.values() if each.get("time") == format_time(at(99))]
    settled = len({each["worker"] for each in done}) == 2
    return {each["worker"]: each["name"] for each in done} if settled else {}


@pytest.fixture(scope="module")
def sites(kafka, tmp_path_factory):
    cluster, folder = new_cluster(kafka), tmp_path_factory.mktemp("workers")
    with Site(cluster.settings, folder / "a") as one, Site(cluster.settings, folder / "b") as other:
        for seed, network in enumerate(NETWORKS):
            values = weather(3, 100, seed)
            values[-4:, 0] = np.nan
            send(cluster, network, NAMES, values)
        for site in (one.ready(), other.ready()):
            site.until(lambda site=site: owners(site), "each worker to have a network")
        yield one, other


def test_either_worker_answers_for_every_network(sites):
    one, other = sites
    assert owners(one) == owners(other)
    assert one.json("/api/gaps") == other.json("/api/gaps")
    assert [gap["network"] for gap in one.json("/api/gaps")["gaps"]] == NETWORKS
    for network in NETWORKS:
        path = series_path(network, NAMES[0]) + "?last=1h"
        assert one.json(path)["values"] == other.json(path)["values"]
        assert one.json(path)["values"]["status"] == ["observed"] * 2 + ["provisional"] * 4
        for site in sites:
            assert site.fetch(series_path(network, "nobody")).status == 404
            assert site.fetch(path + "&points=many").status == 400


def test_a_request_is_passed_on_only_once_and_within_the_group(sites):
    one, other = sites
    path, group = series_path(owners(one)[other.url], "B"), f"{one.settings.topic_prefix}gapmend"
    assert other.fetch(path, **{ASKED_BY: group}).status == 200
    assert one.fetch(path, **{ASKED_BY: group}).status == 503
    assert other.fetch(path, **{ASKED_BY: "another"}).status == 421


def test_a_worker_that_hangs_is_reported_in_bounded_time(sites):
    one, other = sites
    theirs = owners(one)[other.url]
    other.signal(signal.SIGSTOP)
    try:
        started, answer = time.monotonic(), one.json("/api/networks")
        assert time.monotonic() - started < 10
    finally:
        other.signal(signal.SIGCONT)
    assert {each["url"]: each["state"] for each in answer["workers"]}[other.url] == "away"
    assert [each["name"] for each in answer["networks"] if not each["available"]] == [theirs]


def test_the_dashboard_shows_the_other_workers_network_and_its_end(sites, page):
    one, other = sites
    theirs = one.until(lambda: owners(one), "both workers")[other.url]
    page.goto(one.link(network=theirs))
    expect(page.locator("#gaps td.name")).to_have_text(NAMES[0])
    expect(page.locator("#workers .pill")).to_have_text(["Running", "Running"])

    other.kill()
    expect(page.locator("#verdict")).to_have_text("Worker away")
    expect(page.locator("#networks .pill")).to_have_text("Unavailable")
    one.kill()
    expect(page.locator("#verdict")).to_have_text("No connection")
