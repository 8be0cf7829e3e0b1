"""The two programs that some of these tests need, and that uv does not install."""

import os
import shutil
from pathlib import Path

import pytest

RULES = Path(__file__).parents[2] / "deploy" / "alerts.yml"


def require(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    missing = f"{names[0]} is not on PATH"
    if os.environ.get("CI") == "true":
        pytest.fail(missing)
    pytest.skip(missing)
