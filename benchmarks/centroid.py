"""`gapmend.fill(method="cd", cd_rank=3)` against ImputeGAP's C++ CDRec, on simulated data.

The peer needs OpenBLAS (Debian: libopenblas0), but none of its Python dependencies:

    uv pip install --no-deps imputegap==1.1.2
    python -m benchmarks centroid
"""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
from threadpoolctl import threadpool_limits

import gapmend
from benchmarks.measuring import Row, cpu_seconds, speed_up
from gapmend.models.arrays import Floats
from gapmend.simulation import simulate

# ImputeGAP's own defaults.
RANK, EPSILON, ITERATIONS = 3, 1e-6, 100
PEER = "ImputeGAP's C++ CDRec"


def load_cdrec() -> Callable[[Floats], Floats]:
    """The library is called directly, so that the peer does not pay for its Python wrapper."""
    ending = "dylib" if sys.platform == "darwin" else "so"
    path = distribution("imputegap").locate_file(f"imputegap/algorithms/lib/lib_cdrec.{ending}")
    native = ctypes.CDLL(str(path)).cdrec_imputation_parametrized
    size = ctypes.c_ulonglong
    native.argtypes = [ctypes.c_void_p, size, size, size, ctypes.c_double, size]
    native.restype = None

    def cdrec(observed: Floats) -> Floats:
        mean, scale = np.nanmean(observed, axis=0), np.nanstd(observed, axis=0)
        matrix = np.asfortranarray((observed - mean) / scale)
        native(matrix.ctypes.data, *matrix.shape, RANK, EPSILON, ITERATIONS)
        return matrix * scale + mean

    return cdrec


def ours(observed: Floats) -> Floats:
    return gapmend.fill(observed, method="cd", cd_rank=RANK, retire_after=len(observed))


def compare(label: str, truth: Floats, observed: Floats, cdrec: Callable[[Floats], Floats]) -> Row:
    """The error is the MSE in units of each series' variance. An empty cell counts as the mean."""
    hidden = np.isnan(observed) & ~np.isnan(truth)

    def run(fill: Callable[[Floats], Floats], repeats: int) -> tuple[float, float]:
        results = []
        seconds = cpu_seconds(lambda: results.append(fill(observed)), repeats)
        filled = np.where(np.isnan(results[0]), np.nanmean(observed, axis=0), results[0])
        return seconds, float((((filled - truth) / np.nanstd(truth, axis=0))[hidden] ** 2).mean())

    with threadpool_limits(1):
        (our_s, our_error), (their_s, their_error) = run(ours, 3), run(cdrec, 2)
    row = speed_up(f"`fill` by `cd` at rank {RANK}, {label}", PEER, our_s, their_s, 2)
    return replace(
        row,
        result=f"{row.result}, at {our_error / their_error:.2f} of its MSE",
        target="2x, at no higher error",
        met=bool(row.met) and our_error <= their_error,
    )


def measure(quick: bool) -> list[Row]:
    try:
        cdrec = load_cdrec()
    except (PackageNotFoundError, OSError) as error:
        return [Row("`fill` by `cd`", PEER, "", "", f"not run: {error}", "2x", None)]
    rows = []
    for series, ticks in [(30, 4000)] if quick else [(12, 35_000), (50, 1000), (117, 20_000)]:
        truth, observed = simulate(series, ticks, missing=0.1)
        rows.append(compare(f"{series} series x {ticks:,}", truth.values, observed.values, cdrec))
    return rows
