"""The worked examples of Chételat and Schneider, with their misprints corrected."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapmend
from gapmend.engine.similarity.one_base import bucket_table, regression_line
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.widths import lower_edges, width_interval
from tests.similarity import oracle

SIDERS = np.array([1.3, 0.6, 0.5, 0.1, 0, 0.2, 0, -0.5, -0.8, -1.2, -1.4, -1.2, -1.1])
VISP = np.array([7.9, 7.5, 7.7, 7.4, 8, 5.9, 6.3, 5.8, 5.3, 5.1, 5.5, 5, 5.6])


def test_pcc():
    assert gapmend.pcc(VISP, SIDERS) == pytest.approx(0.8548003576, abs=1e-10)
    assert gapmend.pcc(SIDERS, VISP) == gapmend.pcc(VISP, SIDERS)


def test_regression_line():
    line = regression_line(VISP, SIDERS)
    found = line.intercept, line.slope, line.r_squared
    assert found == pytest.approx((6.700, 1.170, 0.731), abs=5e-4)


def test_buckets_of_table_7():
    table = bucket_table(VISP, SIDERS, 0.4)
    sizes = dict(zip(np.rint(table.lower_edge / 0.4), table.size, strict=True))
    assert sizes == {-4: 1, -3: 3, -2: 2, 0: 4, 1: 2, 3: 1}
    assert table.deviation == pytest.approx([0, 0.262, 0.25, 0.839, 0.1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("width", "wanted"),
    [
        (0.05, 0.0125874126),
        (0.1, 0.0125874126),
        (0.2, 0.0247801025),
        (0.4, 0.0621278450),
        (0.6, 0.0640792496),
        (1.4, 0.2679199201),
        (2.5, 0.2679199201),
    ],
)
def test_cms_by_width(width, wanted):
    assert gapmend.cms(VISP, SIDERS, width) == pytest.approx(wanted, abs=1e-10)


def test_width_interval_and_the_default_within_it():
    assert width_interval(np.ptp(SIDERS), 13) == pytest.approx((0.675, 1.35))
    found = measure_window(np.column_stack([VISP, SIDERS]), None, False, None)
    assert found.bucket_width[1] == 1
    assert found.cms[0, 1] == pytest.approx(oracle.cms(VISP, SIDERS, 1), abs=1e-10)


def test_cms_sees_a_curve_from_one_side_only():
    sine = np.sin(np.radians(np.arange(721)))
    assert round(gapmend.cms(sine**2, sine, 0.25), 2) == 0.01
    assert round(gapmend.cms(sine, sine**2, 0.25), 2) == 0.13


@given(
    st.sampled_from([1, 2, 3, 5, 7, 25, 125, 314]),
    st.integers(-60, 60),
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=20),
)
def test_edges_follow_the_decimals(digits, power, multiples):
    width = float(f"{digits}e{power}")
    edges = np.array([float(f"{digits * z}e{power}") for z in multiples])
    below = np.array([float(f"{digits * (z - 1)}e{power}") for z in multiples])
    assert lower_edges(edges, width).tolist() == edges.tolist()
    assert lower_edges(np.nextafter(edges, np.inf), width).tolist() == edges.tolist()
    assert lower_edges(np.nextafter(edges, -np.inf), width).tolist() == below.tolist()


def width_of(readings):
    return measure_window(np.asarray(readings, float)[:, None], None, False, None).bucket_width[0]


@pytest.mark.parametrize("size", [3, 13, 50, 150, 1000, 20_000])
@pytest.mark.parametrize("spread", [1e-9, 0.3, 7, 1e40])
def test_default_width_keeps_equation_36_and_the_cap(size, spread):
    readings = np.random.default_rng(size).normal(0, spread, size)
    width, (low, high) = width_of(readings), np.percentile(readings, [1, 99])
    assert f"{width:e}".startswith(("1.000000", "2.000000", "5.000000"))
    assert 2 <= oracle.bucket(high, width) - oracle.bucket(low, width) + 1 <= 64
    if size >= 50:
        assert 3 * (high - low) / size <= width <= (high - low) / 2
    if size >= 1000:
        assert (high - low) / width > 64 / 2.6


def test_default_width_ignores_a_spike_and_copes_with_rain():
    readings = np.random.default_rng(0).uniform(0, 30, 5000)
    assert width_of(readings) == width_of([*readings, 1e12]) == 0.5
    assert width_of([*np.zeros(50_000), *readings[:400], 1e12]) == 0.5
