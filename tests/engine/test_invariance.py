"""However the readings travel, the truth on the output topics is the same."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.ranking import rankings
from tests.engine.driver import Driver, at, readings_of, weather

SEEDS = st.integers(0, 2**32 - 1)
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "step": st.just("10min"),
        "window": st.sampled_from([40, 150, 300]),
        "grace": st.sampled_from([0, 3]),
        "max_gap": st.sampled_from([1, 12]),
        "retire_after": st.sampled_from([8, 60]),
        "rank_every": st.just(50),
        "publish_completed": st.just(True),
    },
)


def gappy_weather(random, ticks):
    """Blocks of every length, a late start, an early end, and a silence of the whole network."""
    values = weather(int(random.integers(1, 7)), ticks, random.integers(1000))
    for column in values.T:
        for start in random.integers(0, ticks, random.integers(0, 6)):
            column[start : start + int(random.choice([1, 1, 2, 5, 20, 90]))] = np.nan
    if random.random() < 0.3:
        values[: random.integers(ticks // 2), -1] = np.nan
    if random.random() < 0.3:
        values[random.integers(ticks) :, 0] = np.nan
    if random.random() < 0.3:
        start = random.integers(20, ticks - 130)
        values[start : start + int(random.choice([3, 30, 100]))] = np.nan
    return values


def deliver_at_random(driver, random):
    while unread := driver.unread():
        again = int(random.integers(20)) * (random.random() < 0.2)
        driver.deliver(int(random.choice(unread)), int(random.choice([1, 7, 60, 500])), again)
        if random.random() < 0.3:
            driver.wait(random.choice([0.1, 1, 5]))
        if random.random() < 0.15:
            driver.checkpoint()
        if random.random() < 0.1:
            driver.crash()
    driver.wait(4)


def truth(driver):
    return {
        topic: {key: msgspec.structs.replace(last, revision=0) for key, last in found.items()}
        for topic in ("rankings", "imputations", "gaps", "completed")
        for found in [driver.last(topic)]
    }


@given(SEEDS, SETTINGS, st.integers(1, 4), st.booleans())
def test_ordered_history_gives_one_truth_however_it_is_split(seed, keys, partitions, by_key):
    random = np.random.default_rng(seed)
    values = gappy_weather(random, 420)
    if values.shape[1] > 2 and random.random() < 0.3:
        values[np.arange(420) % 6 != 0, 1] = np.nan
    readings = readings_of(values)
    undisturbed = Driver(**keys).run(readings)

    driver = Driver(partitions, **keys)
    for reading in readings:
        driver.send([reading], None if by_key else int(random.integers(partitions)))
    deliver_at_random(driver, random)

    assert truth(driver) == truth(undisturbed)
    assert driver.network.counts == undisturbed.network.counts
    assert sum(driver.network.counts.values()) + driver.network.waiting == len(readings)


def missing_cells(values, retire_ticks):
    """By definition: the ticks after a reading, up to the next one or to retirement."""
    cells = set()
    for column, series in enumerate(values.T):
        last = None
        for tick, value in enumerate(series):
            if not np.isnan(value):
                last = tick
            elif last is not None and tick - last <= retire_ticks:
                cells.add((chr(ord("A") + column), tick))
    return cells


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([15, 4000]), st.sampled_from([None, 10]), st.booleans())
def test_stragglers_corrections_and_the_clock_end_in_the_same_place(seed, retire, max_gap, live):
    random = np.random.default_rng(seed)
    values = gappy_weather(random, 260)
    values[:20] = values[-20:] = weather(values.shape[1], 20)
    arrivals = []
    for tick, reading in ((round((r[1] - at(0)) / 600_000), r) for r in readings_of(values)):
        delay = random.choice([0, 2, 40], p=[0.9, 0.05, 0.05]) * (20 <= tick < 200)
        arrivals.append((tick + delay, reading))
        if delay and random.random() < 0.3:
            arrivals.append((tick, (reading[0], reading[1], random.choice([99.0, None]))))
    for tick, column in np.argwhere(np.isnan(values))[::17].tolist():
        name = chr(ord("A") + column)
        arrivals += [(tick, (name, at(tick), 7.0)), (tick + 9, (name, at(tick), None))]

    keys = {"retire_after": retire, "max_gap": max_gap, "publish_completed": True}
    driver = Driver(3, now_ms=at(0) if live else at(90_000), step="10min", **keys)
    for moment in range(260):
        driver.send([reading for when, reading in arrivals if min(when, 259) == moment])
        if live:
            driver.wait((at(moment) - driver.now_ms) / 1000)
        if live or random.random() < 0.1:
            deliver_at_random(driver, random)
    deliver_at_random(driver, random)

    assert not driver.refusals
    expected = missing_cells(values, retire)
    in_gaps = {
        (s, t) for s, start, end, _ in driver.gaps() for t in range(int(start), int(end) + 1)
    }
    assert in_gaps == expected
    assert all(status == "closed" for *_, status in driver.gaps())
    for (series, tick), record in driver.last("imputations").items():
        reading = values[int(tick), ord(series) - ord("A")]
        if np.isnan(reading):
            assert record.status == "withdrawn" or (series, tick) in expected
            assert record.status in ("final", "withdrawn")
        else:
            assert record.status in ("withdrawn", "retracted")
            assert record.status == "withdrawn" or record.value == reading
    for (series, tick), record in driver.last("completed").items():
        reading = values[int(tick), ord(series) - ord("A")]
        assert (record.status == "observed") == (not np.isnan(reading))
        assert np.isnan(reading) or record.value == reading
    names = [chr(ord("A") + column) for column in range(values.shape[1])]
    direct = rankings(measure_window(values, None, False, None), names, 20)
    ranked = {ranking.series: (ranking.pcc, ranking.cms) for ranking in driver.network.rankings()}
    assert ranked == dict(zip(names, direct, strict=True))


@pytest.mark.parametrize("method", ["cd", "cd-segmented", "tkcm"])
@settings(max_examples=2)
@given(SEEDS)
def test_every_method_survives_crashes(method, seed):
    random = np.random.default_rng(seed)
    readings = readings_of(gappy_weather(random, 330))
    driver = Driver(2, method=method)
    driver.send(readings)
    deliver_at_random(driver, random)
    assert truth(driver) == truth(Driver(method=method).run(readings))
