"""Each base series' references in order: by falling absolute PCC, and by rising CMS."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Floats, Ints
from gapmend.models.records import CmsEntry, PccEntry

Measure = Literal["pcc", "cms"]


def best_references(
    similarities: Similarities, by: Measure, count: int, names: Sequence[str] | None = None
) -> Ints:
    """[base, count], padded with -1. Ties go by name, or without names by position."""
    distance = -np.abs(similarities.pcc) if by == "pcc" else similarities.cms
    tie_order = np.arange(len(distance))
    if names is not None:
        tie_order[:] = sorted(range(len(names)), key=names.__getitem__)
    distance = np.fmin(distance.take(tie_order, axis=1), np.inf)
    order = distance.argsort(axis=1)[:, : count + 1]
    nearest = np.take_along_axis(distance, order, axis=1)
    # The stable sort is several times slower, so only rankings with a tie get it.
    tied = ((nearest[:, 1:] == nearest[:, :-1]) & (nearest[:, 1:] < np.inf)).any(axis=1)
    order[tied] = distance[tied].argsort(axis=1, kind="stable")[:, : count + 1]
    best = np.full((len(distance), count), -1)
    best[:, : len(distance)] = np.where(nearest < np.inf, tie_order[order], -1)[:, :count]
    return best


def rankings(
    similarities: Similarities, names: Sequence[str], top: int
) -> list[tuple[list[PccEntry], list[CmsEntry]]]:
    """Both rankings of each base, as the entries of a `rankings` record."""
    labels = np.array(names, dtype=object)
    top = min(top, len(names))

    base, reference, spans = ranked_pairs(similarities, "pcc", top, names)
    fields = labels[reference], similarities.pcc[base, reference]
    overlap = similarities.overlap[base, reference]
    pcc = list(map(PccEntry, *(field.tolist() for field in (*fields, overlap))))
    by_pcc = [pcc[span] for span in spans]

    base, reference, spans = ranked_pairs(similarities, "cms", top, names)
    fields = labels[reference], similarities.cms[base, reference]
    overlap, width = similarities.overlap[base, reference], similarities.bucket_width[reference]
    cms = list(map(CmsEntry, *(field.tolist() for field in (*fields, overlap, width))))
    return list(zip(by_pcc, (cms[span] for span in spans), strict=True))


def ranked_pairs(
    similarities: Similarities, by: Measure, top: int, names: Sequence[str]
) -> tuple[Ints, Ints, list[slice]]:
    """All rankings end to end: bases, references, and the span that each base takes."""
    best = best_references(similarities, by, top, names)
    ranked = best >= 0
    lengths = ranked.sum(axis=1)
    stops = lengths.cumsum().tolist()
    spans = list(map(slice, [0, *stops], stops))
    return np.repeat(np.arange(len(best)), lengths), best[ranked], spans


def places(similarities: Similarities, by: Measure, names: Sequence[str]) -> Floats:
    """[base, reference]: the reference's rank from 1, or NaN if it has none."""
    base, reference, _ = ranked_pairs(similarities, by, len(names), names)
    found = np.full(similarities.pcc.shape, np.nan)
    found[base, reference] = np.arange(len(base)) - np.searchsorted(base, base) + 1
    return found
