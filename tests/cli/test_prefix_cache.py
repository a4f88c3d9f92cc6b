"""The settings of speculative decoding and of the prefix cache."""

import re
import signal
import time

from harness import MODEL, MODELS, ON_CPU, Server, failure_message, not_under_wine, succeed

EXACT = ("--precision", "f32", "--max-context", 512)
HISTORY = list(range(100, 160))


def test_drafts_are_on_by_default_and_do_not_change_the_answer():
    def answer(*flags):
        greedy = ("--raw", "-p", "Hello", "-n", 40, "--temperature", 0, "--ignore-eos", "--stats")
        done = succeed("run", MODEL, *ON_CPU, *EXACT, *greedy, *flags)
        return done.stdout, bool(re.search(r"drafts: \d+ of \d+ accepted", done.stderr))

    plain, drafted = answer("--spec", 0)
    assert not drafted
    assert answer() == (plain, True)
    assert answer("--mtp", MODELS / "mtp-tiny-qwen4exp-shared.gguf", "--mtp-norm", "per-stream") == (plain, True)
    assert answer("--spec-min-p", 1, "--suffix-draft", 0) == (plain, False)
    assert answer("--mtp-max-t", 0, "--suffix-draft", 0) == (plain, False)


def test_a_draft_head_that_was_asked_for_must_exist():
    assert "absent.gguf" in failure_message("run", MODEL, *ON_CPU, "-p", "Hello", "--mtp", "absent.gguf")


def test_a_side_request_does_not_cost_a_conversation_its_state():
    for slots, cached in [(4, len(HISTORY)), (0, 0)]:
        with Server(*EXACT, "--conversation-cache-slots", slots, "--conversation-cache-min-free-mib", 0) as server:
            assert server.cached_tokens(HISTORY) == server.cached_tokens([7, 8, 9]) == 0
            assert server.cached_tokens([*HISTORY, 1, 2]) == cached


def test_a_conversation_survives_a_restart(tmp_path):
    for cached in (0, len(HISTORY)):
        with Server(*EXACT, "--conversation-dir", tmp_path, "--conversation-cache-min-free-mib", 0) as server:
            assert server.cached_tokens(HISTORY + [1, 2] * bool(cached)) == cached
            server.stop()


@not_under_wine("SIGHUP")
def test_a_terminal_that_closes_saves_the_conversation(tmp_path):
    flags = (*EXACT, "--conversation-dir", tmp_path)
    with Server(*flags, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as server:
        server.cached_tokens(HISTORY)
        while server.process.poll() is None:  # the system sends one, and so does the shell
            server.process.send_signal(signal.SIGHUP)
            time.sleep(0.001)
        assert server.wait() == 0
    with Server(*flags, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as server:
        server.process.send_signal(signal.SIGHUP)  # as under nohup
        assert server.cached_tokens([*HISTORY, 1, 2]) == len(HISTORY)
