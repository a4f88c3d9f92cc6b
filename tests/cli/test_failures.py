"""A file or a plugin that cannot be used gives one message that names it."""

import shutil

import pytest
from harness import BUILD, MODEL, MODELS, ON_CPU, failure_message, not_under_wine, plugin_name, run

COMMANDS = {
    "run": (*ON_CPU, "-p", "Hello"),
    "serve": (*ON_CPU, "--port", 0),
    "logits": (*ON_CPU, "--tokens", "1,2", "--out", "logits.f32"),
}
DAMAGE = {
    "empty": (lambda data: b"", "empty"),
    "not a model": (lambda data: b"<html>Not found</html>" * 9, "GGUF"),
    "cut in its header": (lambda data: data[:900], "truncated"),
    "cut in its tensors": (lambda data: data[:-900], "truncated"),
    "a later version": (lambda data: data[:4] + b"\x63" + data[5:], "version 99"),
    "another architecture": (lambda data: data.replace(b"qwen4exp", b"mystery9"), "mystery9"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_model_is_named(command, tmp_path):
    assert "absent.gguf" in failure_message(command, "absent.gguf", *COMMANDS[command], cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", DAMAGE)
def test_an_unusable_model_is_named_with_the_cause(command, kind, tmp_path):
    damage, cause = DAMAGE[kind]
    (tmp_path / "bad.gguf").write_bytes(damage(MODEL.read_bytes()))
    message = failure_message(command, "bad.gguf", *COMMANDS[command], cwd=tmp_path)
    assert "bad.gguf" in message
    assert cause in message


def test_a_missing_shard_is_named(tmp_path):
    first = shutil.copy(MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf", tmp_path)
    assert "mixed-00002-of-00002.gguf" in failure_message("run", first, *COMMANDS["run"])


def test_a_named_backend_never_becomes_another():
    assert plugin_name("absent") in failure_message("run", MODEL, "-p", "Hello", "--backend", "absent")
    assert plugin_name("absent") in failure_message("devices", "--backend", "absent")


@not_under_wine("a test's plugin")
def test_a_plugin_of_another_major_version_is_refused():
    folder = BUILD / "tests" / "plugins" / "other_major"
    message = failure_message("run", MODEL, "-p", "Hello", "--plugin-dir", folder, "--backend", "other_major")
    assert str(folder / "libstrata_other_major.so") in message
    assert "ABI 2.0, but this Strata speaks major version 1" in message


@not_under_wine("a test's plugin")
def test_devices_says_why_a_plugin_is_passed_over(tmp_path):
    (tmp_path / "libstrata_broken.so").write_text("no library")
    listing = run("devices", "--plugin-dir", tmp_path)
    assert listing.returncode == 0
    assert f"broken\n  plugin: {tmp_path}/libstrata_broken.so\n  passed over: " in listing.stdout
    assert run("devices", "--plugin-dir", tmp_path, "--backend", "broken").returncode == 1
