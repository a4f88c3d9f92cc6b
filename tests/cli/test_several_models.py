"""A server without a model of its own, other programs' folders, and `strata rm`."""

import json
import shutil

import pytest
from faulty_plugin import install_faulty_plugin, on_faulty
from harness import MODELS, Server, failure_message, stream_events, succeed, wait_until
from mock_hub import PUBLISHED, Hub, Storage

FLAGS = ("--precision", "f32", "--max-context", 256)
LLAMA, QWEN = MODELS / "tiny-llama.gguf", MODELS / "tiny-qwen3moe.gguf"


def place(fixture, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(fixture, path)


@pytest.fixture
def library(home):
    folder = home / ".cache/strata/models"
    place(LLAMA, folder / "owner/small/small-Q8_0.gguf")
    place(QWEN, folder / "loose.gguf")
    return folder


@pytest.fixture(scope="module")
def answers():
    def answer(model):
        with Server(*FLAGS, model=model) as server:
            return server.text()

    return {"owner/small:Q8_0": answer(LLAMA), "loose": answer(QWEN)}


def states(server):
    return {entry["id"]: entry["state"] for entry in server.get("/v1/models")["data"]}


def test_each_request_gets_the_model_that_it_names(library, answers):
    with Server(*FLAGS, model=None) as server:
        assert states(server) == dict.fromkeys(answers, "closed")
        for name, model in [*zip(answers, answers, strict=True), ("OWNER/small", "owner/small:Q8_0")]:
            reply = server.complete(model=name)
            assert (reply["model"], reply["choices"][0]["text"]) == (model, answers[model])
        assert states(server) == dict.fromkeys(answers, "loaded")
        assert server.get("/v1/models/owner%2Fsmall%3AQ8_0")["max_model_len"] == 256

        for name in ("other/model:Q4_K_M", "gpt-4", str(LLAMA)):
            error = json.load(server.post(model=name))["error"]
            assert (error["code"], name in error["message"]) == ("model_not_found", False)
        place(LLAMA, library / "new.gguf")
        assert server.text(model="new") == answers["owner/small:Q8_0"]


def test_models_that_do_not_fit_together_are_swapped_after_running_requests(library, answers, tmp_path):
    card = install_faulty_plugin(tmp_path, "faulty")
    flags = (*FLAGS, "--vram-reserve-mib", 0, "--no-vram-elastic")
    with Server(*flags, model=None, device=on_faulty(tmp_path)) as server:
        stream = server.post(model="loose", stream=True, max_tokens=200)
        card.device_free_bytes = 9 * 2**20
        assert server.text(model="owner/small") == answers["owner/small:Q8_0"]
        assert stream_events(stream)[-1]["choices"][0]["finish_reason"] == "length"
        assert states(server) == {"loose": "closed", "owner/small:Q8_0": "loaded"}


def test_a_model_that_cannot_load_costs_the_others_nothing(library, answers):
    (library / "cut.gguf").write_bytes(LLAMA.read_bytes()[:100_000])
    with Server(*FLAGS, model=None) as server:
        server.text(model="loose")
        assert server.call("/load", 500, model="cut")["error"]["code"] == "load_failure"
        assert states(server)["loose"] == "loaded"


def test_each_model_has_its_own_table_of_settings(library, home):
    (home / "config.toml").write_text('max-context = 128\n[model."owner/small"]\nmax-context = 192\n')
    with Server("--config", home / "config.toml", model=None) as server:
        assert [server.call("/load", model=name)["max_model_len"] for name in ("owner/small", "loose")] == [192, 128]


def test_a_given_model_answers_to_any_name_but_that_of_another(library, answers):
    with Server(*FLAGS, model="owner/small") as server:
        assert {server.complete(model=name)["model"] for name in ("gpt-4", "owner/small:Q8_0")} == {"small-Q8_0"}
        assert [server.post(model=name).status for name in ("loose", "loose.gguf", "LOOSE:latest")] == [404] * 3
        assert list(states(server)) == ["small-Q8_0"]


def fill_other_folders(home):
    cached = home / ".cache/huggingface/hub/models--a--cached"
    place(LLAMA, cached / "blobs/123")
    (cached / "snapshots/abc").mkdir(parents=True)
    (cached / "snapshots/abc/cached-Q4_K_M.gguf").symlink_to("../../blobs/123")
    place(LLAMA, home / ".lmstudio/models/b/studio/studio-Q8_0.gguf")
    place(LLAMA, home / ".cache/llama.cpp/c_peer_peer-Q8_0.gguf")
    place(LLAMA, home / ".ollama/models/blobs/sha256-456")
    manifest = home / ".ollama/models/manifests/registry.example/library/pet/latest"
    manifest.parent.mkdir(parents=True)
    manifest.write_text(
        json.dumps({"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:456"}]})
    )
    manifest.with_name("damaged").write_text("{")
    return ["a/cached:Q4_K_M", "b/studio:Q8_0", "c_peer_peer-Q8_0", "pet:latest"]


def test_other_programs_models_are_used_in_place_and_never_removed(home, answers):
    names = fill_other_folders(home)
    listed = succeed("models", "--device-memory-mib", 12288, "--host-memory-gib", 60).stdout
    assert all(word in listed for word in (*names, "Kept by Ollama", "Kept by LM Studio"))
    with Server(*FLAGS, model=None) as server:
        assert list(states(server)) == names
        assert {server.text(model=name) for name in names} == {answers["owner/small:Q8_0"]}
    for name in ("a/cached", "b/studio:q8_0", "pet"):
        assert "llama" in succeed("inspect", name).stdout
        assert "remove it there" in failure_message("rm", name)
    assert not (home / ".cache/strata/models").exists()


def test_rm_deletes_one_model_and_what_only_that_needed(library, home):
    folder = library / "owner/small"
    for name in ("small-IQ3_S-00001-of-00002.gguf", "small-IQ3_S-00002-of-00002.gguf.0123456789ab.part"):
        place(LLAMA, folder / name)
    (folder / "mmproj-F16.gguf").write_bytes(b"a tower")
    assert "could be 2 models" in failure_message("rm", "owner/small")
    assert "there is no model" in failure_message("rm", place(LLAMA, home / "mine.gguf"))

    succeed("rm", "owner/small:IQ3_S")
    assert sorted(path.name for path in folder.iterdir()) == ["mmproj-F16.gguf", "small-Q8_0.gguf"]
    succeed("rm", "owner/small")
    assert [path.name for path in library.iterdir()] == ["loose.gguf"]
    assert (home / "mine.gguf").exists()


def test_rm_leaves_a_folder_that_is_only_linked(library, home):
    kept = place(LLAMA, home / "elsewhere/linked-Q8_0.gguf")
    (library / "owner/linked").symlink_to(kept.parent)
    assert "only linked here" in failure_message("rm", "owner/linked")
    assert kept.exists()


def test_only_a_listed_size_is_downloaded_and_only_if_allowed(home, monkeypatch):
    name = f"{PUBLISHED}:UD-IQ4_XS"
    with Storage() as storage, Hub(storage) as hub:
        storage.published["tiny-UD-IQ4_XS.gguf"] = LLAMA.read_bytes()
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        with Server(model=None) as server:
            assert (server.post(model=name).status, server.get("/downloads")) == (404, {"choices": []})
            server.call("/pull", 403, model=name)
        with Server("--allow-pull", *FLAGS, model=None) as server:
            assert server.post(model=name).status == 404
            server.call("/pull", 400, model="owner/model")
            assert hub.requests == []
            server.call("/pull", model=name)
            wait_until(lambda: not server.get("/downloads")["latest"]["is_running"])
            assert server.complete(model=name)["model"] == name
