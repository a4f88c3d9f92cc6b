"""The memory settings, as `strata plan` and GET /metrics show them."""

import json
import re

import numpy as np
import pytest
from harness import MODELS, ON_CPU, Server, failure_message, fixture_case, read_logits, succeed

MIB = 2**20
MODEL = MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf"
FEW_SLOTS = ("--expert-cache", 24, "--max-context", 512)
LITTLE_RAM = ("--resident-budget-gib", 0.001)


def plan(*flags):
    return json.loads(succeed("plan", MODEL, *ON_CPU, "--json", *flags).stdout)


def test_a_plan_keeps_to_the_machine_that_is_described():
    described = plan("--device-memory-mib", 64, "--host-memory-gib", 1.5, "--max-context", 4096, *LITTLE_RAM)
    assert described["device_bytes"] <= described["device_limit_bytes"] == 64 * MIB
    assert described["host_available_bytes"] == 1536 * MIB
    assert 0 < described["ram_expert_bytes"] <= 0.001 * 2**30
    assert described["lendable_slots_in_ram"] <= described["lendable_slots"]
    assert described["max_context"] == described["steps"][-1]["context"] == 4096
    assert set(described["steps"][0]) == {"context", "prompt_chunk", "expert_cache_bytes"}


@pytest.mark.parametrize("flags", [("--device-memory-mib", 64), ()], ids=["capped", "on the CPU"])
def test_a_plan_has_bars_of_one_width_and_the_steps_of_its_json(flags):
    text = succeed("plan", MODEL, *ON_CPU, *flags).stdout
    bars = re.findall(r"^(VRAM|RAM|SSD) +\[[a-z.]{64}\]", text, re.MULTILINE)
    assert bars == (["VRAM", "RAM", "SSD"] if flags else ["RAM", "SSD"])
    rows = re.findall(r"^ +(\d+) +(\d+) +[\d.]+ [MG]iB$", text, re.MULTILINE)
    assert rows == [(str(step["context"]), str(step["prompt_chunk"])) for step in plan(*flags)["steps"]]


@pytest.mark.parametrize("cap_mib", [14, 15, 16, 48])
def test_the_parts_of_the_vram_bar_add_up_to_the_plan(cap_mib):
    flags = ("--device-memory-mib", cap_mib, "--max-context", 1024, "--prefill", "auto:32")
    bar = succeed("plan", MODEL, *ON_CPU, *flags).stdout.split("\n\n")[1]
    parts_mib = [float(size) for size in re.findall(r"^ +[a-z] +([\d.]+) MiB", bar, re.MULTILINE)]
    assert sum(parts_mib) == pytest.approx(plan(*flags)["device_bytes"] / MIB, abs=0.05 * len(parts_mib))


def test_a_context_that_does_not_fit_is_refused_with_one_that_does():
    small = ("--device-memory-mib", 64)
    message = failure_message("plan", MODEL, *ON_CPU, *small, "--max-context", 262144)
    largest = int(re.search(r"--max-context (\d+)", message)[1])
    assert plan(*small, "--max-context", largest)["max_context"] == largest


def test_prefill_and_kv_settings_shape_the_plan():
    def chunks(prefill):
        return {step["prompt_chunk"] for step in plan("--device-memory-mib", 64, "--prefill", prefill)["steps"]}

    assert chunks(100) == {100}
    assert max(chunks("auto:128")) == 128
    assert len(chunks("auto:max-context")) == 1
    sizes = [plan("--kv", kv)["device_kv_bytes"] for kv in ("fp16", "int8", "k8v4", "q4_0")]
    assert sizes == sorted(set(sizes), reverse=True)


def test_stats_give_the_share_of_every_tier():
    reply = succeed("run", MODEL, *ON_CPU, *FEW_SLOTS, *LITTLE_RAM, "-p", "hello", "-n", 16, "--ignore-eos", "--stats")
    lines = re.findall(r"experts: (\S+) % in VRAM, (\S+) % in RAM, (\S+) % on the SSD", reply.stderr)
    assert len(lines) == 2
    shares = [float(share) for share in lines[1]]
    assert min(shares) > 0
    assert sum(shares) == pytest.approx(100, abs=0.2)


def test_settings_that_contradict_each_other_are_refused():
    assert "drop one" in failure_message("plan", MODEL, "--mmap-experts", *LITTLE_RAM, status=2)


@pytest.mark.parametrize(
    "flags",
    [
        ("--pcie-frac", 0, "--handoff", "mailbox"),
        ("--pcie-frac", 1, "--handoff", "segmented"),
        ("--resident-experts", "--no-kv-grow", "--ple-io", "ram"),
        ("--mmap-experts", "--ple-io", "mmap"),
        (*LITTLE_RAM, "--ram-adapt", 4, "--kv-resident", 64),
        (*LITTLE_RAM, "--ram-adapt", "off", "--prefill", 70),
    ],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_no_placement_changes_the_logits(flags, tmp_path):
    model, ids, expected = fixture_case("tiny-qwen4exp-mixed")
    succeed("logits", model, *ON_CPU, "--precision", "f32", *FEW_SLOTS, *flags, "--tokens", ids, "-o", tmp_path / "out")
    np.testing.assert_allclose(read_logits(tmp_path / "out"), expected, rtol=0, atol=2e-4)


def test_metrics_count_tokens_and_what_each_tier_served():
    with Server(*FEW_SLOTS, *LITTLE_RAM, "--prefill", 32, model=MODEL) as server:
        server.complete(prompt=list(range(40)), max_tokens=30)
        metrics = server.metrics()
    assert (metrics["strata_prompt_tokens_total"], metrics["strata_generated_tokens_total"]) == (40, 30)
    assert metrics["strata_kv_cells"] == 69
    assert metrics["strata_prompt_chunk_tokens"] == 32
    uses = [metrics[f'strata_expert_uses_total{{tier="{tier}"}}'] for tier in ("vram", "ram", "ssd")]
    layers, experts_per_token = 8, 4
    assert min(uses) > 0
    assert sum(uses) >= 69 * layers * experts_per_token
    assert metrics["strata_expert_file_read_bytes_total"] > 0
    assert metrics['strata_ram_moves_total{source="stage"}'] > 0
    assert metrics['strata_ram_moves_total{source="file"}'] == 0


def test_the_ranking_that_one_run_learns_helps_the_next(cache_folder, tmp_path):
    question = ("run", MODEL, *ON_CPU, *FEW_SLOTS, "--raw", "-p", "a", "-n", 2, "--temperature", 0, "--ignore-eos")

    def hit_rate(*flags):
        return float(re.search(r"([\d.]+) % in VRAM", succeed(*question, "--stats", *flags).stderr)[1])

    before = list(cache_folder.rglob("*"))  # under Wine, an empty folder
    cold = hit_rate("--no-learn-profile")
    assert list(cache_folder.rglob("*")) == before
    assert hit_rate() == cold
    (learned,) = (cache_folder / "strata" / "profiles").iterdir()
    assert hit_rate() > cold == hit_rate("--no-learn-profile")
    assert hit_rate("--no-learn-profile", "--expert-profile", learned) > cold
    assert "absent.strp" in failure_message(*question, "--expert-profile", tmp_path / "absent.strp")


def test_route_tail_skip_leaves_out_only_missed_experts_past_its_rank(tmp_path):
    model, ids, expected = fixture_case("tiny-qwen3moe")  # whose tokens have two experts

    def error(*flags):
        in_windows = ("--prefill", 16, "--precision", "f32", "--tokens", ids, "-o", tmp_path / "out")
        succeed("logits", model, *ON_CPU, *in_windows, *flags)
        return np.abs(read_logits(tmp_path / "out") - expected).max()

    assert error("--expert-cache", 0, "--route-tail-skip", 1) > 0.01
    assert error("--expert-cache", 0, "--route-tail-skip", 2) < 2e-4
    assert error("--route-tail-skip", 1) < 2e-4
