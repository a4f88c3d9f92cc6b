"""The program and the CPU plugin, under Wine."""

import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import termios
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import BINARY, MODEL, MODELS, ON_CPU, PATIENCE_S, Server, failure_message, fixture_case, succeed
from mock_hub import Hub, Storage, cut
from pictures import TOWER, noise
from PIL import Image

FIXTURES = ("tiny-qwen4exp", "tiny-qwen35", "tiny-qwen35moe", "tiny-qwen3moe", "tiny-granitemoe", "tiny-llama")
GREEDY = (*ON_CPU, "--precision", "f32", "--temperature", 0, "-n", 8, "--ignore-eos")
SYSTEM_DLLS = r"(api-ms-win-crt-.*|advapi32|bcrypt|dxgi|kernel32|mswsock|setupapi|shell32|winhttp|ws2_32)\.dll"


def on_linux(*arguments):
    return subprocess.check_output([BINARY, *map(str, arguments)], stdin=subprocess.DEVNULL).decode()


def user_folder(name):
    return harness.windows_user() / "AppData" / name / "strata"


@contextmanager
def settings_file(text):
    path = user_folder("Roaming") / "config.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-16")
    try:
        yield
    finally:
        path.unlink()


def test_the_package_needs_only_what_windows_has(on_windows):
    for binary in (on_windows / "strata.exe", *on_windows.glob("lib/strata/*.dll")):
        needed = re.findall(r"DLL Name: (\S+)", subprocess.check_output(["objdump", "-p", binary], text=True))
        assert needed and [name for name in needed if not re.fullmatch(SYSTEM_DLLS, name.lower())] == []
    assert (on_windows / "include/strata/plugin.h").exists() and (on_windows / "share/doc/strata/README.md").exists()


def test_the_cpu_plugin_conforms(on_windows):
    table = succeed("check-plugin", on_windows / "lib/strata/strata_cpu.dll").stdout
    passed, failed = map(int, re.search(r"^all +(\d+) +(\d+)", table, re.MULTILINE).groups())
    assert (passed > 1000, failed) == (True, 0)


@pytest.mark.parametrize("name", FIXTURES)
def test_the_fixtures_logits(name):
    model, ids, expected = fixture_case(name)
    succeed("logits", model, "--tokens", ids, "--out", "logits.f32", "--precision", "f32", *ON_CPU)
    np.testing.assert_allclose(harness.read_logits("logits.f32"), expected, atol=1e-3)


def test_experts_come_from_the_disk_by_unbuffered_reads():
    question = ("run", MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf", *GREEDY, "-p", "Hello " * 40)
    assert succeed(*question, "--expert-cache", 8, "--resident-budget-gib", 0.001).stdout == on_linux(*question)


def test_paths_with_spaces_and_other_scripts_and_over_260_characters():
    folder = Path("my models", "Модели 語" + "x" * 150, "y" * 150).absolute()
    folder.mkdir(parents=True)
    (folder / "é.txt").write_text("Zürich 🌧\r\n", encoding="utf-16")
    question = ("run", shutil.copy(MODEL, folder / "模型.gguf"), *GREEDY, "--prompt-file", folder / "é.txt")
    assert succeed(*question).stdout == on_linux(*question)
    assert "語.gguf" in failure_message("inspect", "語.gguf")


@pytest.mark.parametrize("extension", ["png", "jpg", "webp", "gif"])
def test_images(extension):
    noise(1).save(f"a.{extension}")
    assert Image.open(f"a.{extension}").width == 128
    question = ("run", MODEL, *GREEDY, "--mmproj", TOWER, "--image", f"a.{extension}", "-p", "What?")
    assert succeed(*question).stdout == on_linux(*question)


def test_a_server_round_trip_and_conversations_that_cross_systems(monkeypatch):
    flags = ("--precision", "f32", "--max-context", 512, "--conversation-dir", "kept")
    flags += ("--conversation-cache-min-free-mib", 0, "--no-learn-profile")
    history, windows = list(range(100, 180)), harness.PROGRAM
    with Server(*flags) as server, ThreadPoolExecutor() as clients:
        expected = server.text(prompt=history)
        assert set(clients.map(lambda _: server.text(prompt=history), range(6))) == {expected}
        assert (
            "".join(
                event["choices"][0]["text"] for event in harness.stream_events(server.post(prompt=history, stream=True))
            )
            == expected
        )
        form = {"type": "json_schema", "schema": {"type": "string", "pattern": r"^\p{Lu}{2}$"}}
        assert json.loads(server.text(response_format=form, ignore_eos=False, max_tokens=40)).isupper()
        assert b"<title>Strata" in server.request("GET", "/").read()
        assert "--port" in failure_message("serve", MODEL, "--port", server.port)
        server.occupy().close()
        server.call("/unload")
        assert server.text(prompt=history) == expected
        server.process.send_signal(signal.SIGINT)
        assert server.wait() == 0
    for program, cached in (((BINARY,), 80), (windows, 81)):
        monkeypatch.setattr(harness, "PROGRAM", program)
        with Server(*flags) as server:
            assert server.cached_tokens(history := [*history, 7]) >= cached
            server.process.send_signal(signal.SIGINT)
            assert server.wait() == 0


def test_an_idle_server_leaves_the_processor_alone():
    def busy_ticks():
        return sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    with Server() as server:
        server.text()
        before = busy_ticks()
        time.sleep(1)
        assert 0 < before <= busy_ticks() < before + 20


def test_downloads_and_settings_are_in_the_users_folders(monkeypatch):
    with Storage() as storage, Hub(storage) as hub:
        hub.files["tiny-Q8_0.gguf"] = MODEL.read_bytes()
        hub.faults["tiny-Q8_0.gguf"].append(cut(3_000_000))
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "secret")
        succeed("pull", "owner/model")
        succeed("pull", "owner/model")
        assert len(storage.ranges("Q8_0.gguf")) == 2
        assert {request.authorization for request in storage.requests} == {None}
    downloaded = user_folder("Local") / "models/owner/model/tiny-Q8_0.gguf"
    assert downloaded.read_bytes() == MODEL.read_bytes()

    with settings_file("[model.'OWNER/*']\r\nmax-context = 77\r\n"), Server(model=None) as server:
        assert server.call("/load", model="owner/model")["max_model_len"] == 77
        server.stop()
    succeed("rm", "owner/model")
    assert not downloaded.parent.exists()


def test_launch_runs_a_script_as_npm_installs_it(tmp_path, monkeypatch):
    Path("codex.cmd").write_text("@echo %STRATA_KEY% %*\r\n@exit /b 7\r\n")
    monkeypatch.setenv("WINEPATH", f"Z:{tmp_path}")
    done = harness.run("launch", "codex", "--model", MODEL, *ON_CPU, "--port", 0, "--", "a & b")
    assert done.returncode == 7, done.stderr
    assert re.fullmatch(r'none "-c" "model=""tiny-qwen4exp""" .* "a & b"', done.stdout.strip())
    assert "$env:STRATA_KEY = 'none'" in succeed("launch", "codex", "--print", "--model", MODEL, "--port", 0).stdout


@pytest.mark.parametrize("table", ["Owner/Repo", r"~\AppData\*\repo" + "\\", "~/appdata/*/repo/"])
def test_a_table_finds_its_model_by_any_spelling_of_its_path(table):
    folder = user_folder("Local") / "models/owner/repo"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "m-Q2_0.gguf").touch()
    typed = rf"c:\USERS\{harness.windows_user().name}/appdata/local/strata\models\owner\repo"
    try:
        with settings_file(f"[model.'{table}']\nseed = 5"):
            assert "seed = 5" in succeed("config", typed).stdout
    finally:
        shutil.rmtree(folder)


def test_nul_is_no_settings_file():
    with settings_file("top-k = 7"):
        assert ["top-k = 7" in succeed("config", *flags).stdout for flags in ((), ("--config", "NUL"))] == [True, False]


def test_the_doctor(on_windows):
    report = succeed("doctor", "--backend", "cpu").stdout
    assert re.search(r"Windows \d+.*self-test +passed.*GB/s from RAM", report, re.DOTALL)
    assert on_windows.name not in report


class Console:
    def __init__(self, *arguments):
        self.screen, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        words = ["setsid", "--ctty", *harness.command_line(*arguments)]
        self.process = subprocess.Popen(words, stdin=device, stdout=device, stderr=device)
        os.close(device)

    def type(self, keys, until):
        if keys:  # Wine takes the terminal over only as it reads
            harness.wait_until(lambda: not termios.tcgetattr(self.screen)[3] & termios.ICANON)
        os.write(self.screen, keys.encode())
        shown = b""
        while until.encode() not in re.sub(rb"\x1b\[[\d;?]*\w| ", b"", shown):
            assert select.select([self.screen], [], [], PATIENCE_S)[0], shown
            shown += os.read(self.screen, 4096)
        return shown.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)


def test_the_terminal_chat_edits_lines_and_saves():
    with Console("run", MODEL, *GREEDY, "--stats", "--conversation-dir", "kept") as console:
        console.type("", until=">")
        console.type("/cleax\x7fr\r", until="anewconversation")
        console.type("Hé\r", until="reply:8tokens")
        console.type("/exit\r", until="/exit")
        assert console.process.wait(PATIENCE_S) == 0
    (saved,) = Path("kept").glob("*.strata-conversation")
    assert saved.stat().st_mode & 0o007 == 0  # as Wine shows that other users have no access


def test_a_double_click_serves_and_opens_the_page(tmp_path, monkeypatch):
    browser = tmp_path / "xdg-open"  # which Wine hands the address to
    browser.write_text(f'#!/bin/sh\necho "$1" >{tmp_path}/address.new\nmv {tmp_path}/address.new {tmp_path}/address\n')
    browser.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with settings_file("port = 0"), Console() as console:
        console.type("", until="serving")
        harness.wait_until(Path("address").exists)
        address = Path("address").read_text().strip()
        assert address.startswith("http://127.0.0.1:")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
            assert b"<title>Strata" in page.read()


def test_after_a_double_click_an_error_waits_to_be_read():
    with settings_file("port = 'high'"), Console() as console:
        assert "port" in console.type("", until="PressEntertoclose")
        assert console.process.poll() is None
