"""Names for the array types that gapmend passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Codes = NDArray[np.uint8]
# Named arrays: the form in which each part of the engine saves itself.
Arrays = dict[str, NDArray[Any]]
