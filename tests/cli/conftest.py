import os

import pytest
from agent_script import SCRIPT, TEMPLATE
from harness import WINDOWS_PACKAGE, Server, windows_user
from scripted_model import write_scripted_model


def move_windows_folders(home, cache):
    """Wine sets the variables for a user's folders itself, so the folders are made links."""
    if not WINDOWS_PACKAGE:
        return
    places = {name: home / name for name in (".cache", ".lmstudio", ".ollama")}
    places |= {f"AppData/Local/{name}": cache / name for name in ("strata", "llama.cpp")}
    places["AppData/Roaming/strata"] = home / ".config/strata"
    for name, place in places.items():
        (windows_user() / name).unlink(missing_ok=True)
        (windows_user() / name).symlink_to(place)
    (cache / "strata").mkdir(parents=True)


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """What the program learns in one test reaches neither another nor the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    move_windows_folders(folder, folder)
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new user's home and working folder, with none of the variables that the program reads."""
    for name in list(os.environ):
        if name.startswith(("XDG_", "HF_", "STRATA_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "etc"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    move_windows_folders(folder, folder / ".cache")
    return folder


@pytest.fixture(scope="session")
def server():
    """Shared by the tests that need no special flags. None of them may stop it."""
    with Server("--max-context", 256, "--precision", "f32") as running:
        yield running
        running.stop()


@pytest.fixture(scope="session")
def agent(tmp_path_factory):
    """A server whose model follows agent_script.py, and that needs the key "key"."""
    model = write_scripted_model(tmp_path_factory.mktemp("model") / "scripted.gguf", SCRIPT, TEMPLATE)
    flags = ("--precision", "f32", "--max-context", 2048, "--conversation-cache-min-free-mib", 0, "--api-key", "key")
    with Server(*flags, model=model, key="key") as running:
        yield running
        running.stop()
