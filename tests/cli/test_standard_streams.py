"""Piped input beside a prompt, and streams that are closed or stuck."""

import re
import subprocess

import pytest
from harness import MODEL, ON_CPU, PATIENCE_S, Server, command_line, not_under_wine, succeed, tokenize

ANSWER = ("run", MODEL, *ON_CPU, "--precision", "f32", "--temperature", 0, "-n", 12, "--ignore-eos")


@pytest.mark.parametrize(("flags", "joined"), [((), "Text.\n\nSum up."), (("--raw",), "Text.Sum up.")])
def test_piped_input_goes_before_the_prompt(tmp_path, flags, joined):
    (tmp_path / "prompt").write_text("Sum up.")
    expected = succeed(*ANSWER, *flags, "-p", joined).stdout
    assert expected != succeed(*ANSWER, *flags, "-p", "Sum up.").stdout
    for prompt in (("-p", "Sum up."), ("--prompt-file", tmp_path / "prompt")):
        assert succeed(*ANSWER, *flags, *prompt, stdin="Text.").stdout == expected


def test_input_that_is_the_prompt_file_is_read_once(tmp_path):
    (tmp_path / "prompt").write_text("Text.")
    for name in ("-", "/dev/stdin"):
        with (tmp_path / "prompt").open() as file:
            printed = subprocess.check_output(command_line("tokenize", MODEL, "--prompt-file", name), stdin=file)
        assert list(map(int, printed.split(b","))) == tokenize("Text.")


@not_under_wine("a pipe that can be peeked at")
def test_a_slow_pipe_is_waited_for_with_a_notice():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command_line("tokenize", MODEL, "-p", " then"), text=True, **pipes) as process:
        assert "</dev/null" in process.stderr.readline()
        printed = process.communicate("Late", PATIENCE_S)[0]
    assert list(map(int, printed.split(","))) == tokenize("Late then")


@not_under_wine("closed descriptors")
def test_no_file_takes_the_place_of_a_closed_stream(tmp_path):
    def run_with(redirection, *arguments):
        shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
        subprocess.run([*shell, *command_line(*arguments)], check=True, timeout=PATIENCE_S)

    for name, redirection in (("open", "2>/dev/null"), ("closed", "<&- >&- 2>&-"), ("no errors", "2>&-")):
        run_with(redirection, "logits", MODEL, *ON_CPU, "--tokens", "1,2,3", "--out", tmp_path / name)
        assert (tmp_path / name).read_bytes() == (tmp_path / "open").read_bytes()
    run_with("<&-", *ANSWER, "-p", "Hi")


@pytest.mark.parametrize(("requests", "is_whole"), [(600, True), (45000, False)])
def test_a_server_goes_on_while_nobody_reads_its_log(requests, is_whole):
    with Server(reads_log=False, pipesize=4096) as server:
        try:
            connection = server.connect()
            for _ in range(requests):
                connection.request("GET", "/nowhere")
                assert b"error" in connection.getresponse().read()
            connection.close()
            assert server.text()
        finally:
            server.read_log()
        log = server.stop()
    left_out = sum(map(int, re.findall(r"(\d+) messages are left out", log)))
    assert (left_out == 0) == is_whole
    assert requests <= log.count(" 404") + left_out <= requests + 2  # the completion's line, and the signal's
