"""Several devices, through the flags and the settings file."""

import json

import numpy as np
import pytest
from harness import MODEL, failure_message, fixture_case, read_logits, succeed

MIB = 2**20
TWICE = ("--devices", "cpu:0,cpu:0")


def plan(*flags):
    return json.loads(succeed("plan", MODEL, "--json", "--max-context", 512, *flags).stdout)


def test_a_plan_lists_each_stage_and_adds_them_up():
    whole = plan("--devices", " CPU:0 , cpu ", "--layer-split", "1,3", "--device-memory-mib", "40,80")
    first, second = whole["stages"]
    assert (first["first_layer"], second["first_layer"], second["layers"]) == (0, first["layers"], 3 * first["layers"])
    assert (first["device_limit_bytes"], second["device_limit_bytes"]) == (40 * MIB, 80 * MIB)
    assert whole["expert_bytes"] == first["expert_bytes"] + second["expert_bytes"]
    assert whole["expert_bytes"] == plan("--backend", "cpu")["expert_bytes"]
    text = succeed("plan", MODEL, *TWICE, "--device-memory-mib", "64,auto", "--max-context", 512).stdout
    assert (text.count("Layers "), text.count("VRAM ["), text.count("RAM  [")) == (2, 1, 1)


def test_a_file_gives_lists_as_arrays_or_as_text(tmp_path):
    config = tmp_path / "strata.toml"
    config.write_text('devices = ["cpu:0", "cpu:0"]\nlayer-split = "1, 3"\ndevice-memory-mib = [40, 80]\n')
    flags = (*TWICE, "--layer-split", "1,3", "--device-memory-mib", "40,80", "--conversation-cache-mib", 1)
    assert plan("--config", config, "--conversation-cache-mib", 1)["stages"] == plan(*flags)["stages"]


@pytest.mark.parametrize(
    "flags",
    [TWICE, (*TWICE, "--expert-cache", 5), ("--devices", "cpu", "--helper-device", "cpu", "--expert-cache", 5)],
    ids=["two stages", "with small caches", "a helper"],
)
def test_several_devices_give_the_fixtures_logits(flags, tmp_path):
    model, ids, expected = fixture_case("tiny-qwen4exp")
    out = tmp_path / "logits.f32"
    succeed("logits", model, "--tokens", ids, "--out", out, "--precision", "f32", "--pool-workers", 1, *flags)
    np.testing.assert_allclose(read_logits(out), expected, rtol=0, atol=2e-4)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (("--devices", "cpu,,cpu"), 2, "separated by commas"),
        ((*TWICE, "--layer-split", "1,0"), 2, "from 1 to"),
        ((*TWICE, "--layer-split", "1,2,3"), 1, "each of the 2 devices"),
        ((*TWICE, "--device-memory-mib", "64,64,64"), 1, "has 3 entries"),
        ((*TWICE, "--device-memory-mib", "64,1"), 1, "cpu:0, with layers"),
    ],
)
def test_a_list_that_does_not_fit_the_devices_is_refused(flags, status, words):
    assert words in failure_message("plan", MODEL, *flags, status=status)
