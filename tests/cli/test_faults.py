"""Faults that concern a whole process. It says what happened, and goes on as if new or exits for its supervisor.

tests/faults has the faults under the engine, call by call.
"""

import http.client
import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import time

import pytest
from faulty_plugin import Orders, install_faulty_plugin, on_faulty
from harness import BUILD, IS_SANITIZED, MODEL, MODELS, ON_CPU, Server, failure_message, not_under_wine, run, succeed

pytestmark = not_under_wine("Linux's limits and signals")

MIB = 2**20
SMALL_MODEL = MODELS / "tiny-qwen35moe.gguf"
TIERED = ("--precision", "f32", "--max-context", 256, "--expert-cache", 8)
HISTORY = list(range(100, 160))
needs_address_limit = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer cannot start under a limit on addresses")


def limit(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


def test_a_failed_allocation_at_the_start_is_one_message_and_status_1(tmp_path):
    install_faulty_plugin(tmp_path, "faulty").plan(Orders.FAIL, Orders.ALLOCATIONS, 1)
    assert "a planned failure" in failure_message("serve", SMALL_MODEL, *on_faulty(tmp_path), *TIERED, "--port", 0)


@needs_address_limit
def test_under_any_limit_on_memory_a_run_answers_rightly_or_says_why_not():
    question = ("run", MODEL, *TIERED, "--backend", "cpu", "--pool-workers", 3, "--raw", "-p", "Hello", "-n", 2)
    question += ("--temperature", 0, "--resident-budget-gib", 0.001, "--no-learn-profile")

    def limited(mib):
        def apply():
            limit(resource.RLIMIT_AS, mib * MIB)()
            limit(resource.RLIMIT_STACK, MIB)()  # which is also each thread's

        return apply

    expected = succeed(*question).stdout
    first_mib = next(mib for mib in range(4, 256) if run("--version", preexec_fn=limited(mib)).returncode == 0)
    messages = set()
    for mib in range(first_mib, 1024):
        done = run(*question, preexec_fn=limited(mib))
        if done.returncode == 0:
            break
        assert done.returncode == 1, (mib, done.stderr)
        assert any(cause in done.stderr for cause in ("memory", "RAM", "does not load")), (mib, done.stderr)
        messages.add(done.stderr)
    assert done.stdout == expected
    assert len(messages) > 2


def test_the_cpu_plugin_needs_no_allocation_for_a_threads_first_exception():
    """Or a build with STRATA_STATIC_CXX, as packages are, aborts in the test above."""
    plugin = BUILD / "lib" / "strata" / "libstrata_cpu.so"
    assert "STATIC_TLS" in subprocess.check_output(["readelf", "--dynamic", plugin], text=True)


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text.encode()


def gguf_start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def gguf_array(name, element_type, count):
    return gguf_text(name) + struct.pack("<IIQ", 9, element_type, count)


BPE_KEYS = b"".join(
    gguf_text(f"tokenizer.ggml.{name}") + struct.pack("<I", 8) + gguf_text(value)
    for name, value in (("model", "gpt2"), ("pre", "gpt-2"))
)
ABSURD_HEADERS = {
    "tensors": (gguf_start(2**40, 0), "1099511627776 tensors"),
    "keys": (gguf_start(0, 2**40), "1099511627776 keys"),
    "a name": (gguf_start(0, 1) + struct.pack("<Q", 2**32), "limit is 128 MiB"),
    "an array": (gguf_start(0, 1) + gguf_array("a", 8, 2**32), "4294967296 array elements"),
    "bytes for tokens": (gguf_start(0, 3) + BPE_KEYS + gguf_array("tokenizer.ggml.tokens", 0, 2**24), "text is needed"),
    "a shape": (gguf_start(1, 0) + gguf_text("w") + struct.pack("<IQQIQ", 2, 2**31, 2**31, 0, 0), "impossible"),
    "a terabyte": (gguf_start(1, 0) + gguf_text("w") + struct.pack("<IQIQ", 1, 2**38, 0, 0), "truncated"),
}


@needs_address_limit
@pytest.mark.parametrize("kind", ABSURD_HEADERS)
def test_a_header_that_claims_absurd_sizes_is_refused_at_once_in_little_memory(kind, tmp_path):
    def caps():
        limit(resource.RLIMIT_DATA, 64 * MIB)()
        limit(resource.RLIMIT_CPU, 2)()

    header, cause = ABSURD_HEADERS[kind]
    with (tmp_path / "absurd.gguf").open("wb") as file:
        file.write(header)
        file.truncate(2**33)  # sparse, and long enough for most of the claims
    assert cause in failure_message("tokenize", tmp_path / "absurd.gguf", stdin="a", preexec_fn=caps)


@pytest.mark.parametrize("streams", [False, True])
def test_a_request_that_meets_a_fault_fails_alone(streams, tmp_path):
    orders = install_faulty_plugin(tmp_path, "faulty")
    with Server(*TIERED, model=SMALL_MODEL, device=on_faulty(tmp_path)) as server:
        expected = server.text()
        orders.plan(Orders.FAIL, Orders.LAUNCHES, 4)
        response = server.post(stream=streams)
        error = json.loads(response.read().split(b"data: ")[-1])["error"]
        assert (response.status, error["code"]) == (200 if streams else 500, "engine_failure")
        assert "a planned failure" in error["message"]
        assert server.text() == expected
        assert "a request failed: faulty plugin: a planned failure" in server.stop()


def test_a_lost_device_fails_the_request_and_ends_the_server(tmp_path):
    orders = install_faulty_plugin(tmp_path, "faulty")
    with Server(*TIERED, model=SMALL_MODEL, device=on_faulty(tmp_path)) as server:
        orders.plan(Orders.LOSE_DEVICE, Orders.LAUNCHES, 4)
        response = server.post()
        assert response.status == 500
        assert b"a planned loss of the device" in response.read()
        assert server.wait() == 1
        assert "the device was lost" in server.log[-1]


def test_a_cpu_that_stalls_for_good_ends_the_server(tmp_path):
    install_faulty_plugin(tmp_path, "faulty")
    cpu = install_faulty_plugin(tmp_path, "cpu")
    flags = (*TIERED, "--pcie-frac", 0, "--handoff", "segmented", "--stall-seconds", 1)
    with Server(*flags, model=SMALL_MODEL, device=on_faulty(tmp_path)) as server:
        time.sleep(1.5)
        assert server.process.poll() is None, "an idle engine does not hang"
        cpu.plan(Orders.STALL, Orders.LAUNCHES, 1)
        with pytest.raises(ConnectionError):
            server.post()
        assert server.wait() == 1
        assert "the engine hangs" in server.log[-1]


def test_health_fails_while_the_engine_is_stuck_and_recovers_with_it(tmp_path):
    def await_health(status):
        deadline = time.monotonic() + 60
        while (response := server.request("GET", "/health")).status != status:
            assert time.monotonic() < deadline
            response.close()
            time.sleep(0.1)
        return response.read()

    orders = install_faulty_plugin(tmp_path, "faulty")
    with Server(*TIERED, "--stall-seconds", 8, model=SMALL_MODEL, device=on_faulty(tmp_path)) as server:
        orders.plan(Orders.STALL, Orders.LAUNCHES, 4)
        stream = server.post(stream=True)
        assert b"engine_stuck" in await_health(503)
        orders.countdown = 0
        assert stream.read().endswith(b"data: [DONE]\n\n")
        await_health(200)


def test_a_model_that_is_written_to_fails_the_request_and_ends_the_server(tmp_path):
    model = shutil.copyfile(SMALL_MODEL, tmp_path / "model.gguf")
    with Server("--max-context", 256, model=model) as server:
        server.text()
        with model.open("r+b") as file:
            file.seek(-64, 2)
            file.write(bytes(64))
        assert server.post().status == 500
        assert server.wait() == 1
        assert f"{model} has changed" in server.log[-1]


def test_a_model_that_is_replaced_by_renaming_is_served_on(tmp_path):
    model = shutil.copyfile(SMALL_MODEL, tmp_path / "model.gguf")
    with Server(*TIERED, "--resident-budget-gib", 0.0001, model=model) as server:
        expected = server.text()
        shutil.copyfile(MODEL, tmp_path / "new.gguf").replace(model)
        assert server.text() == expected


def test_a_file_does_not_take_the_place_of_a_closed_standard_stream(tmp_path):
    for name, before_start in (("open", None), ("closed", lambda: os.close(2))):
        succeed("logits", MODEL, *ON_CPU, "--tokens", "1,2,3", "--out", tmp_path / name, preexec_fn=before_start)
    assert (tmp_path / "open").read_bytes() == (tmp_path / "closed").read_bytes()


def test_a_mapped_model_that_is_cut_short_ends_the_server(tmp_path):
    model = shutil.copyfile(SMALL_MODEL, tmp_path / "model.gguf")
    with Server("--max-context", 256, model=model) as server:
        model.write_bytes(b"")
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            server.post()
        assert server.wait() == 1
        assert "was cut short or cannot be read" in server.log[-1]


class Saver:
    """Servers that save a conversation and a profile as they stop, after a first one that has done so."""

    def __init__(self, folder, cache_folder):
        self.flags = (*TIERED, "--conversation-dir", folder, "--conversation-cache-min-free-mib", 0)
        self.folders = (folder, cache_folder / "strata" / "profiles")
        with self.start() as server:
            server.cached_tokens(HISTORY)
            server.stop()
        self.first_files = self.files()
        assert sorted(path.suffix for path in self.first_files) == [".strata-conversation", ".strp"]
        with Server(*TIERED, "--no-learn-profile", model=SMALL_MODEL) as fresh:
            self.expected = fresh.text(prompt=[*HISTORY, 1, 2])

    def start(self, *flags, **options):
        return Server(*self.flags, *flags, model=SMALL_MODEL, **options)

    def files(self):
        return {path: path.read_bytes() for folder in self.folders for path in folder.iterdir()}

    def stop_with_room_for(self, server, file_bytes):
        """Returns its status. It has a longer conversation to save than before, and a new ranking."""
        server.text(prompt=[*HISTORY, 7, 8, 9])
        resource.prlimit(server.process.pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
        server.process.terminate()
        return server.wait()

    def check_the_next_start(self):
        with self.start() as server:
            answer = server.complete(prompt=[*HISTORY, 1, 2])
            assert answer["choices"][0]["text"] == self.expected
            assert answer["usage"]["prompt_tokens_details"]["cached_tokens"] == len(HISTORY)
            assert "damaged" not in "".join(server.log) and "serving" in server.log[0], "no file is reported as damaged"


@pytest.fixture
def saver(tmp_path, cache_folder):
    return Saver(tmp_path, cache_folder)


def test_a_disk_that_fills_while_saving_is_reported_and_keeps_the_earlier_files(saver):
    # Python ignores SIGXFSZ. A child that inherits that gets an error from the write, as on a full disk.
    with saver.start(restore_signals=False) as server:
        assert saver.stop_with_room_for(server, 40) == 0
    assert "a conversation was not saved: cannot write" in "".join(server.log)
    assert "the experts' ranking was not saved" in "".join(server.log)
    assert saver.files() == saver.first_files
    saver.check_the_next_start()


def test_a_process_that_dies_inside_a_write_leaves_the_earlier_files_and_nothing_else(saver):
    # SIGXFSZ ends it as abruptly as SIGKILL would, but at a chosen byte.
    sizes = {path.suffix: len(contents) for path, contents in saver.first_files.items()}
    for file_bytes in (0, 40, sizes[".strata-conversation"] // 2):
        with saver.start() as server:
            assert saver.stop_with_room_for(server, file_bytes) == -signal.SIGXFSZ
    for file_bytes in (0, sizes[".strp"] - 1):
        with Server(*TIERED, model=SMALL_MODEL) as server:  # which saves only the profile
            assert saver.stop_with_room_for(server, file_bytes) == -signal.SIGXFSZ
    assert saver.files() == saver.first_files
    saver.check_the_next_start()


def test_kill_9_at_any_time_of_saving_leaves_files_that_work(saver):
    for delay_ms in (0, 0.5, 1, 2, 4, 8):
        with saver.start() as server:
            server.text(prompt=[*HISTORY, 7, 8, int(2 * delay_ms)])
            server.process.terminate()
            time.sleep(delay_ms / 1000)
            server.process.kill()
        saver.check_the_next_start()
