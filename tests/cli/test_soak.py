"""Many clients at once, with every kind of request, of whom some leave: no wrong answer, no hang, flat memory.

scripts/test-deep sets STRATA_SOAK_REQUESTS to 5000.
"""

import json
import os
import random
import re
import shutil
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from faulty_plugin import install_faulty_plugin, on_faulty
from harness import IS_SANITIZED, MODELS, PATIENCE_S, Server, not_under_wine, wait_until

pytestmark = not_under_wine("/proc")

REQUESTS = int(os.environ.get("STRATA_SOAK_REQUESTS", 320))
CLIENTS, ROUNDS, CAP_MIB = 16, 5, 64
MODEL = MODELS / "tiny-qwen35moe.gguf"
# Rounding must not depend on which requests share a window, or answers could not be compared.
EXACT = ("--precision", "f32", "--max-context", 768, "--chat-template", Path(__file__).parent / "chat_template.jinja")
# Experts in all three tiers, and too little RAM for the conversations.
SQUEEZED = ("--expert-cache", 8, "--resident-budget-gib", 0.0001)
SQUEEZED += ("--conversation-cache-mib", 2, "--conversation-cache-min-free-mib", 0)
WITHOUT_HISTORY = ("--parallel", 1, "--spec", 0, "--conversation-cache-mib", 0)
PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
# What a reply says, in any API, whole or streamed. Ids, times and the count of cached tokens are left out.
TELLING_KEYS = {"text", "content", "reasoning_content", "thinking", "delta", "arguments", "partial_json", "name"}
TELLING_KEYS |= {"finish_reason", "stop_reason", "status", "completion_tokens", "output_tokens", "tokens", "code"}


def make_case(chooser):
    """A route and a body. Prompts share their starts, so that conversations are resumed, branched and parked."""
    topic = random.Random(chooser.randrange(4))
    text = "".join(topic.choices("the quick é語\n", k=chooser.choice([3, 20, 60, 150]))) + chooser.choice("?!.")
    cap = chooser.choice([1, 5, 12, 24])
    messages = [{"role": "user", "content": text}]
    forced_call = {"tools": [{"function": {"name": "f", "parameters": PARAMETERS}}], "tool_choice": "required"}
    route, body = chooser.choice(
        [
            ("completions", {"prompt": text, "ignore_eos": True}),
            ("completions", {"prompt": text * 2, "logprobs": 1, "stop": ["e", "th"]}),
            ("completions", {"prompt": text, "response_format": {"type": "json_schema", "schema": PARAMETERS}}),
            ("completions", {"prompt": chooser.choice([[], [1] * 800, [384]])}),
            ("chat/completions", {"messages": messages, "repetition_penalty": 1.2}),
            ("chat/completions", {"messages": messages, "reasoning_effort": "none", **forced_call}),
            ("responses", {"input": text, "max_output_tokens": cap}),
            ("messages", {"messages": messages, "system": "Be brief."}),
        ]
    )
    sampling = chooser.choice([{"temperature": 0}, {"temperature": 0.8, "top_k": 20, "seed": chooser.randrange(99)}])
    return f"/v1/{route}", json.dumps({"max_tokens": cap, "stream": chooser.random() < 0.5, **sampling, **body})


def collect(value, told, key=None):
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            collect(inner, told, inner_key)
    elif isinstance(value, list):
        for inner in value:
            collect(inner, told, key)
    elif key in TELLING_KEYS and value not in (None, "in_progress"):
        told[key] = told.get(key, "") + str(value)


def ask(connection, case):
    connection.request("POST", *case)
    response = connection.getresponse()
    body = response.read()
    told = {"http": response.status}
    for document in re.findall(rb"^data: (\{.*)$", body, re.MULTILINE) or [body]:
        collect(json.loads(document), told)
    return told


def leave_early(server, case, chooser):
    """While sending, while waiting or while reading; with a goodbye or with a reset."""
    route, body = case
    request = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    moment = chooser.choice(["sending", "waiting", "reading", "reading"])
    with server.raw_socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", chooser.randrange(2), 0))
        client.sendall(request[: chooser.randrange(len(request))] if moment == "sending" else request)
        if moment == "waiting":
            time.sleep(chooser.random() / 5)
        received = b""
        while moment == "reading" and b"{" not in received:
            received += (more := client.recv(chooser.randrange(1, 400)))
            assert more


def disturb(server, chooser):
    """As the user does who wants to play."""
    route, fields = chooser.choice([("/unload", {}), ("/load", {"model": MODEL.stem}), ("/v1/vram", {})])
    if route == "/v1/vram":
        most = server.call(route, 409, reserve_mib=CAP_MIB)["max_reserve_mib"]
        fields = {"reserve_mib": chooser.choice([most, None])}
    return "resized" if server.call(route, **fields).get("freed_mib") and route == "/v1/vram" else route


def be_a_client(server, expected, changes, seed, count):
    chooser, tally = random.Random(seed), Counter()
    connection = server.connect()
    for case in chooser.choices(list(expected), k=count):
        if chooser.random() < 0.2:
            leave_early(server, case, chooser)
            tally["left"] += 1
        else:
            assert ask(connection, case) == expected[case], case
            tally[expected[case]["http"]] += 1
        if chooser.random() < 0.05:
            assert server.request("GET", chooser.choice(["/monitor", "/metrics", "/health"])).read()
        if changes is not None and chooser.random() < 0.15:
            changes[disturb(server, chooser)] += 1
    connection.close()
    return tally


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def resident_mib_once_idle(server, idle_files):
    deadline = time.monotonic() + PATIENCE_S
    while open_files(server) > idle_files or server.metrics()["strata_requests_running"] > 0:
        assert time.monotonic() < deadline, "a connection or a request was never let go"
        time.sleep(0.02)
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


@pytest.mark.parametrize("is_disturbed", [False, True])
def test_a_busy_server_answers_as_a_fresh_one_and_does_not_grow(is_disturbed):
    chooser = random.Random(1)
    cases = [make_case(chooser) for _ in range(min(REQUESTS // 8, 200))]
    with Server(*EXACT, *WITHOUT_HISTORY, model=MODEL) as fresh:
        connection = fresh.connect()
        expected = {case: ask(connection, case) for case in cases}
        connection.close()

    tally, changes, resident_mib = Counter(), Counter() if is_disturbed else None, []
    chunks = ("--device-memory-mib", CAP_MIB) if is_disturbed else ("--prefill", 96)
    with Server(*EXACT, *SQUEEZED, *chunks, model=MODEL) as server, ThreadPoolExecutor(CLIENTS) as clients:
        idle_files = open_files(server)
        for first_seed in range(0, ROUNDS * CLIENTS, CLIENTS):
            seeds = range(first_seed, first_seed + CLIENTS)
            shares = [len(range(seed, REQUESTS, ROUNDS * CLIENTS)) for seed in seeds]
            tally += sum(clients.map(partial(be_a_client, server, expected, changes), seeds, shares), Counter())
            if is_disturbed:  # or it would count how much of a new arena has been touched
                server.call("/unload")
            resident_mib.append(round(resident_mib_once_idle(server, idle_files), 1))
        metrics = server.metrics()
        assert "failed" not in server.stop()

    print(
        f"\n{REQUESTS} requests of {len(expected)} kinds: {dict(tally)}; resident MiB after each round: {resident_mib}"
    )
    assert not is_disturbed or min(changes[kind] for kind in ("/unload", "/load", "resized")) > 0
    assert tally.total() == REQUESTS
    assert set(tally) == {200, 400, "left"}
    assert min(metrics[f'strata_expert_uses_total{{tier="{tier}"}}'] for tier in ("vram", "ram", "ssd")) > 0
    assert metrics["strata_cached_tokens_total"] > 0
    if not IS_SANITIZED:  # a sanitizer holds freed memory back, and finds leaks itself
        assert resident_mib[-1] < resident_mib[1] + 4


def test_clients_of_several_models_that_do_not_fit_together(tmp_path):
    names, expected = ("tiny-llama", "tiny-qwen3", "tiny-qwen3moe"), {}
    flags = ("--precision", "f32", "--max-context", 256)
    for name in names:
        with Server(*flags, model=shutil.copy(MODELS / f"{name}.gguf", tmp_path)) as alone:
            expected[name] = alone.text()
    card = install_faulty_plugin(tmp_path, "faulty")
    card.device_free_bytes = 9 * 2**20
    flags += ("--models-dir", tmp_path, "--vram-reserve-mib", 0, "--idle-unload", 0.01, "--idle-close", 0.05)
    with Server(*flags, model=None, device=on_faulty(tmp_path)) as server, ThreadPoolExecutor(CLIENTS) as clients:
        asked = random.Random(1).choices(names, k=REQUESTS // 4)
        assert list(clients.map(lambda name: server.text(model=name), asked)) == [expected[name] for name in asked]
        wait_until(lambda: card.live == 0)
        assert server.stop().count("strata: loaded ") > len(names)
