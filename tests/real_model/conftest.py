import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--recorded-logits", type=Path, help="a folder that record_logits.py wrote")


class Strata:
    """The built program, away from the user's settings."""

    def __init__(self, home):
        self.binary = Path(os.environ.get("STRATA_BUILD_DIR", ROOT / "build"), "bin/strata")
        self.environment = os.environ | {"XDG_CONFIG_HOME": str(home), "XDG_CACHE_HOME": str(home)}

    def run(self, *arguments, stdin=""):
        command = [self.binary, *map(str, arguments)]
        return subprocess.run(command, input=stdin.encode(), capture_output=True, env=self.environment, timeout=600)

    def output(self, *arguments, stdin=""):
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    def convert(self, checkpoint, out=None):
        out = out or checkpoint.with_suffix(".gguf")
        self.output("convert", checkpoint, "--out", out)
        return out


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return Strata(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def recorded_folder(request):
    return request.config.getoption("recorded_logits", None) or Path(__file__).with_name("recorded")


@pytest.fixture(scope="session")
def sample_model(program, sample_checkpoint, tmp_path_factory):
    model = program.convert(sample_checkpoint, tmp_path_factory.mktemp("sample") / "sample.gguf")
    yield model
    model.unlink()
