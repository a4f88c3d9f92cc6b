"""The GPU plugins under Wine, on drivers that compute nothing."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import harness
import pytest
from harness import MODEL, MODELS, ROOT, Server, succeed, wait_until

BUILD = ROOT / "build-windows"
CUOBJDUMP = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin/cuobjdump"
MIB = 2**20


@pytest.fixture
def card(on_windows, tmp_path, monkeypatch):
    """Installs the stubs, and returns a way to change what Windows says of the card."""
    if not (on_windows / "lib/strata/strata_cuda.dll").exists():
        pytest.skip("scripts/test-deep builds the GPU plugins for Windows")
    system = Path(os.environ["WINEPREFIX"]) / "drive_c/windows/system32"
    installed = [shutil.copy(BUILD / f"stubs/{name}.dll", system) for name in ("nvcuda", "amdhip64_6")]
    installed.append(shutil.copy(BUILD / "stubs/dxgi.dll", on_windows))
    monkeypatch.setenv("WINEDLLOVERRIDES", os.environ["WINEDLLOVERRIDES"] + ";dxgi=n")
    monkeypatch.setenv("STUB_CARD", str(tmp_path / "card"))
    monkeypatch.setenv("STUB_KERNELS", str(tmp_path / "kernels"))
    ptx = "".join(
        subprocess.check_output([CUOBJDUMP, "-ptx", file], text=True) for file in BUILD.glob("plugins/cuda/*.kernels")
    )
    kernels = re.findall(r"\.entry (\w+)\(\s*\.param [^\[]*\[(\d+)\]", ptx)
    Path("kernels").write_text("".join(f"{name} {size}\n" for name, size in kernels))

    def describe(vendor="10de", budget_mib=12000):
        Path("card.new").write_text(f"{vendor} {budget_mib} 0")
        Path("card.new").replace("card")

    describe()
    yield describe
    for path in installed:
        os.unlink(path)


def test_every_kernel_is_found_with_its_arguments_size_and_no_launch_is_held_back(card, on_windows):
    done = harness.run("check-plugin", on_windows / "lib/strata/strata_cuda.dll")
    assert (done.returncode, "could not" in done.stdout) == (1, False), done.stdout
    assert sum(map(int, re.search(r"^all +(\d+) +(\d+)", done.stdout, re.MULTILINE).groups())) > 1000


def test_the_amd_kernels_have_the_names_that_the_host_asks_for(card, on_windows):
    asked = set(re.findall(rb"\0(_ZN6strata3gpu\w+)(?=\0)", (on_windows / "lib/strata/strata_hip.dll").read_bytes()))
    code = b"".join(file.read_bytes() for file in BUILD.glob("plugins/hip/*.kernels"))
    assert len(asked) > 80
    assert [name for name in asked if name not in code] == []


def test_the_plan_obeys_the_budget_and_the_server_yields_when_that_shrinks(card):
    card(budget_mib=4000)
    model = MODELS / "tiny-qwen4exp-mixed-00001-of-00002.gguf"
    plan = json.loads(succeed("plan", model, "--backend", "cuda", "--json", "--device-gbps", 240).stdout)
    assert plan["device_limit_bytes"] == (4000 - 1536) * MIB
    with Server("--expert-cache", 24, "--handoff", "segmented", model=model, device=("--backend", "cuda")) as server:
        held = server.metrics()["strata_device_bytes"]
        card(budget_mib=1000)
        wait_until(lambda: server.metrics()["strata_device_bytes"] < held)


def test_ram_and_vram_together_fit_the_commit_limit(card):
    card(budget_mib=4000)
    plan = json.loads(succeed("plan", MODEL, "--backend", "cuda", "--json", "--device-gbps", 240).stdout)
    free_kib = re.findall(r"(?:MemAvailable|SwapFree): +(\d+)", Path("/proc/meminfo").read_text())
    uncommitted_bytes = 1024 * sum(map(int, free_kib))  # as Wine counts them
    assert 0 < plan["host_available_bytes"] < uncommitted_bytes - 3500 * MIB


def test_a_driver_that_crashes_costs_only_the_gpu(card):
    card(vendor="1002")
    Path("kernels").write_text("")  # which puts the other plugin out of the running
    said = succeed("run", MODEL, "-p", "Hi", "-n", 1).stderr
    assert re.search(r"runs on the CPU.*hip: it fails its self-test", said, re.DOTALL)
