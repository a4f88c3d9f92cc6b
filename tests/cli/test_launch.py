"""`strata launch`, with stand-ins for the agents, and `strata doctor`."""

import json
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import tomllib
from faulty_plugin import Orders, install_faulty_plugin
from harness import BUILD, MODEL, MODELS, ON_CPU, Server, command_line, failure_message, not_under_wine, run, succeed
from mock_hub import Loopback

# It asks the server as the real one would, and tells what it was given.
AGENT = """
import json, os, re, signal, sys, urllib.request
given = " ".join([*sys.argv, os.environ.get("OPENCODE_CONFIG_CONTENT", "")])
request = urllib.request.Request(re.search(r"http://[0-9.:]+", given)[0] + "/v1/models", None, {"x-api-key": "key"})
models = json.load(urllib.request.urlopen(request))["data"]
print(json.dumps({"words": sys.argv[1:], "variables": dict(os.environ), "models": models}), flush=True)
if "wait" in sys.argv:
    signal.pause()
sys.exit(7)
"""


@pytest.fixture
def agents(home, tmp_path, monkeypatch):
    for name in ("claude", "codex", "opencode"):
        (tmp_path / name).write_text(f"#!{sys.executable}{AGENT}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def launch(client, *arguments):
    done = run("launch", client, *ON_CPU, "--api-key", "key", *arguments)
    assert done.returncode == 7, done.stderr
    return json.loads(done.stdout), done.stderr


@not_under_wine("agents that are Python scripts")
def test_an_agent_gets_a_server_of_its_own_and_its_arguments(agents, home, port, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for another service")
    flags = ("--model", MODEL, "--port", port, "--max-context", 512)
    told, said = launch("claude", *flags, "--", "--help", "a b", "--")
    variables = told["variables"]
    assert told["words"][-3:] == ["--help", "a b", "--"]
    assert (variables["ANTHROPIC_MODEL"], variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]) == (MODEL.stem, "512")
    assert (variables["ANTHROPIC_AUTH_TOKEN"], variables.get("ANTHROPIC_API_KEY")) == ("key", None)
    assert "GET /v1/models" not in said
    assert "GET /v1/models 200" in (home / ".cache/strata/launch.log").read_text()

    told, _ = launch("codex", *flags)
    settings = tomllib.loads("\n".join(told["words"][1::2]))
    assert (settings["model"], settings["model_context_window"]) == (MODEL.stem, 512)
    assert told["variables"][settings["model_providers"]["strata"]["env_key"]] == "key"

    told, _ = launch("opencode", *flags)
    provider = json.loads(told["variables"]["OPENCODE_CONFIG_CONTENT"])["provider"]["strata"]
    assert provider["models"][MODEL.stem]["limit"]["context"] == 512
    assert [path.name for path in home.iterdir()] == [".cache"]


@not_under_wine("agents that are Python scripts")
def test_a_running_server_is_used_if_it_has_the_model(agents):
    with Server("--api-key", "key", "--model-name", "mine", "--max-context", 300, key="key") as server:
        for choice in ((), ("--model", MODEL)):
            told, _ = launch("claude", "--port", server.port, *choice)
            assert (told["variables"]["ANTHROPIC_MODEL"], told["models"][0]["max_model_len"]) == ("mine", 300)
        flags = ("launch", "codex", "--port", server.port)
        assert "key" in failure_message(*flags)
        assert "another model" in failure_message(*flags, "--api-key", "key", "--model", MODELS / "tiny-llama.gguf")
        printed = succeed("launch", "cline", "--print", "--port", server.port, "--api-key", "key").stdout
        assert "API Key: YOUR_KEY\nModel ID: mine\nContext Window Size: 300\n" in printed


@not_under_wine("agents that are Python scripts")
def test_another_program_on_the_port_never_sees_the_key(agents):
    with Loopback() as other:
        other.answer = lambda handler: handler.send(200, b"Welcome")
        assert "--port" in failure_message("launch", "claude", "--port", other.server_port, "--api-key", "key")
        assert [request.authorization for request in other.requests] == [None]


@not_under_wine("agents that are Python scripts")
def test_ctrl_c_belongs_to_the_agent_and_termination_reaches_it(agents, port):
    words = command_line("launch", "codex", *ON_CPU, "--model", MODEL, "--port", port, "--", "wait")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as launched:
        launched.stdout.readline()
        for number in (signal.SIGINT, signal.SIGINT, signal.SIGTERM):
            launched.send_signal(number)
        assert launched.wait() == 128 + signal.SIGTERM


@not_under_wine("agents that are Python scripts")
def test_print_starts_nothing_and_a_shell_reads_it_back(agents, home, port):
    model = shutil.copy(MODEL, home / "it's $(mine).gguf")
    flags = ("--print", *ON_CPU, "--model", model, "--port", port, "--max-context", 512)
    for client in ("claude", "codex", "opencode", "aider", "cline", "continue", "Open WebUI"):
        assert f"http://127.0.0.1:{port}" in succeed("launch", client, *flags).stdout
    script = 'claude() { printf %s "$ANTHROPIC_MODEL"; }; ' + succeed("launch", "claude", *flags).stdout
    assert subprocess.check_output(["/bin/bash", "-c", script], text=True) == model.stem


@not_under_wine("agents that are Python scripts")
def test_mistakes_are_explained(home, port, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert "no program codex" in failure_message("launch", "codex", "--port", port)
    assert "--print" in failure_message("launch", "cline", status=2)
    assert "opencode" in failure_message("launch", "vim", status=2)
    assert "--model" in failure_message("launch", "cline", "--print", "--port", port, status=2)


def test_the_doctor_reports_a_card_and_its_limits_without_personal_paths(home):
    plugins = home / "my plugins"
    plugins.mkdir()
    card = install_faulty_plugin(plugins, "faulty")
    card.pinned_limit_bytes = 300 * 2**20
    (plugins / "libstrata_damaged.so").write_text("no library")
    report = succeed("doctor", "--plugin-dir", plugins).stdout
    for fact in ("self-test   passed", "GB/s to the card", "pins only 256", "damaged plugin is passed over", "Disk "):
        assert fact in report
    assert not any(str(path) in report for path in (home, BUILD, "my plugins"))

    card.plan(Orders.LOSE_DEVICE, Orders.LAUNCHES, 1)
    done = run("doctor", "--plugin-dir", plugins, "--backend", "faulty")
    assert (done.returncode, "self-test   FAILED" in done.stdout, "planned loss" in done.stdout) == (1, True, True)


@pytest.mark.parametrize("fault", [Orders.CRASH, Orders.LOSE_DEVICE])
def test_an_untried_plugin_gives_way_to_the_cpu_until_it_passes_its_self_test(home, fault):
    card = install_faulty_plugin(home, "faulty")
    card.wants_self_test = 1
    question = ("run", MODEL, "--plugin-dir", home, "-p", "Hi", "-n", 1)
    card.plan(fault, Orders.LAUNCHES, 1)
    said = succeed(*question).stderr
    assert ("runs on the CPU" in said, "fails its self-test" in said) == (True, True)
    card.plan(Orders.FAIL, Orders.LAUNCHES, 0)
    assert "runs on the CPU" not in succeed(*question).stderr
    card.plan(fault, Orders.LAUNCHES, 1)
    assert "self-test" not in succeed("devices", "--plugin-dir", home).stdout
