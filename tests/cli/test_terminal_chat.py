"""`strata run` without a prompt, at a terminal and in a pipe."""

import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest
from agent_script import TEMPLATE, THINKING
from harness import ON_CPU, PATIENCE_S, command_line, failure_message, not_under_wine, run, succeed
from scripted_model import write_scripted_model

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"
PROMPT = "\x1b[?2004h> "
SCRIPT = {
    THINKING: "Hmm.\n</think>\n\nPardon?",
    "user\nHi" + THINKING: "A greeting.\nBe kind.\n</think>\n\nHello.",
    "Grüße" + THINKING: "German.\n</think>\n\nHallo.",
    "a\nb" + THINKING: "Count.\n</think>\n\nTwo lines.",
    "Codes" + THINKING: "A\x1b[2Jb\n</think>\n\nc\x1b]0;d\x07e\x9bf\rg",
}
UNIFORM = ("--temperature", 100, "--top-k", 0, "--top-p", 1, "--seed", 1)
ENDLESS = ("--ignore-eos", *UNIFORM, "--effort", "off", "--max-context", 30000)


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    model = write_scripted_model(tmp_path_factory.mktemp("model") / "chat.gguf", SCRIPT, TEMPLATE)
    return ("run", model, *ON_CPU, "--precision", "f32")


class Terminal:
    """The program on a terminal of its own, which turns Ctrl-C into a signal."""

    def __init__(self, *arguments):
        self.screen, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 200))
        self.settings = termios.tcgetattr(self.device)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        environment = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], "TERM": "xterm"}
        self.process = subprocess.Popen(["setsid", "--ctty", *command_line(*arguments)], env=environment, **streams)
        self.unread = b""

    def __enter__(self):
        self.read_until(PROMPT)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)
        os.close(self.device)

    def read_until(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.screen], [], [], PATIENCE_S)[0], self.unread
            self.unread += os.read(self.screen, 65536)
        shown, _, self.unread = self.unread.partition(text.encode())
        return shown.decode(errors="replace").replace("\r\n", "\n")

    def type(self, keys, until=PROMPT):
        os.write(self.screen, keys.encode())
        return self.read_until(until)

    def exit_status(self):
        status = self.process.wait(PATIENCE_S)
        assert termios.tcgetattr(self.device) == self.settings
        return status


@not_under_wine("libedit's terminal")
def test_lines_can_be_edited_recalled_continued_and_pasted(chat):
    with Terminal(*chat) as terminal:
        assert "Hallo." in terminal.type(f"Grüex\x7f{LEFT}ß\r")
        assert "Hello." in terminal.type("Hi\r")
        assert "Hallo." in terminal.type(f"{UP}{UP}\r")
        terminal.type("a\\\r", until=". ")
        assert "Two lines." in terminal.type("b\r")
        assert "Two lines." in terminal.type("\x1b[200~a\rb\x1b[201~\r")
        assert "/clear" in terminal.type("/help\r")
        terminal.type(CTRL_D, until="\n")
        assert terminal.exit_status() == 0


@not_under_wine("libedit's terminal")
def test_reasoning_is_dim_and_the_model_cannot_control_the_terminal(chat):
    with Terminal(*chat) as terminal:
        shown = terminal.type("Codes\r").partition("\x1b[?2004l")[2]
    assert "\x1b[2mThinking" in shown
    assert re.sub(r"\x1b\[22?m|\r\x1b\[K(\[.*?prompt)?", "", shown) == "Thinking:\n| A[2Jb\n\nc]0;defg\n\n"


@not_under_wine("libedit's terminal")
def test_ctrl_c_stops_a_reply_or_drops_a_line_and_sigterm_ends_the_chat(chat):
    with Terminal(*chat, *ENDLESS) as terminal:
        for _ in range(2):
            terminal.type("Go\r", until="\x1b[?2004l")
            terminal.read_until("e")
            assert "strata: stopped" in terminal.type(CTRL_C)
        terminal.type("unsent", until="unsent")
        terminal.type(CTRL_C)
        assert "a new conversation" in terminal.type("/clear\r")
        terminal.type("x", until="x")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_status() == 130


@not_under_wine("libedit's terminal")
def test_editing_goes_on_after_a_shell_has_had_the_terminal(chat):
    with Terminal(*chat) as terminal:
        terminal.type("/cle", until="/cle")
        termios.tcsetattr(terminal.device, termios.TCSANOW, terminal.settings)
        terminal.read_until("> /cle")
        assert not termios.tcgetattr(terminal.device)[3] & termios.ICANON
        assert "a new conversation" in terminal.type("ar\r")


@pytest.mark.parametrize("is_replying", [False, True])
@not_under_wine("libedit's terminal")
def test_closing_the_terminal_saves_the_conversation(chat, is_replying, tmp_path):
    with Terminal(*chat, *(ENDLESS if is_replying else ()), "--conversation-dir", tmp_path) as terminal:
        terminal.type("Hi\r", until="\x1b[?2004l")
        terminal.read_until("z" if is_replying else PROMPT)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), terminal.screen)  # which closes the terminal
        assert terminal.process.wait(PATIENCE_S) >= 0
    assert len(list(tmp_path.iterdir())) == 1


@not_under_wine("libedit's terminal")
def test_the_chat_goes_on_after_a_message_that_does_not_fit(chat):
    with Terminal(*chat, "--max-context", 256, "--effort", "medium") as terminal:
        refusal = re.search(r"not sent: .* has (\d+) tokens, .* holds 256; .*/clear", terminal.type("7" * 300 + "\r"))
        just_fits = "7" * (300 - int(refusal[1]) + 254)
        assert "context of 256 tokens is full" in terminal.type(just_fits + "\r")
        assert "not sent" in terminal.type("Hi\r")
        terminal.type("/clear\r")
        assert "Hello." in terminal.type("Hi\r")


def test_in_a_pipe_each_line_is_a_turn_that_computes_only_its_new_tokens(chat):
    done = succeed(*chat, "--stats", stdin="\ufeffHi\r\n\nGrüße\nCodes")
    assert done.stdout == "Hello.\nHallo.\nc]0;defg\n"
    assert "Thinking:\n| A greeting.\n| Be kind.\n\n" in done.stderr
    turns = re.findall(r"prompt: (\d+) tokens \((\d+) cached.*?reply: (\d+)", done.stderr, re.DOTALL)
    prompts, cached, replies = ([int(count) for count in column] for column in zip(*turns, strict=True))
    assert cached == [0, prompts[0] + replies[0] - 1, prompts[1] + replies[1] - 1]


def test_a_pipe_ends_at_exit_or_with_an_error_when_the_context_is_full(chat):
    assert succeed(*chat, stdin="Hi\n/exit\nHi\n").stdout == "Hello.\n"
    done = run(*chat, "--max-context", 256, stdin="Hi\n" + "7" * 300 + "\nHi\n")
    assert (done.returncode, done.stdout) == (1, "Hello.\n")
    assert "--max-context" in done.stderr
    assert "--raw needs a prompt" in failure_message(*chat, "--raw", status=2)


def test_one_prompt_gives_the_answer_alone_on_standard_output(chat):
    done = succeed(*chat, "-p", "Hi")
    assert (done.stdout, done.stderr) == ("Hello.\n", "Thinking:\n| A greeting.\n| Be kind.\n\n")
