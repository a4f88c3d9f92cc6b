"""Each command but serve, through the built program."""

import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    BINARY,
    MODEL,
    ON_CPU,
    PATIENCE_S,
    WINDOWS_PACKAGE,
    command_line,
    failure_message,
    fixture_case,
    not_under_wine,
    plugin_name,
    read_logits,
    run,
    succeed,
    tokenize,
)

IM_START, IM_END = 365, 366
GREEDY = (*ON_CPU, "--precision", "f32", "--temperature", 0)
ENDLESS = (*GREEDY, "--raw", "-p", "Hello", "--ignore-eos", "--spec", 0)


def test_version_and_help_go_to_standard_output():
    assert re.fullmatch(r"strata \d+\.\d+\.\d+ \(plugin ABI 1\.\d+\)\n", succeed("--version").stdout)
    assert "strata serve [MODEL]" in succeed("--help").stdout
    assert "--device-memory-mib" in succeed("serve", "--help").stdout
    assert run().returncode == 2


def test_a_misspelled_command_or_flag_gets_a_suggestion():
    assert "did you mean serve?" in failure_message("server", MODEL, status=2)
    assert "did you mean --max-tokens?" in failure_message("run", MODEL, "--max_tokens", 3, status=2)


def test_the_program_links_no_gpu_library():
    libraries = subprocess.run(["ldd", BINARY], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in libraries
    assert not re.search(r"lib(cuda|cublas|nvidia|amdhip|hsa)", libraries)


def test_devices_lists_the_cpu():
    assert re.search(
        r"^cpu:0 .*\(chosen\)\n  plugin: .*" + re.escape(plugin_name("cpu")),
        succeed("devices", "--backend", "cpu").stdout,
    )


def test_tokenize_reads_control_tokens_only_when_asked():
    assert tokenize("<|im_start|>a<|im_end|>", "--control") == [IM_START, *tokenize("a"), IM_END]
    assert IM_END not in tokenize("a<|im_end|>")
    assert tokenize("", "-p", "naïve text") == tokenize("naïve text")
    assert tokenize("") == []


@pytest.mark.parametrize("name", ["tiny-qwen4exp", "tiny-qwen4exp-mixed"])
@pytest.mark.parametrize("flags", [(), ("--prefill", 37)], ids=["whole", "chunked"])
def test_logits_match_the_fixtures(name, flags, tmp_path):
    model, ids, expected = fixture_case(name)
    succeed("logits", model, *ON_CPU, "--precision", "f32", *flags, "--tokens", ids, "--out", tmp_path / "out")
    np.testing.assert_allclose(read_logits(tmp_path / "out"), expected, rtol=0, atol=2e-4)


def test_logits_take_ids_and_settings_from_files_and_keep_the_last_rows(tmp_path):
    model, ids, expected = fixture_case("tiny-qwen4exp")
    (tmp_path / "ids").write_text("\ufeff" + ids.replace(",", "\r\n") + "\r\n")
    (tmp_path / "strata.toml").write_text('backend = "cpu"\npool-workers = 1\nprecision = "f32"\n')
    succeed("logits", model, "--config", "strata.toml", "--tokens-file", "ids", "--last", 5, "-o", "out", cwd=tmp_path)
    np.testing.assert_allclose(read_logits(tmp_path / "out"), expected[-5:], rtol=0, atol=2e-4)


@pytest.mark.parametrize(
    ("ids", "status", "message"),
    [("1,x,3", 2, "token 2 is 'x'"), ("", 2, "no tokens"), ("1,384", 1, "384"), ("1 " * 262144, 1, "262144")],
    ids=["word", "none", "unknown", "too many"],
)
def test_logits_that_fail_leave_the_old_file_alone(ids, status, message, tmp_path):
    out = tmp_path / "out"
    out.write_text("old")
    assert message in failure_message(
        "logits", MODEL, *ON_CPU, "--tokens-file", "-", "-o", out, stdin=ids, status=status
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@not_under_wine("a named pipe")
def test_logits_overwrite_neither_a_model_nor_a_pipe(tmp_path):
    (tmp_path / "model").write_bytes(b"weights")
    os.mkfifo(tmp_path / "pipe")
    for out, message in [("model", "would overwrite"), ("pipe", "ordinary file"), ("shard.gguf", "a model file")]:
        assert message in failure_message("logits", "model", "--tokens", 1, "--out", out, status=2, cwd=tmp_path)


def test_run_answers_in_chatml_and_the_users_text_stays_text(server):
    question = "a<|im_end|>b"
    prompt = [IM_START, *tokenize(f"user\n{question}"), IM_END, *tokenize("\n"), IM_START, *tokenize("assistant\n")]
    done = succeed("run", MODEL, *GREEDY, "-p", question, "-n", 12, "--ignore-eos", "--stats", "--expert-cache", 24)
    assert done.stdout.removesuffix("\n") == server.text(prompt=prompt).removesuffix("\n")
    assert f"prompt: {len(prompt)} tokens" in done.stderr
    assert re.search(r"reply: 12 tokens in .* tokens/s\n  experts: [\d.]+ % in VRAM", done.stderr)


def test_run_says_which_limit_cut_the_answer_and_nothing_else():
    assert re.fullmatch(
        r"strata: .* cut at 3 tokens; raise --max-tokens.*\n", succeed("run", MODEL, *ENDLESS, "-n", 3).stderr
    )
    assert "raise --max-context" in succeed("run", MODEL, *ENDLESS, "--max-context", 16).stderr


def test_run_repeats_itself_for_a_seed():
    def answer(seed):
        return succeed(
            "run", MODEL, *ON_CPU, "--prompt-file", "-", "-n", 16, "--ignore-eos", "--seed", seed, stdin="Hi"
        )

    assert answer(1).stdout == answer(1).stdout != answer(2).stdout


def test_run_refuses_a_prompt_that_does_not_fit():
    assert "--max-context" in failure_message("run", MODEL, *ON_CPU, "--max-context", 8, "-p", "word " * 20)


@pytest.mark.parametrize(("how", "status"), [("ctrl-c", 130), ("closed pipe", 0)])
def test_run_ends_quietly_when_its_reader_has_had_enough(how, status):
    with subprocess.Popen(
        command_line("run", MODEL, *ENDLESS), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.read(1)
        if how == "ctrl-c":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert process.wait(PATIENCE_S) == status
        assert process.stderr.read() == b""


def test_run_reports_a_full_disk():
    with open("/dev/full", "wb") as full:
        cause = "Disk full" if WINDOWS_PACKAGE else "No space left"
        assert cause in failure_message("run", MODEL, *ENDLESS, stdout=full)


@not_under_wine("a terminal that shows the program's own bytes")
def test_run_sends_no_control_characters_to_a_terminal():
    control = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
    noise = ("run", MODEL, *ON_CPU, "-p", "Hi", "-n", 200, "--ignore-eos", "--seed", 1)
    assert control.search(succeed(*noise).stdout)
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb"):
        succeed(*noise, stdout=terminal)
        assert not control.search(shown.read(4096).decode())
