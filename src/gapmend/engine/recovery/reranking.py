"""Published rankings count every reading, so one wild spike spoils a series' for a whole window.

Methods get those series measured again, on screened readings.
"""

from dataclasses import replace

import numpy as np

from gapmend.engine.recovery.sampling import scattered_rows
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Floats, Ints
from gapmend.models.network_settings import NetworkSettings

# The others are measured in groups, since a measurement covers all pairs of its columns.
_GROUP = 64


def remeasured(
    similarities: Similarities, trusted: Floats, spoiled: Ints, settings: NetworkSettings
) -> Similarities:
    if not len(spoiled):
        return similarities
    sample = trusted[scattered_rows(len(trusted))]
    pcc, cms = similarities.pcc.copy(), similarities.cms.copy()
    others = np.setdiff1d(np.arange(len(pcc)), spoiled)
    own = slice(len(spoiled))
    for group in np.array_split(others, len(others) // max(_GROUP, len(spoiled)) + 1):
        columns = np.concatenate([spoiled, group])
        circular = settings.kind == "direction"
        found = measure_window(sample.take(columns, axis=1), settings.bucket_width, circular, None)
        for whole, part in ((pcc, found.pcc), (cms, found.cms)):
            whole[np.ix_(spoiled, columns)] = part[own]
            whole[np.ix_(columns, spoiled)] = part[:, own]
    return replace(similarities, pcc=pcc, cms=cms)
