"""What a large request costs the server, and that it fails alone."""

import contextlib
import http.client
import json
import re
import resource
from pathlib import Path

import pytest
from agent_script import TEMPLATE
from harness import IS_SANITIZED, MODELS, Server, not_under_wine

pytestmark = [pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer has its own use of memory"), not_under_wine("/proc")]

MIB = 2**20
CHAT = "/v1/chat/completions"


def filled(body, item, mib=5):
    """`body` with "*" replaced by as many copies of `item` as make that size."""
    piece = json.dumps(item, separators=(",", ":"))
    return json.dumps(body).replace('"*"', ",".join([piece] * (mib * MIB // (len(piece) + 1))))


def from_user(content, **fields):
    return {"max_tokens": 1, "messages": [{"role": "user", "content": content}], **fields}


# The route, the body's shape, and what fills it.
SHAPES = {
    "messages": (CHAT, {"messages": ["*"]}, {"role": "user"}),
    "empty objects": (CHAT, {"messages": ["*"]}, {}),
    "parts": (CHAT, from_user(["*"]), {"text": "a"}),
    "images": (CHAT, from_user(["*"]), {"type": "image"}),
    "calls": (CHAT, {"messages": [{"role": "assistant", "tool_calls": ["*"]}]}, {"function": {"name": "f"}}),
    "unknown field": (CHAT, from_user("a", other=["*"]), {}),
    "schema": (CHAT, from_user("a", tools=[{"function": {"name": "f", "parameters": {"enum": ["*"]}}}]), []),
    "variables": (CHAT, from_user("a", chat_template_kwargs={"a": ["*"]}), []),
    "results": ("/v1/messages", from_user(["*"]), {"type": "tool_result"}),
    "items": ("/v1/responses", {"input": ["*"]}, {"type": "a"}),
    "echo": ("/v1/responses", {"input": "a", "metadata": {"a": ["*"]}}, {}),
    "token ids": ("/v1/completions", {"prompt": ["*"]}, 10),
    "one text": (CHAT, from_user("a" * 5 * MIB), None),
}


@pytest.fixture
def fresh(tmp_path):
    (tmp_path / "template").write_text(TEMPLATE)
    with Server("--chat-template", tmp_path / "template", model=MODELS / "tiny-qwen3.gguf") as server:
        server.complete()
        yield server


def status_bytes(server, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024


@pytest.mark.parametrize("shape", SHAPES)
def test_a_body_costs_a_small_multiple_of_its_size(fresh, shape):
    path, outline, item = SHAPES[shape]
    body, before = filled(outline, item), status_bytes(fresh, "VmHWM")
    assert fresh.request("POST", path, body).status == (200 if shape == "unknown field" else 400)
    assert status_bytes(fresh, "VmHWM") - before < 12 * len(body)


def test_running_out_of_memory_fails_that_request_alone(fresh):
    tree = {"type": "json_object", "schema": {"default": [{"a": []}] * 100_000}}
    bodies = [(path, filled(outline, item, mib=2)) for path, outline, item in SHAPES.values() if "other" not in outline]
    bodies.append((CHAT, json.dumps(from_user("a", response_format=tree))))
    statuses = set()
    for spare_mib in (2, 6, 12, 24):
        for path, body in bodies:
            cap = status_bytes(fresh, "VmData") + spare_mib * MIB
            resource.prlimit(fresh.process.pid, resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
            with contextlib.suppress(OSError, http.client.HTTPException):  # there may be no room for its thread
                statuses.add(fresh.request("POST", path, body).status)
    resource.prlimit(fresh.process.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    assert 503 in statuses and 500 not in statuses
    assert fresh.text()
