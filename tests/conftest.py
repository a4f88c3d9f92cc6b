import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def sample_checkpoint():
    result = subprocess.run([ROOT / "scripts/fetch-sample-model"], capture_output=True, text=True)
    if result.returncode != 0:
        pytest.skip(f"the sample model is not at hand: {result.stderr.splitlines()[-1]}")
    return Path(result.stdout.strip())
