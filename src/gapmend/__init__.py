"""Rank similar series and fill their gaps, with honest error ranges."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gapmend.api.filling import fill
    from gapmend.api.ranking import cms, pcc, rank, rolling_pcc
    from gapmend.engine.network import Network
    from gapmend.models.errors import GapmendError

__all__ = ["GapmendError", "Network", "cms", "fill", "pcc", "rank", "rolling_pcc"]

# Loaded on first use, so that `gapmend --help` does not wait for NumPy and Numba.
_HOMES = {
    "GapmendError": "gapmend.models.errors",
    "Network": "gapmend.engine.network",
    "cms": "gapmend.api.ranking",
    "fill": "gapmend.api.filling",
    "pcc": "gapmend.api.ranking",
    "rank": "gapmend.api.ranking",
    "rolling_pcc": "gapmend.api.ranking",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gapmend' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
