"""The API and the dashboard, in a real browser, of a worker on real Kafka."""

import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from gapmend.models.times import format_time, parse_time
from tests.engine.driver import STEP_MS, at, weather
from tests.web.programs import RULES, require
from tests.web.site import Site, new_cluster, send, series_path

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = [MARKUP, "Zürich/Fluntern", "Château-d'Œx", "..", "<b>$x$</b> %{y} &amp; 100%2F?#"]
NETWORK = "<i>air</i>/°C"
TICKS = 200


@pytest.fixture(scope="module")
def cluster(kafka):
    return new_cluster(kafka)


@pytest.fixture(scope="module")
def values():
    values = weather(len(NAMES), TICKS)
    values[150:160, 0] = values[-3:, 1] = np.nan
    return values


@pytest.fixture(scope="module")
def site(cluster, values, tmp_path_factory):
    config = 'stall_seconds = 4\nstep = "10min"'
    with Site(cluster.settings, tmp_path_factory.mktemp("worker"), config) as site:
        send(cluster, NETWORK, NAMES, values)
        cluster.send([(b"k", MARKUP.encode())])
        last = format_time(at(TICKS - 1))
        site.ready().until(lambda: site.times().get(NETWORK) == last, "the readings")
        site.until(lambda: cluster.latest("rankings") and ranking_time(site) == last, "rankings")
        yield site


def ranking_time(site):
    return (site.json(series_path(NETWORK, MARKUP))["ranking"] or {}).get("time")


def test_a_gap_opens_shows_and_closes(site, cluster, page):
    names, values = ["SIO", "MVE", "EVO"], weather(3, 110)
    values[100:106, 1] = np.nan
    page.goto(site.link(network="live"))
    expect(page.locator("#notices")).to_contain_text("There is no network “live”")

    send(cluster, "live", names, values[:100])
    expect(page.locator("#gaps")).to_contain_text("No gap is open")
    send(cluster, "live", names, values[100:106], 100)
    cells = page.locator("#gaps td")
    expect(cells).to_have_text(["MVE", "2025-01-01 16:40", "1 h", "Filled"])
    page.wait_for_function("() => map.data?.[0].z[1].slice(-7).join('') === '1555555'")

    cells.get_by_role("link").click()
    expect(page.locator("#series-title")).to_have_text("MVEMissing")
    expect(page.locator("#past-gaps tbody tr")).to_contain_text(["Open"])
    send(cluster, "live", names, values[106:], 106)
    expect(page.locator("#series-title")).to_have_text("MVEReporting")
    expect(page.locator("#past-gaps tbody tr")).to_contain_text(["Closed"])
    page.wait_for_function("() => trace.data?.[3].customdata.at(-1)[2] === 'final'")
    finals = [each for key, each in cluster.latest("imputations").items() if key[0] == "live"]
    drawn = page.evaluate("() => trace.data[3]")
    assert drawn["y"] == pytest.approx([each["value"] for each in finals], rel=1e-6)
    assert list(map(parse_time, drawn["x"])) == [at(tick) for tick in range(100, 106)]

    page.go_back()
    expect(page.locator("#gaps")).to_contain_text("No gap is open")


def test_names_show_as_text_and_have_a_page(site, page):
    page.goto(site.link(network=NETWORK))
    expect(page.locator("#map .ytick text")).to_have_count(len(NAMES))
    labels = page.locator("#map .ytick text").all_text_contents()
    assert sorted(labels) == sorted(n if len(n) <= 28 else f"{n[:27]}…" for n in NAMES)
    expect(page.locator("#dead-letters pre")).to_have_text(MARKUP)
    for name in NAMES:
        page.locator("#all-series").get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator("#trail a")).to_have_text(NETWORK)
        for ranking in ("#pcc", "#cms"):
            listed = page.locator(f"{ranking} td.name").all_text_contents()
            assert sorted(listed) == sorted(set(NAMES) - {name})
        references = page.locator("#trace-legend a").all_text_contents()
        page.locator("#trace .nsewdrag").first.hover(position={"x": 200, "y": 50})
        for reference in references:
            expect(page.locator("#trace .hoverlayer")).to_contain_text(reference)
        expect(page.locator("img[src=x], .chart tspan[style]")).to_have_count(0)
        page.locator("#trail a").click()


def test_the_map_names_and_opens_the_series_under_the_pointer(site, page):
    page.goto(site.link(network=NETWORK, find="img"))
    cells = page.locator("#map .nsewdrag")
    box = cells.bounding_box()
    in_the_gap = {"x": box["width"] * 155.5 / TICKS, "y": box["height"] / 2}
    cells.hover(position=in_the_gap)
    expect(page.locator("#readout")).to_have_text(f"{MARKUP} · 2025-01-02 01:50 · filled")
    cells.click(position=in_the_gap)
    expect(page.locator("h1")).to_have_text(MARKUP)


def test_a_zoom_is_a_link_to_share(site, page):
    page.goto(site.link(network=NETWORK, series=NAMES[2]))
    box = page.locator("#trace .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile("from="))
    query = parse_qs(urlsplit(page.url).query)
    for key, tick in (("from", TICKS / 4), ("to", TICKS / 2)):
        assert abs(parse_time(query[key][0]) - at(tick)) < 2 * STEP_MS
    page.reload()
    page.wait_for_function("() => trace.data?.[2].x.length < 55")
    page.locator("#trace .nsewdrag").first.dblclick(delay=50)
    page.wait_for_function(f"() => trace.data[2].x.length > {TICKS}")


def test_a_phone_needs_no_sideways_scrolling(site, page):
    page.set_viewport_size({"width": 360, "height": 740})
    for chart, query in (("map", {}), ("trace", {"series": NAMES[-1]})):
        page.goto(site.link(network=NETWORK, **query))
        expect(page.locator(f"#{chart} .xtick text:visible").first).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_the_api_gives_what_was_published(site, cluster, values):
    for column, name in enumerate(NAMES):
        # The only way to name a series "..".
        path = (
            series_path(NETWORK, name) if name != ".." else series_path(NETWORK, "-") + "?series=.."
        )
        series, published = site.json(path), cluster.latest("rankings")[NETWORK, name]
        observed = np.array(series["values"]["observed"], float)
        np.testing.assert_array_equal(observed, values[:, column])
        assert [series["ranking"][by] for by in ("pcc", "cms")] == [
            published["pcc"],
            published["cms"],
        ]
    gaps = [each for each in site.json("/api/gaps")["gaps"] if each["network"] == NETWORK]
    assert gaps == [cluster.latest("gaps")[NETWORK, NAMES[1], format_time(at(TICKS - 3))]]
    site.until(lambda: site.json(series_path(NETWORK, MARKUP))["self_check"], "the self-check")


@pytest.mark.parametrize(
    ("query", "ticks"),
    [
        ("last=1h", range(194, 200)),
        ("last=3&to=2025-01-01T01:00:00Z", range(4, 7)),
        ("from=2025-01-01T01:00:00+01:00&to=1735690800", range(3)),
        ("from=2031-01-01", []),
    ],
)
def test_a_period_can_be_asked_for(site, query, ticks):
    series = site.json(f"{series_path(NETWORK, MARKUP)}?{query}")
    assert series["values"]["time_ms"] == [at(tick) for tick in ticks]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        (series_path("nowhere", "A"), 404, "there is no network 'nowhere'"),
        (series_path(NETWORK, "A"), 404, "has no series 'A'"),
        (series_path(NETWORK, MARKUP) + "?from=noon", 400, "'noon' is not a time"),
        (series_path(NETWORK, MARKUP) + "?last=a+while", 400, "'a while' is not a duration"),
        (series_path(NETWORK, MARKUP) + "?points=0", 400, "`points` is a whole number from 8"),
        (series_path(NETWORK, MARKUP) + "?from=2025-02-01&to=2025-01-01", 400, "is after `to`"),
    ],
)
def test_a_bad_request_is_told_why(site, path, status, message):
    response = site.fetch(path)
    assert (response.status, message in response.text) == (status, True), response.text


def test_views_are_read_only_and_keep_to_themselves(site):
    for path in ("/", "/metrics", "/api/networks", "/api/worker", "/api/gaps", "/healthz"):
        response = site.fetch(path)
        assert response.status == 200
        assert site.settings.broker not in response.text
        assert "unsafe" not in response.headers["Content-Security-Policy"]
        assert site.fetch(path, "POST").status == 405
        assert site.fetch(path, Host=f"localhost:{site.port}").status == 200
        assert site.fetch(path, Host="elsewhere.example").status == 421
    for path in ("/table/", "/router/", "/graph/", "/static/../views.py"):
        assert site.fetch(path).status == 404


def test_metrics_count_what_was_sent(site, values):
    text = site.fetch("/metrics").text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def value(name, **labels):
        (found,) = (s for s in samples if s.name == f"gapmend_{name}" and s.labels == labels)
        return found.value

    assert value("readings_total", network=NETWORK, outcome="accepted") == values.size - 13
    assert value("readings_total", network=NETWORK, outcome="missing") == 13
    assert value("dead_letters_total", cause="not-json") == 1
    assert value("event_time_seconds", network=NETWORK) == at(TICKS - 1) / 1000
    assert value("open_gaps", network=NETWORK) == 1
    assert value("longest_outage_seconds", network=NETWORK) == 1800
    assert value("estimates_total", status="provisional") >= 13
    assert not any(name in each.labels.values() for name in NAMES for each in samples)
    for name in re.findall(r"(?<!:)gapmend_\w+", RULES.read_text()):
        assert f"# TYPE {name} " in text


def test_promtool_accepts_the_metrics(site):
    command, text = [require("promtool"), "check", "metrics"], site.fetch("/metrics").text
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_health_fails_while_the_broker_is_away(site, kafka):
    site.until(lambda: site.fetch("/readyz").status == 200, "readiness")
    kafka.kill()
    try:
        site.until(lambda: "broker cannot be reached" in site.fetch("/healthz").text, "a stall")
        assert [site.fetch(path).status for path in ("/healthz", "/readyz")] == [503, 503]
        assert site.json("/api/networks")["workers"][0]["state"] == "no-broker"
        assert site.json(series_path(NETWORK, MARKUP))["series"] == MARKUP
    finally:
        kafka.start()
    site.until(lambda: site.fetch("/readyz").status == 200, "the worker to go on")
    assert site.fetch("/healthz").status == 200
