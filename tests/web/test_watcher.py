"""What keeps the views quick and cheap, and the health checks true."""

import asyncio
import time

import pytest

from gapmend.agents.status import Status
from gapmend.agents.web import cache, watcher
from gapmend.agents.web.answers import Answers, NoAnswerError, SlidError
from gapmend.agents.web.health import why_not_ready, why_stalled
from gapmend.agents.web.metrics import registry
from tests.engine.driver import Driver, readings_of, weather


class Clock:
    now = cpu = 0.0

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.cpu


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(watcher, "time", clock)
    monkeypatch.setattr(cache, "time", clock)
    return clock


@pytest.mark.parametrize("cost_s", [0.001, 0.03, 2])
def test_an_allowance_is_one_percent_of_the_time(clock, cost_s):
    allowance, spent = watcher.Allowance(), 0
    for clock.now in range(2000):
        while allowance.is_left:
            allowance.spend(cost_s)
            spent += cost_s
    assert spent == pytest.approx(20, abs=cost_s + 0.02)


def test_an_answer_is_shared_and_kept_for_a_hundred_times_its_cost(clock):
    def question(query):
        clock.cpu += 0.05
        return {"at": clock.now}

    async def poll():
        kept, answers = cache.Cache(), []
        for clock.now in range(12):
            answers += await asyncio.gather(*(kept.answer(question, {}) for _ in range(3)))
        return answers

    assert len(set(asyncio.run(poll()))) in (2, 3)
    assert clock.cpu <= 0.151


def test_an_answer_is_tried_again_if_the_window_slid():
    attempts = []

    def question(query):
        attempts.append(query)
        if len(attempts) < 3:
            raise SlidError
        return {"value": float("nan")}

    assert asyncio.run(cache.Cache().answer(question, {})) == b'{"value":null}'


@pytest.fixture
def driver():
    return Driver(step="10min").run(readings_of(weather(3, 200)))


def test_answers_do_not_wait_for_the_engine(driver):
    status = Status("here", ready=True, networks={"net": driver.network})
    watching = watcher.Watcher(status)
    watching.look()
    answers, query = Answers(status, watching, 120), {"network": "net", "series": "A"}
    with status.engine_lock:
        assert len(answers.series(query)["values"].time_ms) == 200
        assert answers.map(query)["rows"] == ["1" * 200] * 3
    del status.networks["net"]
    watching.look()
    with pytest.raises(NoAnswerError, match="there is no network 'net'"):
        answers.series(query)


def test_rankings_are_there_after_a_restart(driver):
    published = driver.last("rankings")["A"]
    driver.checkpoint()
    driver.crash()
    status = Status("here", networks={"net": driver.network})
    watching = watcher.Watcher(status)
    watching.look()
    while not (
        ranking := Answers(status, watching, 120).series({"network": "net", "series": "A"})[
            "ranking"
        ]
    ):
        time.sleep(0.1)
    assert ranking["recomputed_over_ticks"] == 200
    assert [each["value"] for each in ranking["pcc"]] == [each.value for each in published.pcc]


@pytest.mark.parametrize(
    ("ages", "stalled"),
    [
        ((5, None, None), None),
        ((500, None, None), "reading input"),
        ((500, 1, None), None),
        ((500, 1, 1), None),
        ((500, 200, 1), "reading input"),
        ((500, 1, 200), "processing"),
        # Input is not read until the state has been recovered, however long that takes.
        ((500, None, 1), None),
        ((500, None, 200), "processing"),
    ],
)
def test_a_stall_is_either_agent_standing_still(ages, stalled):
    started, ingest, recovery = (age and time.time() - age for age in ages)
    status = Status("here", started, ingest_progress_at=ingest, recovery_progress_at=recovery)
    problem = why_stalled(status, 120)
    assert problem.startswith(f"no progress in {stalled} for") if stalled else problem is None
    assert why_not_ready(status, 120) == (problem or "recovering its state")


def test_latency_is_a_cumulative_histogram():
    status = Status("here")
    for seconds in (0.01, 0.1, 0.3, 100):
        status.count_latency(seconds)
    value = registry(status, watcher.Watcher(status), 120).get_sample_value
    bounds = "0.025", "0.1", "0.5", "60.0", "+Inf"
    assert [value("gapmend_latency_seconds_bucket", {"le": x}) for x in bounds] == [1, 2, 3, 3, 4]
    assert value("gapmend_latency_seconds_sum") == pytest.approx(100.41)
