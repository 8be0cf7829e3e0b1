from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch):
    monkeypatch.chdir(tmp_path)
