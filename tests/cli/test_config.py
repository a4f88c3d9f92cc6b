"""The settings file in its usual place, `strata config`, shell completion and the systemd unit."""

import configparser
import re
import shlex
import shutil
import subprocess

import pytest
from harness import BINARY, MODEL, ROOT, Server, failure_message, not_under_wine, succeed


def write_settings(folder, text):
    file = folder / "strata/config.toml"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def effective(*arguments):
    """Each setting's value and origin."""
    lines = re.findall(r"^(\S+) = (.*?) +# (.*)$", succeed("config", *arguments).stdout, re.MULTILINE)
    return {name: (value, origin) for name, value, origin in lines}


@not_under_wine("XDG folders")
def test_the_first_of_the_usual_files_counts_unless_one_is_named(home, monkeypatch):
    assert effective()["top-k"] == ('"auto"', "default")
    for top_k, folder in enumerate([home.parent / "etc", home / ".config"]):
        file = write_settings(folder, f"\ntop-k = {top_k}")
        assert effective()["top-k"] == (str(top_k), f"{file}:2")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "moved"))
    write_settings(home / "moved", "top-k = 7")
    assert effective()["top-k"][0] == "7"
    assert effective("--config", "/dev/null")["top-k"] == ('"auto"', "default")


def test_flags_win_over_later_tables_which_win_over_earlier_ones_and_the_top(home):
    lines = ["seed = 1", "spec = 1", "top-k = 1", "port = 1", '[model."tiny-*"]', "spec = 2", "top-k = 2", "port = 2"]
    lines += ['[model."*.gguf"]', "top-k = 3", "port = 3", "[model.other]", "seed = 9"]
    file = write_settings(home / ".config", "\n".join(lines))
    values = effective(MODEL, "--port", 4)
    assert [values[name] for name in ("seed", "spec", "top-k", "port")] == [
        ("1", f"{file}:1"),
        ("2", f"{file}:6"),
        ("3", f"{file}:10"),
        ("4", "command line"),
    ]
    assert f'[model."other"] at {file}:12 is for another model' in succeed("config", MODEL).stdout


@pytest.mark.parametrize(
    "table", ["Owner/Repo", "owner/repo:q2_0", "m-Q2_0", "m-Q2_0-00001-of-00001.gguf", "~/.cache/*/repo/"]
)
@not_under_wine("XDG folders")
def test_a_table_finds_its_model_however_that_is_passed(home, table):
    model = home / ".cache/strata/models/owner/repo/m-Q2_0-00001-of-00001.gguf"
    model.parent.mkdir(parents=True)
    model.touch()
    write_settings(home / ".config", f'[model."{table}"]\nseed = 5')
    for argument in ("owner/repo", model.relative_to(home), model.parent):
        assert effective(argument)["seed"][0] == "5"
    assert effective(MODEL)["seed"][0] == '"random"'


def test_tables_need_no_home(home, monkeypatch):
    file = write_settings(home, '[model."*"]\nseed = 5')
    monkeypatch.delenv("HOME")
    assert effective(MODEL, "--config", file)["seed"][0] == "5"


def test_what_config_prints_reads_back_the_same_and_hides_the_key(home):
    flags = ["--system", 'a "b"\n\\ \x1b é', "--stop", "x", "--stop", "y", "--devices", "cpu,cpu", "--no-kv-grow"]
    flags += ["--prefill", "auto:512", "--device-memory-mib", "100,auto", "--top-p", 0.25, "--api-key", "secret"]
    write_settings(home / ".config", "[plugin.cpu]\nthreads = 3")
    printed = succeed("config", *flags).stdout
    assert "secret" not in printed
    (home / "printed.toml").write_text(printed)
    before, after = effective(*flags), effective("--config", "printed.toml")
    assert {name: value for name, (value, _) in before.items()} == {name: value for name, (value, _) in after.items()}
    assert (after["prefill"][0], after['"threads"'][0]) == ('"auto:512"', '"3"')


@not_under_wine("systemd")
def test_the_units_command_serves_the_default_model_with_its_table(home):
    unit = configparser.ConfigParser()
    unit.read(ROOT / "packaging/strata.service")
    _, *arguments = shlex.split(unit["Service"]["ExecStart"])
    write_settings(home / ".config", "default-modl = 'a'")
    assert "default-model" in failure_message(*arguments, status=unit.getint("Service", "RestartPreventExitStatus"))
    write_settings(
        home / ".config", f"default-model = '{MODEL}'\napi-key = 'old'\n[model.{MODEL.stem}]\nmax-context = 77"
    )
    (home / "key").write_text("new\r\n", encoding="utf-16")
    with Server("--api-key-file", "key", arguments=arguments, key="new") as server:
        assert b'"max_model_len":77' in server.request("GET", "/v1/models").read()


# Each prints what its shell would offer at the end of $LINE.
ASK_SHELL = {
    "bash": """source <(strata completion bash); COMP_LINE=$LINE COMP_POINT=${#LINE}; word=${LINE##* }
               _strata strata "${word##*[:=]}"; printf '%s\\n' "${COMPREPLY[@]/#/${word%"${word##*[:=]}"}}" """,
    "zsh": """compdef() {}; _files() {}; compset() {}; compadd() { shift; print -l -- $@ }
              source <(strata completion zsh); words=("${(@s: :)LINE}"); CURRENT=$#words; _strata; true""",
    "fish": "strata completion fish | source; complete -C $LINE",
}


@pytest.mark.parametrize("shell", ASK_SHELL)
@not_under_wine("Linux's shells")
def test_a_shell_completes_commands_flags_values_and_models(home, monkeypatch, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    model = home / ".cache/strata/models/owner/repo/m-Q2_0.gguf"
    model.parent.mkdir(parents=True)
    model.touch()
    monkeypatch.setenv("PATH", str(BINARY.parent), prepend=":")
    for line, expected in {
        "strata p": {"perplexity", "plan", "pull"},
        "strata serve m --por": {"--port"},
        "strata run m --no-kv": {"--no-kv-grow"},
        "strata run m --precision ": {"f32", "fast"},
        "strata run m --kv=i": {"--kv=int8"},
        "strata run owner/repo:Q": {"owner/repo:Q2_0"},
    }.items():
        monkeypatch.setenv("LINE", line)
        done = subprocess.run([shell, "-c", ASK_SHELL[shell]], capture_output=True, text=True, check=True)
        assert set(done.stdout.split()) == expected, done.stderr
