"""What a plugin's author does: build against the installed SDK, check the plugin, and run a model through it."""

import os
import re
import shlex
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    BUILD,
    MODEL,
    SIMULATOR,
    failure_message,
    fixture_case,
    needs_simulator,
    not_under_wine,
    read_logits,
    run,
    succeed,
)
from pictures import TOWER, VISION

pytestmark = not_under_wine("Linux's compilers")

BROKEN = BUILD / "tests" / "plugins" / "broken" / "libstrata_broken.so"
FROZEN = BUILD / "tests" / "plugins" / "frozen" / "libstrata_frozen.so"
CPU = BUILD / "lib" / "strata" / "libstrata_cpu.so"


def tool(*arguments, **environment):
    done = subprocess.run(arguments, env={**os.environ, **environment}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def c_flags():
    """Strict C99, and the sanitizers that the installed library was built with."""
    sanitizers = re.search("^STRATA_SANITIZE:STRING=(.+)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    return "-O1 -std=c99 -pedantic -Wall -Wextra -Werror" + (f" -fsanitize={sanitizers[1]}" if sanitizers else "")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed SDK that has been moved."""
    folder = tmp_path_factory.mktemp("sdk")
    tool("cmake", "--install", BUILD, "--component", "sdk", "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="module")
def example(prefix):
    build = prefix.parent / "build"
    source = prefix / "share/strata/example"
    tool("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", CFLAGS=c_flags())
    tool("cmake", "--build", build)
    return build / "libstrata_example.so"


def settings(tmp_path, text):
    path = tmp_path / "strata.toml"
    path.write_text(text)
    return "--config", path


def totals(output):
    return tuple(map(int, re.search(r"^all +(\d+) +(\d+) +(\d+)$", output, re.MULTILINE).groups()))


def assert_fixture_runs(plugin, name, tmp_path):
    model, ids, expected = fixture_case("tiny-qwen4exp")
    out = tmp_path / "logits.f32"
    flags = ("--plugin-dir", plugin.parent, "--backend", name, "--precision", "f32")
    assert f"on {name}" in succeed("logits", model, "--tokens", ids, "--out", out, *flags).stderr
    assert np.abs(read_logits(out) - expected).max() <= 2e-4


def test_the_example_passes_the_whole_kit(example):
    passed, failed, declined = totals(succeed("check-plugin", example).stdout)
    assert passed > 1000
    assert (failed, declined) == (0, 0)


def test_the_example_runs_a_model_and_exports_one_symbol(example, tmp_path):
    assert_fixture_runs(example, "example", tmp_path)
    assert tool("nm", "-D", "--defined-only", "--format=just-symbols", example).split() == ["strata_plugin_entry"]


def test_pkg_config_builds_the_example(prefix, tmp_path):
    flags = tool("pkg-config", "--cflags", "--libs", "strata-sdk", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    plugin = tmp_path / "libstrata_example.so"
    source = prefix / "share/strata/example/example.c"
    tool("cc", *c_flags().split(), "-shared", "-fPIC", "-o", plugin, source, *shlex.split(flags))
    assert totals(succeed("check-plugin", plugin, "--cases", "device/,glu/").stdout)[0] > 10


def test_a_plugin_takes_its_options_from_its_table(example, tmp_path):
    flags = (MODEL, "--plugin-dir", example.parent, "--backend", "example")
    for text, traces in {
        "[plugin.example]\ntrace = true\n[plugin.other]\nx = 1": True,
        "[Plugin.Example]\nTrace = 'true'": True,
        "[plugin.example]\ntrace = false": False,
    }.items():
        log = succeed("run", *flags, "-p", "Hi", "-n", 1, *settings(tmp_path, text)).stderr
        assert ("example: a program of" in log) == traces
    assert "remove colour" in failure_message("plan", *flags, *settings(tmp_path, "plugin.example.colour = 'red'"))
    for text in ("plugin = 1", "[plugin]\nthreads = 1", "[plugin.example]\ntrace = [1]"):
        assert "[plugin.NAME]" in failure_message("plan", *flags, *settings(tmp_path, text), status=2)


def test_a_plugin_built_against_the_headers_of_abi_1_0_runs_a_model(tmp_path):
    installed = shutil.copy(FROZEN, tmp_path / "libstrata_example.so")
    assert_fixture_runs(installed, "example", tmp_path)


def test_a_plugin_of_abi_1_0_runs_text_beside_a_tower_and_refuses_images(tmp_path):
    shutil.copy(FROZEN, tmp_path / "libstrata_example.so")
    flags = ("run", MODEL, "--backend", "example", "--plugin-dir", tmp_path, "--mmproj", TOWER, "-n", 2)
    assert "images are off" in succeed(*flags, stdin="Hi").stderr
    refused = run(*flags, "-p", "Hi", "--image", VISION / "wide.png")
    assert refused.returncode == 1 and "no image can be shown, because the example plugin lacks" in refused.stderr


def test_a_plugin_of_an_older_minor_version_serves_a_host_whose_structs_have_grown():
    cases = "device/struct-sizes,device/newer-host"
    assert totals(succeed("check-plugin", FROZEN, "--cases", cases).stdout) == (2, 0, 0)


def test_a_plugin_of_a_newer_minor_version_runs_a_model(tmp_path):
    assert_fixture_runs(BROKEN, "broken", tmp_path)


@pytest.mark.parametrize(
    ("flaw", "cases", "finding"),
    [
        ("last-value", "matmul/Q4_K rows=150", "1 of "),
        ("overrun", "matmul/F32 rows=4/", "stray or missing write"),
        ("no-replay", "glu/ rows=1/", "launch 2"),
        ("no-commit", "state_commit/D20", "state of sequence"),
        ("one-wave", "chain/moe/waves rows=17", "out: "),
        ("any-option", "device/", "unknown option"),
        ("ignores-sizes", "device/", "size"),
    ],
)
def test_the_check_finds_a_flaw(flaw, cases, finding, tmp_path):
    assert totals(succeed("check-plugin", BROKEN, "--cases", cases).stdout)[1] == 0
    done = run("check-plugin", BROKEN, "--cases", cases, *settings(tmp_path, f"plugin.broken.flaw = '{flaw}'"))
    assert done.returncode == 1
    assert re.search(f"^FAILED .*{finding}", done.stdout, re.MULTILINE), done.stdout


def test_a_crash_names_its_case(tmp_path):
    done = run("check-plugin", BROKEN, "--cases", "matmul/Q8_0", *settings(tmp_path, "plugin.broken.flaw = 'crash'"))
    assert done.returncode == -signal.SIGSEGV
    assert "crashed in the case matmul/Q8_0/" in done.stderr


def test_what_is_declined_is_listed_and_not_passed(tmp_path):
    config = settings(tmp_path, "plugin.broken.flaw = 'no-q4_k'")
    output = succeed("check-plugin", BROKEN, "--cases", "gather/Q4_K", *config).stdout
    assert totals(output) == (0, 0, 2)
    assert "does not support Q4_K: gather/Q4_K/" in output


@needs_simulator
def test_the_gpu_plugin_runs_with_its_graphs_turned_off(tmp_path):
    check = ("check-plugin", SIMULATOR, "--cases", "chain/moe/resident/rows=1/")
    assert totals(succeed(*check, *settings(tmp_path, "plugin.simulator.graphs = false")).stdout)[0] > 0
    assert "true or false" in run(*check, *settings(tmp_path, "plugin.simulator.graphs = 2")).stderr


def test_bench_gives_speeds():
    output = succeed("check-plugin", CPU, "--bench", "--cases", "hc_write/").stdout
    speeds = re.findall(r"^hc_write/\S+ +([\d.]+) +[\d.]+$", output, re.MULTILINE)
    assert len(speeds) == 2
    assert all(float(microseconds) > 0 for microseconds in speeds)


def test_what_cannot_be_checked_is_refused(tmp_path):
    other_major = BUILD / "tests/plugins/other_major/libstrata_other_major.so"
    assert "major version 1" in failure_message("check-plugin", other_major)
    assert "does not load" in failure_message("check-plugin", tmp_path / "absent.so")
    assert "no device 3" in failure_message("check-plugin", CPU, "--device-index", 3)
    done = run("check-plugin", CPU, "--cases", "nothing")
    assert done.returncode == 2
    assert "no case has 'nothing'" in done.stderr
