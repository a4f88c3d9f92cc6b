"""Giving the device back: on request, to other programs, and when idle."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from faulty_plugin import Orders, install_faulty_plugin, on_faulty
from harness import (
    HAS_THREAD_SANITIZER,
    MODELS,
    ON_CPU,
    ON_SIMULATOR,
    Server,
    needs_simulator,
    stream_events,
    succeed,
    wait_until,
)

MIB = 2**20
MODEL = MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf"
FLAGS = ("--precision", "f32", "--no-learn-profile", "--conversation-cache-min-free-mib", 0, "--max-context", 4096)
CARD_MIB, RESERVE_MIB = 1000, 700
HISTORY = random.Random(1).choices(range(300), k=150)


@pytest.fixture
def card(tmp_path):
    orders = install_faulty_plugin(tmp_path, "faulty")
    orders.device_free_bytes = CARD_MIB * MIB
    orders.serve = lambda *flags: Server(*FLAGS, "--expert-cache", 24, *flags, model=MODEL, device=on_faulty(tmp_path))
    return orders


def most_reserve_mib(server):
    return server.call("/v1/vram", 409, reserve_mib=CARD_MIB)["max_reserve_mib"]


def test_a_reserve_frees_what_the_reply_says_and_keeps_the_answers_and_the_context(card):
    with card.serve("--vram-elastic") as server:
        expected, held = server.text(prompt=HISTORY), card.device_bytes
        most = most_reserve_mib(server)
        assert card.device_bytes == held
        assert str(most) in server.call("/v1/vram", 409, reserve_mib=most + 1)["error"]["message"]

        freed = server.call("/v1/vram", reserve_mib=most)["freed_mib"]
        assert freed == pytest.approx((held - card.device_bytes) / MIB, abs=0.001)
        assert freed > 50
        assert CARD_MIB * MIB - card.device_bytes >= most * MIB
        assert server.cached_tokens(HISTORY) == len(HISTORY)
        assert server.text(prompt=HISTORY) == expected
        assert server.complete(prompt=[7] * 4090, max_tokens=6)["usage"]["total_tokens"] == 4096

        assert server.call("/v1/vram", reserve_mib=None)["freed_mib"] == -freed
        assert server.text(prompt=HISTORY) == expected
        for wrong in ({}, {"reserve_mib": -1}, {"reserve_mib": "5"}):
            assert server.call("/v1/vram", 400, **wrong)["error"]["param"] == "reserve_mib"


def test_running_requests_do_not_notice_resizes(card):
    prompts = [random.Random(seed).choices(range(300), k=length) for seed, length in enumerate((5, 90, 700))]
    tokens = 12 if HAS_THREAD_SANITIZER else 120  # a token takes ThreadSanitizer a second
    with card.serve() as fresh:
        expected = [fresh.text(prompt=prompt, max_tokens=tokens) for prompt in prompts]
        fresh.stop()
    with card.serve() as server, ThreadPoolExecutor() as clients:
        most, chooser, changes = most_reserve_mib(server), random.Random(2), 0
        replies = [clients.submit(server.text, prompt=prompt, max_tokens=tokens) for prompt in prompts]
        while not all(reply.done() for reply in replies):
            reserve = chooser.choice([None, most, chooser.randrange(most - 80, most)])
            changes += server.call("/v1/vram", reserve_mib=reserve)["freed_mib"] != 0
            time.sleep(0.01)
        assert [reply.result() for reply in replies] == expected
        assert changes > 5


def test_the_server_yields_to_a_game_and_takes_the_memory_back_later(card):
    with card.serve("--vram-regrow-seconds", 0.3) as server:
        expected, held = server.text(prompt=HISTORY), card.device_bytes
        card.device_free_bytes = 300 * MIB
        wait_until(lambda: card.device_bytes < held - 50 * MIB)
        assert server.text(prompt=HISTORY) == expected
        card.device_free_bytes = CARD_MIB * MIB
        wait_until(lambda: card.device_bytes == held)
        assert server.text(prompt=HISTORY) == expected
        log = server.stop()
    assert (log.count("of VRAM to other programs"), log.count("of VRAM back")) == (1, 1)


def test_yielding_can_be_turned_off(card):
    with card.serve("--no-vram-elastic"):
        held, card.device_free_bytes = card.device_bytes, 300 * MIB
        time.sleep(1.5)
        assert card.device_bytes == held


def test_unloading_frees_the_device_and_recomputes_nothing(card):
    with card.serve() as server:
        expected = server.text(prompt=[*HISTORY, 1, 2])
        server.cached_tokens(HISTORY)
        assert server.call("/unload")["held_mib"] == card.live == 0
        assert server.call("/unload")["freed_mib"] == 0
        assert server.get("/v1/models")["data"][0]["state"] == "unloaded"
        assert (server.get("/health"), server.metrics()["strata_model_loaded"]) == ({"status": "ok"}, 0)
        assert server.call("/tokenize", content="a")["tokens"]
        assert server.call("/v1/vram", reserve_mib=None)["held_mib"] == card.live == 0

        assert server.call("/load")["max_model_len"] == 4096
        assert card.device_bytes > 0
        server.call("/unload")
        reply = server.complete(prompt=[*HISTORY, 1, 2])
        assert reply["choices"][0]["text"] == expected
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= len(HISTORY)


def test_what_unloading_unpinned_is_pinned_again_without_a_request(card):
    with card.serve("--conversation-cache-mib", 0) as server:
        pinned = card.pinned_bytes
        server.call("/unload")
        assert card.pinned_bytes == 0
        server.call("/load")
        wait_until(lambda: card.pinned_bytes == pinned)


def test_a_refusal_to_pin_again_costs_only_speed_until_the_next_load(card):
    with card.serve("--conversation-cache-mib", 0) as server:
        pinned, expected = card.pinned_bytes, server.text(prompt=HISTORY)
        server.call("/unload")
        card.plan(Orders.FAIL, Orders.PINNINGS, 1)
        assert server.text(prompt=HISTORY) == expected
        assert card.countdown == -1
        assert card.pinned_bytes < pinned
        server.call("/unload")
        server.call("/load")
        wait_until(lambda: card.pinned_bytes >= pinned)


def test_unloading_waits_for_a_reply_under_way(card):
    with card.serve() as server:
        stream = server.post(stream=True, max_tokens=150)
        server.call("/unload")
        assert card.device_bytes == 0
        assert stream_events(stream)[-1]["choices"][0]["finish_reason"] == "length"


def test_a_load_that_fails_holds_nothing_and_can_be_tried_again(card):
    with card.serve() as server:
        expected = server.text()
        server.call("/unload")
        card.device_free_bytes = 20 * MIB
        assert json.load(server.post())["error"]["code"] == "vram_shortage"
        assert card.live == 0
        card.device_free_bytes = CARD_MIB * MIB
        card.plan(Orders.FAIL, Orders.OPENINGS, 1)  # no room for the driver itself is a shortage, so it tries twice
        assert (server.text(), card.countdown) == (expected, -1)
        server.call("/unload")
        for calls, nth in ((Orders.ALLOCATIONS, 1), (Orders.CREATIONS, 1), (Orders.CREATIONS, 12)):
            card.plan(Orders.FAIL, calls, nth)
            assert "a planned failure" in server.call("/load", 500)["error"]["message"]
            assert card.live == 0
        assert server.text() == expected


def test_idle_time_frees_the_device_and_then_ram(card, tmp_path):
    with card.serve("--idle-unload", 0.2, "--idle-close", 2, "--conversation-dir", tmp_path / "kept") as server:
        expected = server.text(prompt=HISTORY)
        wait_until(lambda: card.live == 0)
        wait_until(lambda: server.get("/v1/models")["data"][0]["state"] == "unloaded")
        wait_until(lambda: server.get("/v1/models")["data"][0]["state"] == "closed")
        assert server.cached_tokens(HISTORY) == len(HISTORY)
        assert server.text(prompt=HISTORY) == expected


@needs_simulator
def test_experts_beyond_a_limit_on_pinning_give_the_same_answers(tmp_path):
    (tmp_path / "config.toml").write_text("[plugin.simulator]\npinned_mib = 1\n")
    question = ("run", MODEL, "--raw", "-p", "Hello " * 30, "-n", 2, "--temperature", 0, "--precision", "f32")
    question += ("--expert-cache", 8, "--pcie-frac", 1, "--max-context", 256, "--spec", 0)
    limited = succeed(*question, *ON_SIMULATOR, "--config", tmp_path / "config.toml")
    assert "pinned-mib allows no more" in limited.stderr
    assert limited.stdout == succeed(*question, *ON_CPU).stdout
