"""The table and the keyword settings that the Python functions take."""

import warnings
from typing import Any

import numpy as np

from gapmend.api.frames import READ_KEYS, Given, read_frame
from gapmend.models.network_settings import NetworkSettings
from gapmend.models.settings import Settings, network_settings


def read_arguments(table: Any, keywords: dict[str, Any]) -> tuple[Given, NetworkSettings]:
    """A keyword that is None was not given. Warnings point at the caller's caller."""
    keys = {key: plain(value) for key, value in keywords.items() if value is not None}
    columns = {key: keys.pop(key) for key in READ_KEYS if key in keys}
    settings = network_settings(keys)
    given = read_frame(table, Settings(defaults=settings), **columns)
    for message in given.warnings:
        warnings.warn(message, stacklevel=3)
    return given, settings


def plain(setting: Any) -> Any:
    """Python's own numbers in place of NumPy's, which the validation of settings refuses."""
    if isinstance(setting, list | tuple):
        return type(setting)(map(plain, setting))
    return setting.tolist() if isinstance(setting, np.number | np.ndarray) else setting
