"""`gapmend.fill`."""

import warnings
from typing import Any

from gapmend.api.arguments import read_arguments
from gapmend.engine.filling import fill_table


def fill(
    table: Any, *, live: bool = False, report: bool = False, flags: bool = False, **settings: Any
) -> Any:
    """Fill the gaps in a pandas or Polars frame or a NumPy array, and return the same kind.

    Observed values come back unchanged, and a cell that nothing supports stays empty.

    live: estimate each cell from the past alone, as the stream does.
    report: return `(filled, report)`, where the report has a row for each missing cell, with its
        90% interval and its references, or the reason why it stayed empty.
    flags: add, beside each value, whether it was observed, estimated or withheld.
    settings: a network's settings, such as `method`, `kind`, `bounds` and `max_gap`, and the
        names of columns, such as `time` and `series`.

    >>> import numpy as np
    >>> fill(np.array([1.0, np.nan, np.nan, np.nan, 5.0]), method="cd")
    array([1., 2., 3., 4., 5.])
    """
    given, chosen = read_arguments(table, settings)
    filled = {name: fill_table(network, chosen, live) for name, network in given.networks.items()}
    for name, cells in filled.items():
        for message in cells.warnings:
            warnings.warn(f"{name}: {message}" if len(filled) > 1 else message, stacklevel=2)
    restored = given.restore(filled, flags=flags)
    return (restored, given.report(filled, live)) if report else restored
