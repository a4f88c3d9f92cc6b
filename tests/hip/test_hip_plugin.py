"""What can be known of the HIP plugin without a card: the compiler's output, and how it starts.

Every rule holds for every kernel, so a new one is covered as it is written.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from code_objects import llvm_tool, output, plain_names, read_kernels

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("STRATA_BUILD_DIR", "build")
PLUGIN = Path(os.environ.get("STRATA_TEST_HIP_PLUGIN", BUILD / "lib/strata/libstrata_hip.so"))
SIMULATORS = BUILD / "tests/simulator"

WAVE_LANES = {"gfx1030": 32, "gfx906": 64}
SHARED_LIMIT_BYTES = 64 << 10

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="the HIP plugin was not built")
on_both_targets = pytest.mark.parametrize("architecture", WAVE_LANES)


@pytest.fixture(scope="module")
def kernels_for(tmp_path_factory):
    if not llvm_tool("llvm-objdump") or not llvm_tool("llvm-readelf"):
        pytest.skip("LLVM's objdump and readelf are not installed")
    folder = tmp_path_factory.mktemp("code")
    kernels = {architecture: read_kernels(PLUGIN, architecture, folder) for architecture in WAVE_LANES}
    return lambda architecture: kernels[architecture] or pytest.skip(f"the HIP plugin has no code for {architecture}")


def simulated_launches(test, simulator):
    """The most dynamic shared memory that each kernel took in that ctest."""
    library, log = SIMULATORS / f"libstrata_{simulator}.so", SIMULATORS / f"{test}.launches"
    if not log.exists() or log.stat().st_mtime < library.stat().st_mtime:
        pytest.skip(f"ctest has not run {test} on this build")
    symbols = {int(line[:16], 16): line[19:] for line in output("nm", "--defined-only", library).splitlines()}
    launches = [map(int, line.split()) for line in log.read_text().splitlines()]
    addresses, shared_bytes = zip(*launches, strict=True)
    return dict(zip(plain_names(symbols[address] for address in addresses), shared_bytes, strict=True))


@on_both_targets
def test_waves_have_the_width_that_the_simulator_runs(kernels_for, architecture):
    widths = {kernel.metadata["wavefront_size"] for kernel in kernels_for(architecture).values()}
    assert widths == {WAVE_LANES[architecture]}


@on_both_targets
def test_the_quantised_products_use_v_dot4(kernels_for, architecture):
    """A product's kernel is named multiply_*, and a core for floats says so in its name."""
    products = {
        name: kernel
        for name, kernel in kernels_for(architecture).items()
        if name.startswith("multiply_") and not re.search("Exact|Half|Float", name)
    }
    assert len(products) > 20
    assert [name for name, kernel in products.items() if kernel.count("v_dot4") == 0] == []


def test_no_kernel_spills_or_uses_scratch_memory(kernels_for):
    """The usual cause is an array indexed by a loop that was not unrolled; see plugins/gpu/vendor.hpp."""
    keys = ("private_segment_fixed_size", "vgpr_spill_count")
    found = {name: [kernel.metadata[key] for key in keys] for name, kernel in kernels_for("gfx1030").items()}
    assert {name: amounts for name, amounts in found.items() if any(amounts)} == {}


@on_both_targets
def test_static_and_dynamic_shared_memory_fit_together(kernels_for, architecture):
    dynamic_bytes = simulated_launches("gpu_kernels_on_simulator", "simulator")
    totals = {
        name: kernel.metadata["group_segment_fixed_size"] + dynamic_bytes.get(name, 0)
        for name, kernel in kernels_for(architecture).items()
    }
    assert {name: total for name, total in totals.items() if total > SHARED_LIMIT_BYTES} == {}


@pytest.mark.parametrize(
    ("test", "simulator"),
    [("gpu_kernels_on_simulator", "simulator"), ("gpu_kernels_sanitized_in_waves_of_64", "sanitized_simulator")],
)
def test_the_simulator_runs_every_kernel_of_the_ops(kernels_for, test, simulator):
    host_source = "".join(path.read_text() for path in ROOT.glob("plugins/gpu/host/*.cpp"))
    for_timing = re.findall(r"STRATA_KERNEL\(.*?\)\s+(\w+)\(", host_source)  # no op launches these
    with_code = {name for name, kernel in kernels_for("gfx1030").items() if kernel.count("v_") > 0}
    assert sorted(with_code - simulated_launches(test, simulator).keys() - {*for_timing}) == []


def test_a_rocm_that_aborts_is_passed_over_with_a_remedy(tmp_path):
    mock = tmp_path / "aborting.so"
    source = "#include <stdlib.h>\nint hipGetDeviceCount(int* count) { abort(); }"
    output("cc", "-shared", "-fPIC", "-o", mock, "-x", "c", "-", stdin=source)
    command = [BUILD / "bin/strata", "devices", "--plugin-dir", PLUGIN.parent]
    done = subprocess.run(command, env={**os.environ, "LD_PRELOAD": mock}, capture_output=True, text=True, check=True)
    assert "ROCR_VISIBLE_DEVICES" in done.stdout
    assert "cpu:0" in done.stdout
