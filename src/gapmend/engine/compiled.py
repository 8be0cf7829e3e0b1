"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vector_kernel(function: F) -> F:
    """A `kernel` whose sums may be regrouped, so that they vectorise. NaN keeps its meaning."""
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(F, numba.njit(fastmath={"reassoc", "contract", "nsz"}, **options)(function))
