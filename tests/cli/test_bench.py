"""`strata bench`. Times vary, so these tests check what is counted and how the parts add up."""

import json
import re

import pytest
from harness import (
    BUILD,
    MODEL,
    MODELS,
    ON_CPU,
    ON_SIMULATOR,
    failure_message,
    needs_simulator,
    not_under_wine,
    succeed,
)

SHORT = ("--max-context", 128, "--prompt-tokens", 24, "--reply-tokens", 6, "--runs", 1)
SMALL_MODEL = MODELS / "tiny-qwen3moe.gguf"
LAYERS, EXPERTS_USED, WIDTH, EXPERT_WIDTH = 2, 2, 64, 32
WITHOUT_TIMING = ("--backend", "deferring", "--plugin-dir", BUILD / "tests" / "plugins" / "deferring")
PARTS = {"dense", "cached_experts", "pcie", "cpu_experts", "ssd", "waiting", "drafts", "host"}


def bench(model, *flags):
    return json.loads(succeed("bench", model, *flags, "--json").stdout)


def total(kernels, field, name=""):
    return sum(kernel[field] for kernel in kernels if name in kernel["name"])


def expert_operations(kernels):
    return sum(kernel["operations"] for kernel in kernels if kernel["name"].startswith("experts"))


def test_the_parts_of_a_window_hold_every_kernel_once():
    report = bench(MODEL, *ON_CPU, *SHORT, "--expert-cache", 24, "--pcie-frac", 0.5, "--resident-budget-gib", 0.0005)
    (case,) = report["cases"]
    assert min(case["prompt_tokens_per_s"], case["decode_tokens_per_s"]) > 0
    assert min(report["stages"][0]["read_gb_per_s"], report["stages"][0]["tops"]) > 0
    parts, kernels = case["window_parts_ms"], case["window_kernels"]
    assert set(parts) == PARTS
    # A slow read may take all of the device's wait, and leave nothing for the CPU's part of it or for the rest.
    assert min(parts[name] for name in PARTS - {"cached_experts", "host", "cpu_experts", "waiting"}) > 0
    assert parts["cpu_experts"] >= 0
    assert sum(parts.values()) - parts["host"] == pytest.approx(total(kernels, "ms"))
    assert parts["drafts"] == pytest.approx(sum(kernel["ms"] for kernel in kernels if kernel["draft"]))
    for kernel in kernels:
        assert kernel["gb_per_s"] * kernel["ms"] * 1e6 == pytest.approx(kernel["bytes"])
        assert kernel["tops"] * kernel["ms"] * 1e9 == pytest.approx(kernel["operations"])


def test_without_reads_the_wait_for_missed_experts_is_the_cpus():
    (case,) = bench(MODEL, *ON_CPU, *SHORT, "--expert-cache", 0, "--pcie-frac", 0)["cases"]
    assert case["window_parts_ms"]["cpu_experts"] > 0
    assert case["window_parts_ms"]["ssd"] == 0


@pytest.mark.parametrize(
    "flags", [ON_CPU, pytest.param(ON_SIMULATOR, marks=needs_simulator)], ids=["cpu", "simulated GPU"]
)
def test_kernels_are_counted_with_the_work_that_the_model_gives_them(flags):
    (case,) = bench(SMALL_MODEL, *flags, *SHORT, "--spec", 0)["cases"]
    window, prompt = case["window_kernels"], case["prompt_kernels"]
    assert (total(window, "launches", "attention"), total(window, "launches", "experts")) == (LAYERS, LAYERS)
    assert expert_operations(window) == LAYERS * EXPERTS_USED * 6 * WIDTH * EXPERT_WIDTH
    assert expert_operations(prompt) == 24 * expert_operations(window)
    assert (case["window"]["rows"], case["window"]["tokens"]) == (1, 1)


@pytest.mark.parametrize("handoff", ["mailbox", "segmented"])
@needs_simulator
def test_a_gpu_reports_its_waits_for_the_host_apart_from_its_work(handoff):
    all_on_cpu = ("--expert-cache", 0, "--pcie-frac", 0, "--spec", 0)
    report = bench(SMALL_MODEL, *ON_SIMULATOR, *SHORT, *all_on_cpu, "--handoff", handoff)
    window = report["cases"][0]["window_kernels"]
    assert total(window, "launches", "waiting before experts") == LAYERS
    assert total(window, "launches", "waiting before join") == LAYERS
    assert expert_operations(window) == 0
    assert report["cases"][0]["window"]["cpu_bytes"] > 0
    assert report["stages"][0]["link_gb_per_s"] > 0
    assert report["worker"]["backend"] == "cpu"


def test_each_stage_has_its_own_kernels():
    report = bench(SMALL_MODEL, "--devices", "cpu,cpu", "--pool-workers", 1, *SHORT, "--spec", 0)
    attention = [kernel for kernel in report["cases"][0]["window_kernels"] if kernel["name"] == "attention"]
    assert sorted((kernel["stage"], kernel["launches"]) for kernel in attention) == [(0, 1), (1, 1)]
    assert len(report["stages"]) == 2


def test_the_text_has_a_row_for_each_prompt_and_the_ceilings():
    flags = ("--prompt-tokens", "20,40", "--reply-tokens", 4, "--runs", 2, "-p", "a")
    text = succeed("bench", MODELS / "tiny-llama.gguf", *ON_CPU, *flags).stdout
    assert re.findall(r"^ +(\d+) +[1-9][\d.]+(?: +[\d.]+){4}$", text, re.MULTILINE) == ["20", "40"]
    assert re.search(r"reads [\d.]+ GB/s, and multiplies 8-bit integers at [\d.]+ TOPS", text)
    assert re.search(r"The prompt of 40 tokens\n.* %  matmul ", text, re.DOTALL)


@not_under_wine("a test's plugin")
def test_a_plugin_without_the_extension_gets_its_speeds_and_a_word_on_the_rest():
    (case,) = bench(SMALL_MODEL, *WITHOUT_TIMING, *SHORT)["cases"]
    assert case["decode_tokens_per_s"] > 0
    assert (case["window_parts_ms"], case["window_kernels"], case["prompt_kernels"]) == (None, [], [])
    assert "lacks the extension strata.timing" in succeed("bench", SMALL_MODEL, *WITHOUT_TIMING, *SHORT).stdout


def test_lengths_follow_a_small_context_unless_they_are_given():
    report = bench(SMALL_MODEL, *ON_CPU, "--max-context", 64, "--runs", 1)
    assert (report["cases"][0]["prompt_tokens"], report["reply_tokens"]) == (32, 16)
    message = failure_message("bench", SMALL_MODEL, *ON_CPU, "--max-context", 64, "--prompt-tokens", 60, status=2)
    assert "raise --max-context" in message
