"""These run the unpacked Windows package under Wine, through the same harness as on Linux."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
import harness


@pytest.fixture(autouse=True)
def on_windows(monkeypatch, tmp_path):
    """Returns the package's folder."""
    if not harness.WINDOWS_PACKAGE:
        pytest.skip("scripts/test-windows runs the tests under Wine")
    monkeypatch.chdir(tmp_path)
    return harness.WINDOWS_PACKAGE
