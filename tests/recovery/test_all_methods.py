"""The checks that every method passes. A new one is tested here as soon as it has a name."""

from functools import cache

import numpy as np
import pytest

from gapmend.engine.recovery.method import Blocks, Withheld
from tests.recovery.scenes import (
    Result,
    Stream,
    directions,
    fill,
    hide,
    rain,
    temperatures,
    with_gaps,
)

TRUTH = temperatures(2000)
OBSERVED = with_gaps(TRUTH, share=0.15)
# The error of a station's own weather, which no reference can tell.
LOCAL = 0.6


@cache
def filled(method, live):
    return fill(OBSERVED, live, method=method)


def eventful(kind):
    """A short record with gaps, a silence of the whole network, a spike and a stuck sensor."""
    scene = {"continuous": temperatures, "precipitation": rain, "direction": directions}[kind]
    observed = with_gaps(scene(260, 4), longest=12)
    observed[200:203] = np.nan
    observed[150, 1], observed[170:195, 2] = 5000, 33
    return observed


@pytest.mark.parametrize("live", [False, True])
def test_estimates_are_close_and_intervals_honest(method, live):
    result, truth = filled(method, live), TRUTH.copy()
    wanted = np.isnan(OBSERVED)
    wanted[: 200 * live] = False
    assert not np.isnan(result.value[wanted]).any()
    assert np.isnan(result.value[~np.isnan(OBSERVED)]).all()
    value, lower, upper = (x[wanted] for x in (result.value, result.lower, result.upper))
    rmse = np.sqrt(np.mean((value - truth[wanted]) ** 2))
    assert rmse < 1.5 * LOCAL
    assert ((lower < value) & (value < upper)).all()
    assert 0.83 < ((lower <= truth[wanted]) & (truth[wanted] <= upper)).mean() < 0.96
    assert (upper - lower).mean() < 4 * rmse


def test_hindsight_helps(method):
    assert filled(method, False).rmse(TRUTH) < filled(method, True).rmse(TRUTH)


def test_references_are_other_series(method):
    references = filled(method, False).references[np.isnan(OBSERVED)]
    _, series = np.nonzero(np.isnan(OBSERVED))
    assert (references[:, 0] >= 0).mean() > 0.99
    assert (references != series[:, None]).all()
    assert references.max() < TRUTH.shape[1]


@pytest.mark.parametrize("live", [False, True])
def test_intervals_widen_as_a_gap_grows(method, live):
    starts = np.arange(400, 1000, 100) + np.arange(6) * 4
    observed = hide(TRUTH[:1000], (starts[:, None] + np.arange(40)).ravel())
    width = fill(observed, live, method=method).width[:, 0]
    assert width[starts].mean() < width[starts + 3].mean() < width[starts + 20].mean()


def test_intervals_widen_as_references_drop_out(method):
    alone = hide(TRUTH[:1000], slice(500, 560))
    few = hide(alone, slice(500, 560), slice(1, 5))
    none = hide(few, slice(520, 540), 5)
    widths = [fill(x, method=method).width[525:535, 0].mean() for x in (alone, few, none)]
    assert widths[0] < widths[1] < widths[2]


@pytest.mark.parametrize("kind", ["continuous", "precipitation", "direction"])
def test_grouping_and_restarts_change_no_bit(method, kind):
    whole = Stream(eventful(kind), method=method, kind=kind).run().result
    assert (~np.isnan(whole.value)).sum() > 50
    piecemeal = Stream(eventful(kind), method=method, kind=kind).run(140, 7, restart=True)
    piecemeal.run(group=1, restart=True).result.assert_same(whole)


@pytest.mark.parametrize("cut", [151, 201])
def test_later_rows_never_change_an_earlier_live_estimate(method, cut):
    observed = hide(eventful("continuous"), slice(cut - 5, cut))
    changed = observed.copy()
    changed[cut:] = with_gaps(temperatures(260, 4, seed=7) * 3)[cut:]
    before, after = (fill(values, live=True, method=method) for values in (observed, changed))
    assert not np.isnan(before.value[cut - 5 : cut, 0]).any()
    after.assert_same(before, slice(cut))


def test_final_uses_the_far_edge_but_nothing_past_its_horizon(method):
    observed = hide(TRUTH[:420], slice(400, 406))
    stream = Stream(observed, method=method).run()
    state = {name: array.copy() for name, array in stream.recovery.save().items()}
    block = Blocks(np.array([0]), np.array([400]), np.array([406]))

    def final():
        estimates = stream.recovery.final(stream.frame, block, np.array([407]))
        return Result.of(observed.shape, *block.cells(), estimates)

    first = final()
    assert first.width[405, 0] < stream.result.width[405, 0]
    stream.trusted[407:] += 50
    final().assert_same(first)
    stream.trusted[406, 0] += 2
    assert final().value[405, 0] > first.value[405, 0] + 0.5
    np.testing.assert_equal(stream.recovery.save(), state)


def test_series_may_join_leave_and_change_places(method):
    observed = hide(TRUTH[:700], slice(403, 410), 2)
    stream = Stream(observed, method=method).run(400)
    stream.reindex([2, -1, 5, 0, 3])
    stream.observed[400:, 1] = hide(TRUTH, slice(680, 690), 1)[400:700, 1]
    result = stream.run().result
    assert np.abs(result.value[403:410, 0] - TRUTH[403:410, 2]).max() < 4 * LOCAL
    assert np.abs(result.value[680:690, 1] - TRUTH[680:690, 1]).max() < 4 * LOCAL


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(method, factor, offset):
    result = fill(OBSERVED[:600] * factor + offset, method=method)
    assert result.rmse(TRUTH[:600] * factor + offset) < 1.5 * LOCAL * factor


def test_a_short_silence_of_the_whole_network_is_bridged(method):
    result = fill(hide(TRUTH[:600], slice(300, 303), slice(None)), method=method)
    assert not np.isnan(result.value[300:303]).any()
    assert result.rmse(TRUTH[:600]) < 1.5


def test_a_lone_series_is_filled_from_itself(method):
    result = fill([1, np.nan, np.nan, np.nan, 5], method=method)
    assert (np.diff([1, *result.value[1:4, 0], 5]) > 0).all()


@pytest.mark.parametrize("live", [False, True])
def test_every_cell_of_a_scrap_has_an_estimate_or_a_reason(method, live):
    random = np.random.default_rng(0)
    for kind in ("continuous", "precipitation", "direction") * 6:
        shape = random.integers(1, 30), random.integers(1, 4)
        values = random.integers(0, random.choice([1, 3, 300]), shape).astype(float)
        values[random.random(shape) < random.choice([0.2, 0.6, 0.95])] = np.nan
        result = fill(values, live, method=method, kind=kind)
        given = np.isfinite(result.value) & np.isfinite(result.width)
        assert not (given & (result.withheld != Withheld.NO)).any()
        assert (given | np.isnan(result.value)).all()
        assert (result.withheld[:, np.isnan(values).all(axis=0)] == Withheld.NO_READINGS).all()


def test_dry_hours_stay_dry_and_totals_stay_right(method):
    truth = rain()
    observed = with_gaps(truth, share=0.15)
    result = fill(observed, method=method, kind="precipitation")
    given = ~np.isnan(result.value)
    assert given.sum() > 0.97 * np.isnan(observed).sum()
    assert (result.lower[given] >= 0).all()
    assert result.value[given].sum() / truth[given].sum() == pytest.approx(1, abs=0.2)
    wet_ticks = (result.value[given] >= 0.1).sum() / (truth[given] >= 0.1).sum()
    assert wet_ticks == pytest.approx(1, abs=0.3)
    assert (result.value[given & (truth.max(axis=1) == 0)[:, None]] == 0).mean() > 0.98
    assert result.coverage(truth) > 0.87


def test_directions_wrap_round_north(method):
    truth = directions(2000)
    observed = with_gaps(truth, share=0.15)
    result, gaps = fill(observed, method=method, kind="direction"), np.isnan(observed)
    for column in (result.value, result.lower, result.upper):
        assert ((column[gaps] >= 0) & (column[gaps] < 360)).all()
    assert np.abs((result.value - truth + 180) % 360 - 180)[gaps].mean() < 13
    assert 0.83 < ((truth - result.lower) % 360 <= result.width % 360)[gaps].mean() < 0.96
