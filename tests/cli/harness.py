"""Runs the built program as a user would."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("STRATA_BUILD_DIR", "build")
BINARY = BUILD / "bin" / "strata"
WINDOWS_PACKAGE = Path(folder) if (folder := os.environ.get("STRATA_WINDOWS_PACKAGE")) else None
PROGRAM = ("wine", WINDOWS_PACKAGE / "strata.exe") if WINDOWS_PACKAGE else (BINARY,)
STOP_SIGNAL = signal.SIGINT if WINDOWS_PACKAGE else signal.SIGTERM
MODELS = ROOT / "tests" / "fixtures" / "models"
MODEL = MODELS / "tiny-qwen4exp.gguf"
VOCABULARY = 384
ON_CPU = ("--backend", "cpu", "--pool-workers", "1")
SIMULATOR = BUILD / "tests" / "simulator" / "libstrata_simulator.so"
ON_SIMULATOR = ("--backend", "simulator", "--plugin-dir", SIMULATOR.parent, "--pool-workers", "1")
SANITIZERS = set(re.findall(rb"__([at]san)_init", BINARY.read_bytes())) if BINARY.exists() else set()
IS_SANITIZED = bool(SANITIZERS)
HAS_THREAD_SANITIZER = b"tsan" in SANITIZERS
PATIENCE_S = 600 if IS_SANITIZED else 120  # the conformance kit takes three minutes under ThreadSanitizer

needs_simulator = pytest.mark.skipif(
    WINDOWS_PACKAGE is not None or HAS_THREAD_SANITIZER,
    reason="there is no GPU simulator for Windows or with ThreadSanitizer",
)


def not_under_wine(reason):
    return pytest.mark.skipif(WINDOWS_PACKAGE is not None, reason=f"under Wine: it needs {reason}")


def plugin_name(backend):
    return f"strata_{backend}.dll" if WINDOWS_PACKAGE else f"libstrata_{backend}.so"


def with_slashes(text):
    return text.replace("\\", "/") if WINDOWS_PACKAGE else text


def windows_user():
    return next(Path(os.environ["WINEPREFIX"]).glob("drive_c/users/*/AppData")).parent


def with_linux_paths(text):
    """Spells the paths in the user's folders as the tests know them."""

    def spelt(path):
        return str((windows_user() / path[1].replace("\\\\", "/").replace("\\", "/").lstrip("/")).resolve())

    return re.sub(r'C:\\+users\\+\w+([^\n":]*)', spelt, text) if WINDOWS_PACKAGE else text


def command_line(*arguments):
    return [str(word) for word in (*PROGRAM, *arguments)]


def run(*arguments, stdin="", **options):
    options.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run(
        command_line(*arguments),
        input=stdin.encode(),
        stderr=subprocess.PIPE,
        timeout=PATIENCE_S,
        check=False,
        **options,
    )
    # Decoded here, because text mode would rewrite a model's carriage returns.
    done.stdout, done.stderr = (with_linux_paths(text.decode()) for text in (done.stdout or b"", done.stderr))
    return done


def succeed(*arguments, **options):
    done = run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def failure_message(*arguments, status=1, **options):
    """The one message of a run that fails."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert len(re.findall("^strata: (?!drafting with |seeing images with )", done.stderr, re.MULTILINE)) == 1, (
        done.stderr
    )
    return done.stderr


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tokenize(text, *flags):
    return json.loads(f"[{succeed('tokenize', MODEL, *flags, stdin=text).stdout}]")


def read_logits(path):
    return np.fromfile(path, np.float32).reshape(-1, VOCABULARY)


def fixture_case(name):
    """A model, its prompt as --tokens takes it, and the logits that it must give."""
    case = json.loads((MODELS / f"{name}.json").read_text())
    ids = ",".join(map(str, case["tokens"]))
    return MODELS / case["models"][0], ids, read_logits(MODELS / case["arrays"]["logits"]["file"])


def stream_events(response):
    """The payloads of a stream's data lines, up to its [DONE]."""
    payloads = [line[6:].strip() for line in response if line.startswith(b"data: ")]
    assert payloads[-1] == b"[DONE]"
    return [json.loads(payload) for payload in payloads[:-1]]


class Server:
    """`strata serve` on a free port, as a context manager."""

    def __init__(self, *flags, model=MODEL, key=None, arguments=None, device=ON_CPU, reads_log=True, **options):
        self._headers = {"Connection": "close", **({"x-api-key": key} if key else {})}
        arguments = command_line(*(arguments or ("serve", *([model] if model else []))), *device, "--port", 0, *flags)
        self.process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **options)
        self.log = []
        for line in self.process.stderr:
            self.log.append(line)
            if address := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                self.url, self.port = address[0], int(address[1])
                break
        else:
            raise AssertionError(f"the server did not start: {self.log}")
        self._log_reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        if reads_log:
            self.read_log()

    def read_log(self):
        self._log_reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()

    def wait(self):
        status = self.process.wait(PATIENCE_S)
        self._log_reader.join()
        self.process.stderr.close()
        return status

    def stop(self):
        """Drains the server, and returns all that it logged."""
        self.process.send_signal(STOP_SIGNAL)
        assert self.wait() == 0, self.log
        return "".join(self.log)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)

    def raw_socket(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)

    def request(self, method, path, body=None, headers=None):
        """The response, which owns its connection."""
        connection = self.connect()
        connection.request(method, path, body, self._headers | (headers or {}))
        return connection.getresponse()

    def call(self, path, status=200, **fields):
        """The JSON that a POST is answered with."""
        response = self.request("POST", path, json.dumps(fields))
        reply = json.load(response)
        assert response.status == status, reply
        return reply

    def get(self, path):
        return json.load(self.request("GET", path))

    def post(self, **fields):
        """A short, greedy completion, unless the fields say otherwise."""
        body = {"model": "any", "prompt": "Hello", "temperature": 0, "max_tokens": 12, "ignore_eos": True, **fields}
        return self.request("POST", "/v1/completions", json.dumps(body))

    def complete(self, **fields):
        response = self.post(**fields)
        assert response.status == 200, response.read()
        return json.load(response)

    def text(self, **fields):
        return self.complete(**fields)["choices"][0]["text"]

    def cached_tokens(self, prompt):
        return self.complete(prompt=prompt, max_tokens=2)["usage"]["prompt_tokens_details"]["cached_tokens"]

    def metrics(self):
        lines = self.request("GET", "/metrics").read().decode().splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}

    def occupy(self):
        """A stream that has begun, and has a whole context to go."""
        response = self.post(stream=True, max_tokens=None)
        assert response.status == 200, response.read()
        while not response.readline().startswith(b"data: "):
            pass
        return response
