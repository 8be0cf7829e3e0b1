"""The one way in which loops are compiled, and the memory that suits them."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

F = TypeVar("F", bound=Callable[..., Any])
# Kernels pass constants as np.int64, since Numba would compile once more for each literal.
Whole = int | np.int64
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_LINE_BYTES = 64


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def vector_kernel(function: F) -> F:
    """A `kernel` whose sums may be regrouped, so that they vectorise. NaN keeps its meaning."""
    return cast(F, numba.njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operation for kernels, written as LLVM instructions. Callers omit its first argument."""
    return cast(Callable[..., Any], numba.extending.intrinsic(function))


def aligned(
    make: Callable[..., NDArray[Any]], shape: tuple[int, ...], dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """`np.zeros` or `np.empty`, starting on a cache line. A vector across two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = make(size + _LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)
