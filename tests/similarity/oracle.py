"""Paper 1's definitions, computed naively in exact fractions."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np


def shared(base, reference):
    both = ~np.isnan(base) & ~np.isnan(reference)
    return base[both].tolist(), reference[both].tolist()


def covariance(xs, ys):
    xs, ys, n = list(map(Fraction, xs)), list(map(Fraction, ys)), len(xs)
    return sum(x * y for x, y in zip(xs, ys, strict=True)) / n - sum(xs) * sum(ys) / n**2


def deviation(xs):
    return math.sqrt(covariance(xs, xs))


def pcc(base, reference):
    xs, ys = shared(base, reference)
    if len(set(xs)) < 2 or len(set(ys)) < 2:
        return math.nan
    together = covariance(xs, ys)
    size = math.sqrt(together**2 / covariance(xs, xs) / covariance(ys, ys))
    return size if together > 0 else -size


def bucket(value, width):
    return math.floor(Fraction(repr(float(value))) / Fraction(repr(float(width))))


def cms(base, reference, width):
    xs, ys = shared(base, reference)
    buckets = defaultdict(list)
    for x, y in zip(xs, ys, strict=True):
        buckets[bucket(y, width)].append(x)
    return sum(len(held) * deviation(held) for held in buckets.values()) / len(xs) / len(buckets)


def assert_exact(found, window, min_overlap):
    """PCC within 1e-9, CMS within 1e-9 of the base's deviation, and the right pairs left out."""
    for base, reference in np.ndindex(found.pcc.shape):
        s, r = window[:, base], window[:, reference]
        xs, _ = shared(s, r)
        assert found.overlap[base, reference] == len(xs)
        wanted = pcc(s, r) if base != reference and len(xs) >= min_overlap else math.nan
        if math.isnan(wanted):
            assert np.isnan([found.pcc[base, reference], found.cms[base, reference]]).all()
            continue
        assert abs(found.pcc[base, reference] - wanted) <= 1e-9
        assert abs(found.pcc[base, reference]) <= 1
        error = found.cms[base, reference] - cms(s, r, found.bucket_width[reference])
        assert abs(error) <= 1e-9 * deviation(xs)


def assert_identical(found, wanted):
    for name, array in vars(wanted).items():
        np.testing.assert_array_equal(getattr(found, name), array, name)
