import numpy as np
import pytest

import gapmend
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.ranking import best_references

rng = np.random.default_rng(0)
NORTHERLY = rng.normal(0, 25, 3000)
NEAR = NORTHERLY + rng.normal(0, 3, 3000)


def test_north_is_no_seam():
    # On a line the third series, which only knows the side of north, would look the closest.
    side = np.where(NORTHERLY > 0, 100.0, 200.0) + rng.normal(0, 1, 3000)
    rows = np.column_stack([NORTHERLY, NEAR, side]) % 360
    on_line, on_circle = (measure_window(rows, 10, circular, None) for circular in (False, True))
    assert best_references(on_line, "pcc", 1)[0] == [2]
    assert on_circle.cms[0, 1] < on_line.cms[0, 1] / 5
    for measure in "pcc", "cms":
        assert best_references(on_circle, measure, 1)[0] == [1]


def test_measures_match_their_definitions():
    s, r = np.exp(1j * np.radians([NORTHERLY, NEAR]))
    bucket = NEAR % 360 // 10
    held = [s[bucket == z] for z in np.unique(bucket)]
    wanted = np.degrees(sum(len(one) * one.std() for one in held)) / len(s) / len(held)
    assert gapmend.cms(NORTHERLY, NEAR, kind="direction") == pytest.approx(wanted, abs=1e-9)
    wanted = abs(np.corrcoef(s, r)[0, 1])
    assert gapmend.pcc(NORTHERLY, NEAR, kind="direction") == pytest.approx(wanted, abs=1e-9)


def test_a_turned_vane_is_as_good_a_reference():
    assert gapmend.pcc(NORTHERLY, NORTHERLY + 120, kind="direction") == pytest.approx(1, abs=1e-9)


def test_0_and_360_are_one_direction():
    assert np.isnan(gapmend.pcc([0, 360, 0, 720], [1, 2, 3, 4], kind="direction"))
    assert np.isnan(gapmend.pcc([0, 360, 0, 90], [1, 2, 3, None], kind="direction"))
