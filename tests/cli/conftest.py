import pytest
from harness import Server


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """What the program learns in one test reaches neither another nor the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def server():
    """Shared by the tests that need no special flags. None of them may stop it."""
    with Server("--max-context", 256, "--precision", "f32") as running:
        yield running
        running.stop()
