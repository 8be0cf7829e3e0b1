"""What Nagel (2013) found, on sines."""

import numpy as np
import pytest

from benchmarks.paper_recovery import BLOCKS, FREQUENCIES, recover_block, run, sines
from tests.recovery.scenes import as_table, drift, fill, hide, temperatures

everywhere = pytest.mark.parametrize("block", BLOCKS.values(), ids=list(BLOCKS))


@everywhere
def test_an_identical_reference_recovers_the_block_almost_exactly(block):
    assert max(outcome.mse for outcome in recover_block(sines(), block)) < 1e-9
    for method in ("cd", "cd-segmented"):
        assert fill(hide(sines(), block), method=method).rmse(sines()) < 1e-6


@everywhere
def test_shifts_of_60_and_240_degrees_give_the_same_error(block):
    first, second = (recover_block(sines(phase=phase), block)[0].mse for phase in (60, 240))
    assert first == pytest.approx(second, rel=1e-3)


def test_the_error_rises_from_60_to_90_degrees():
    errors = [recover_block(sines(phase=p), BLOCKS["at a peak"])[0].mse for p in (60, 70, 80, 90)]
    assert (np.diff(errors) > 0).all()


@everywhere
def test_across_frequencies_the_error_varies_more_with_segmentation(block):
    errors = [[o.mse for o in recover_block(sines(frequency), block)] for frequency in FREQUENCIES]
    whole, segmented = np.std(errors, axis=0)
    assert segmented > 3 * whole


def test_the_experiments_print_their_tables(capsys):
    run(as_table(temperatures(1000, 4) + 4 * drift(np.random.default_rng(0), 1000, 4, 50)), None)
    printed = capsys.readouterr().out
    assert printed.count("| shifted 240° |") == 2
    assert printed.count(" of 40 |") == 3
