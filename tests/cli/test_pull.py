"""`strata pull`, and models' names in other commands, against a hub on loopback."""

import resource
import signal
import ssl
import subprocess
import sys

import numpy as np
import pytest
from edited_models import write_companions, write_gguf
from harness import (
    MODEL,
    MODELS,
    ON_CPU,
    PATIENCE_S,
    ROOT,
    WINDOWS_PACKAGE,
    Server,
    command_line,
    not_under_wine,
    run,
    succeed,
)
from mock_hub import PUBLISHED, Handler, Hub, Proxy, Storage, corrupt, cut, ignore_range, refuse, stall
from pictures import TOWER, VISION

sys.path.append(str(ROOT / "tests/real_model"))
from checkpoints import write_checkpoint  # noqa: E402

NAME = "owner/model:Q2_0"
FIRST, SECOND = (f"Q2_0/tiny model-Q2_0-0000{n}-of-00002.gguf" for n in (1, 2))
HEAD = "MTP/mtp-tiny-shared-Q8_0.gguf"
LIST_MODELS = ("models", "--host-memory-gib", 8)  # so nothing is measured, which takes a sanitizer many minutes
ANSWER = (*ON_CPU, "--precision", "f32", "--temperature", 0, "-p", "Hi", "-n", 8, "--ignore-eos")


@pytest.fixture
def hub(home, monkeypatch):
    with Storage() as storage, Hub(storage) as server:
        server.files |= {
            "README.md": b"A model.",
            FIRST: (MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf").read_bytes(),
            SECOND: (MODELS / "tiny-qwen4exp-mixed-00002-of-00002.gguf").read_bytes(),
            "tiny-IQ2_0.gguf": (MODELS / "tiny-llama.gguf").read_bytes(),
            "tiny-UD-Q8_K_XL.gguf": MODEL.read_bytes(),
            "mmproj-F16.gguf": b"an image encoder",
        }
        server.folder = home / ".cache/strata/models/owner/model"
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
        yield server


def stored(hub):
    return {str(path.relative_to(hub.folder)): path.read_bytes() for path in hub.folder.rglob("*") if path.is_file()}


def assert_holds(hub, *names):
    assert stored(hub) == {name: hub.files[name] for name in names}


def refusal(*arguments, status=1, **options):
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr.splitlines()[-1]


def interrupted_pull(hub, name=FIRST, count=1000):
    hub.faults[name] = [cut(count)]
    assert "the same command resumes" in refusal("pull", NAME, "--download-retries", 0)


@pytest.mark.parametrize(
    "name",
    [NAME, "Owner/MODEL:q2_0", f"hf.co/{NAME}", f"https://huggingface.co/owner/model/blob/main/{SECOND}?download=true"],
)
def test_all_shards_of_one_quantisation_come_and_nothing_else(hub, name):
    hub.folder.mkdir(parents=True)
    printed, expected = succeed("pull", name).stdout, f"{hub.folder / FIRST}\n"
    assert printed == expected or (WINDOWS_PACKAGE and printed.lower() == expected.lower())
    assert_holds(hub, FIRST, SECOND)


def test_a_tag_may_be_part_of_a_name_and_may_be_left_out(hub):
    assert succeed("pull", "owner/model:Q8_K_XL").stdout.endswith("/tiny-UD-Q8_K_XL.gguf\n")
    for name in ("owner/model", "owner/model:Q8", "owner/model:tiny"):
        message = refusal("pull", name)
        assert all(f"{tag} (" in message for tag in (" Q2_0", "IQ2_0", "UD-Q8_K_XL")) and "F16" not in message
    hub.files["tiny.Q4_K_M.gguf"] = hub.files["tiny-IQ2_0.gguf"]
    assert succeed("pull", "owner/model").stdout.endswith("/tiny.Q4_K_M.gguf\n")


def test_a_second_pull_downloads_only_what_is_damaged(hub):
    succeed("pull", NAME)
    (hub.folder / SECOND).write_bytes(bytes(len(hub.files[SECOND])))
    assert "differs from the hub's" in succeed("pull", NAME).stderr
    assert (hub.storage.ranges(FIRST), hub.storage.ranges(SECOND)) == ([None], [None, None])
    assert_holds(hub, FIRST, SECOND)


@not_under_wine("the bytes that came before a stall")
def test_cuts_and_stalls_are_resumed_for_as_long_as_they_bring_something(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "2")
    hub.faults[FIRST] = [cut(100), cut(200), stall(300), cut(400), ignore_range(1500), ignore_range()]
    assert "nothing came for 2" in succeed("pull", NAME, "--download-retries", 1).stderr
    assert hub.storage.ranges(FIRST) == [None, *(f"bytes={start}-" for start in (100, 300, 600, 1000, 1500))]
    assert_holds(hub, FIRST, SECOND)


def test_a_server_that_gets_no_further_is_given_up(hub):
    hub.faults[FIRST] = [ignore_range(500)] * 9
    assert "the same command resumes" in refusal("pull", NAME, "--download-retries", 1)
    assert len(hub.storage.ranges(FIRST)) == 2


def test_busy_servers_are_asked_again_when_they_say(hub):
    hub.faults["api"] = [refuse(503), refuse(429, {"RateLimit": '"api";r=0;t=0'}), refuse(429, {"Retry-After": 0})]
    hub.faults[FIRST] = [refuse(429, {"RateLimit": '"resolvers";r=0;t=1'})]
    notices = [line for line in succeed("pull", NAME).stderr.splitlines() if "trying again" in line]
    assert [line.split("trying again")[1] for line in notices] == ["", "", "", " in 1 s"]
    assert_holds(hub, FIRST, SECOND)


def test_a_second_pull_waits_for_the_first_and_resumes_when_that_is_killed(hub):
    interrupted_pull(hub, SECOND)
    hub.faults[SECOND] = [stall(0)]
    with subprocess.Popen(command_line("pull", NAME), stderr=subprocess.DEVNULL) as first:
        assert hub.storage.stalling.wait(PATIENCE_S)
        with subprocess.Popen(command_line("pull", NAME), stderr=subprocess.PIPE, text=True) as second:
            notice = second.stderr.readline()
            listed = succeed(*LIST_MODELS).stdout
            first.kill()
            assert second.wait(PATIENCE_S) == 0
    assert "waiting for another download" in notice
    assert f"{NAME}  (incomplete" in listed
    assert (hub.storage.ranges(FIRST), hub.storage.ranges(SECOND)[-1]) == ([None], "bytes=1000-")
    assert_holds(hub, FIRST, SECOND)


def test_a_file_with_the_wrong_checksum_is_discarded(hub):
    hub.faults[FIRST] = [corrupt]
    assert "does not have the checksum" in refusal("pull", NAME)
    assert_holds(hub)


def test_a_spoilt_beginning_is_downloaded_again(hub):
    interrupted_pull(hub)
    (hub.folder / next(iter(stored(hub)))).write_bytes(bytes(1000))
    succeed("pull", NAME)
    assert hub.storage.ranges(FIRST) == [None, "bytes=1000-", None]
    assert_holds(hub, FIRST, SECOND)


def test_a_new_upload_is_never_mixed_with_the_old(hub):
    succeed("pull", NAME)
    old = stored(hub)
    hub.files |= {name: hub.files[name] + b"new" for name in (FIRST, SECOND)}
    interrupted_pull(hub, SECOND)
    assert stored(hub).items() > old.items()
    hub.files[SECOND] += b"er"
    succeed("pull", NAME)
    assert hub.storage.ranges(SECOND) == [None] * 3
    assert_holds(hub, FIRST, SECOND)


def test_a_sign_in_page_does_not_spoil_what_has_come(hub):
    interrupted_pull(hub)
    begun = stored(hub)
    hub.faults[FIRST] = [lambda handler, _: handler.send(200, b"<html>" * 999)]
    assert "sent something else" in refusal("pull", NAME)
    assert stored(hub) == begun
    hub.faults["api"] = [refuse(200)]
    assert "is not the hub's" in refusal("pull", NAME)


@not_under_wine("a limit on files' sizes")
def test_the_disk_is_checked_first_and_a_failed_write_resumes(hub):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    hub.listed[SECOND] = {"size": 2**46}
    claim = {"Content-Range": f"bytes 0-65535/{2**46}"}
    hub.faults["header"] = [Handler.send_file] * 2 + [lambda handler, data: handler.send(206, data.ljust(65536), claim)]
    assert "needs 70368.8 GB more" in refusal("pull", NAME)
    assert not hub.storage.ranges()
    hub.listed.clear()
    assert "File too large" in refusal("pull", NAME, preexec_fn=limit_files)
    succeed("pull", NAME)
    assert hub.storage.ranges(FIRST) == [None, "bytes=4096-"]


@pytest.mark.parametrize("is_stored", [False, True], ids=["variable", "file"])
def test_the_token_follows_a_redirect_only_within_the_hub(hub, home, monkeypatch, is_stored):
    hub.token = "hf_mine"
    assert "needs HF_TOKEN" in refusal("pull", NAME)
    hub.requests.clear()
    if is_stored:
        (home / ".cache/huggingface").mkdir(parents=True)
        (home / ".cache/huggingface/token").write_bytes(b"hf_mine\r\n")
    else:
        monkeypatch.setenv("HF_TOKEN", "hf_mine")
    hub.faults[FIRST] = [cut(100)]
    assert "hf_mine" not in succeed("pull", "owner/former:Q2_0").stderr
    assert {request.authorization for request in hub.requests} == {"Bearer hf_mine"}
    assert {request.authorization for request in hub.storage.requests} == {None}


@not_under_wine("curl's variables")
def test_proxies_are_used_unless_the_host_is_exempt(hub, monkeypatch):
    with Proxy(hub, hub.storage) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        succeed("pull", NAME)
        assert len(proxy.requests) == len(hub.requests) + len(hub.storage.requests)
        proxy.requests.clear()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        succeed("pull", NAME)
        assert not proxy.requests
    assert_holds(hub, FIRST, SECOND)


@not_under_wine("curl's variables")
def test_a_secure_hub_needs_a_trusted_certificate_and_may_not_point_to_an_insecure_host(hub, monkeypatch):
    making = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-keyout", "key", "-out", "certificate"], capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate", "key")
    with Hub(hub.storage, tls) as secure, Proxy() as refusing:
        monkeypatch.setenv("HF_ENDPOINT", secure.url)
        assert "CURL_CA_BUNDLE" in refusal("pull", NAME)
        monkeypatch.setenv("CURL_CA_BUNDLE", "certificate")
        assert f"{hub.storage.url}, which is not secure" in refusal("pull", NAME)
        assert not hub.storage.requests
        monkeypatch.setenv("https_proxy", refusing.url)
        assert "check https_proxy" in refusal("pull", NAME)


def test_refusals_name_their_remedy(hub):
    assert "check the name" in refusal("pull", "owner/absent")
    assert "check --revision" in refusal("pull", NAME, "--revision", "refs/pr/1")
    assert hub.requests[-1].path.endswith("/revision/refs%2Fpr%2F1")
    assert "OWNER/REPO:QUANT" in refusal("pull", "owner/../model", status=2)
    hub.faults[FIRST] = [refuse(403, {"X-Error-Code": "GatedRepo"}), refuse(302, {"Location": f"file://{MODEL}"})]
    assert "accept the model's terms" in refusal("pull", NAME)
    assert "not secure" in refusal("pull", NAME)
    hub.faults[FIRST] = [refuse(302, {"Location": FIRST.split("/")[1].replace(" ", "%20")})] * 11
    assert "redirects more than 10 times" in refusal("pull", NAME)
    hub.listed[SECOND] = {"lfs": {"oid": "*" * 64}}
    assert "accept the model's terms" in refusal("pull", NAME)
    hub.listed[SECOND] = {"path": "../tiny-Q2_0.gguf"}
    assert "outside the model's folder" in refusal("pull", NAME)
    del hub.files[SECOND]
    assert "only 1 of the 2 shards" in refusal("pull", NAME)


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [("HF_ENDPOINT", "a mirror", 2), ("HF_TOKEN", "a\nb", 2), ("HF_HUB_OFFLINE", "1", 1)],
)
def test_a_variable_that_prevents_the_download_is_named(hub, monkeypatch, name, value, status):
    monkeypatch.setenv(name, value)
    assert name in refusal("pull", NAME, status=status)
    assert not hub.requests


def test_the_smallest_draft_head_comes_with_a_model_that_can_use_it(hub):
    hub.files[HEAD] = (MODELS / "mtp-tiny-qwen4exp-shared.gguf").read_bytes()
    hub.files["MTP/mtp-tiny-Q8_0.gguf"] = (MODELS / "mtp-tiny-qwen4exp.gguf").read_bytes()
    succeed("pull", "owner/model:IQ2_0")
    assert_holds(hub, "tiny-IQ2_0.gguf")
    assert f"drafting with {hub.folder / HEAD}" in succeed("run", "owner/model:UD-Q8_K_XL", *ANSWER).stderr
    assert_holds(hub, "tiny-IQ2_0.gguf", "tiny-UD-Q8_K_XL.gguf", HEAD)
    assert f'mtp = "{hub.folder / HEAD}"' in succeed("config", MODEL, "--mtp", "owner/model:MTP").stdout


def test_the_vision_tower_comes_with_a_model_that_can_use_it(hub):
    hub.files["mmproj-BF16.gguf"] = TOWER.read_bytes()
    succeed("pull", "owner/model:IQ2_0")
    assert_holds(hub, "tiny-IQ2_0.gguf")
    log = succeed("run", "owner/model:UD-Q8_K_XL", *ANSWER, "--image", VISION / "wide.png").stderr
    assert f"seeing images with {hub.folder / 'mmproj-BF16.gguf'}" in log


def test_the_published_draft_head_comes_where_the_repository_has_none(hub):
    assert f"--mtp {PUBLISHED}:MTP" in succeed("pull", "owner/model:UD-Q8_K_XL").stderr
    hub.storage.published[HEAD] = (MODELS / "mtp-tiny-qwen4exp-shared.gguf").read_bytes()
    assert "none there fits" in succeed("pull", NAME).stderr
    assert not hub.storage.ranges(HEAD)
    succeed("pull", "owner/model:UD-Q8_K_XL")
    assert f"drafting with {hub.folder / HEAD}" in succeed("run", "owner/model:UD-Q8_K_XL", *ANSWER).stderr


def test_files_that_are_no_models_are_neither_offered_nor_chosen(hub, tmp_path):
    hub.files |= write_companions(tmp_path)
    assert "could be 3 models" in refusal("pull", "owner/model")
    assert "has no model lora" in refusal("pull", "owner/model:lora")
    succeed("pull", NAME)
    assert_holds(hub, FIRST, SECOND)


@pytest.mark.parametrize(
    ("keys", "tensors", "cause"),
    [
        ({"general.architecture": "novel"}, {}, "novel"),
        ({"llama.attention.sliding_window": 8}, {}, "sliding_window"),
        ({"tokenizer.ggml.model": "llama"}, {}, "SentencePiece"),
        ({}, {"blk.0.ffn_up.scale": np.ones(1, np.float32)}, "ffn_up.scale"),
        ({}, {"output.weight": np.ones((384, 64), np.float64)}, "unsupported type"),
    ],
)
def test_a_model_that_cannot_run_is_refused_from_its_header(hub, tmp_path, keys, tensors, cause):
    hub.files["odd-Q5_0.gguf"] = write_gguf(tmp_path / "odd.gguf", "tiny-llama", keys, tensors)
    assert cause in refusal("pull", "owner/model:Q5_0")
    assert not hub.storage.ranges()


def test_the_header_of_every_shard_is_checked_first(hub):
    hub.files[SECOND] = hub.files[SECOND][:-100]
    assert "truncated" in refusal("pull", NAME)
    assert not hub.storage.ranges()


def test_a_long_header_is_read_in_pieces_from_a_server_that_cuts_or_ignores_them(hub, tmp_path):
    hub.files["long-Q5_0.gguf"] = write_gguf(
        tmp_path / "long.gguf", "tiny-llama", {"general.description": "a" * 300_000}
    )
    hub.faults["header"] = [cut(100), ignore_range(), cut(5000), ignore_range()]
    succeed("pull", "owner/model:Q5_0")
    assert_holds(hub, "long-Q5_0.gguf")


def test_run_and_serve_download_a_name_once_and_other_commands_never(hub):
    assert f"`strata pull {NAME}`" in refusal("plan", NAME)
    assert "no such file" in refusal("run", "owner/model.gguf")
    assert "no such file" in refusal("run", MODEL, "--mtp", "owner/model")
    assert f"# Model: {NAME}" in succeed("config", NAME).stdout
    assert not hub.requests
    answer = succeed("run", NAME, *ANSWER).stdout
    assert answer == succeed("run", MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf", *ANSWER).stdout
    hub.requests.clear()
    with Server(model="owner/model") as server:
        assert server.text()
    assert "general.architecture" in succeed("inspect", NAME.upper()).stdout
    assert not hub.requests


def test_a_checkpoint_is_converted_and_one_that_cannot_be_is_refused_before_its_weights(hub, tmp_path):
    checkpoint = write_checkpoint(tmp_path / "model", shards=2)
    hub.files.clear()
    hub.files |= {path.name: path.read_bytes() for path in checkpoint.iterdir()}
    config = hub.files["config.json"]
    hub.files["config.json"] = config.replace(b"llama", b"gemma")
    assert "cannot be converted" in refusal("pull", "owner/model")
    assert not hub.storage.requests
    hub.files["config.json"] = config
    tokenizer = hub.files["tokenizer.json"]
    hub.files["tokenizer.json"] = tokenizer.replace(b'"BPE"', b'"Unigram"')
    assert "is not supported" in refusal("pull", "owner/model")
    assert not hub.storage.requests
    hub.files["tokenizer.json"] = tokenizer
    assert succeed("pull", "owner/model").stdout == f"{hub.folder / 'model.gguf'}\n"
    succeed("convert", checkpoint, "--out", tmp_path / "expected.gguf")
    assert stored(hub)["model.gguf"] == (tmp_path / "expected.gguf").read_bytes()
    assert "converting" not in succeed("pull", "owner/model").stderr
    assert "  owner/model\n" in succeed(*LIST_MODELS).stdout
