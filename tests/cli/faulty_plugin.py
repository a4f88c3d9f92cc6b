"""A separate device that does as a test orders."""

import ctypes
import mmap
import shutil

import pytest
from harness import BUILD, WINDOWS_PACKAGE


class Orders(ctypes.Structure):
    """As in tests/faults/plugin/orders.hpp."""

    ALLOCATIONS, PINNINGS, CREATIONS, LAUNCHES, OPENINGS = 1, 2, 4, 8, 32
    FAIL, LOSE_DEVICE, STALL, CRASH = range(4)
    NAMES = """counted_calls fault countdown live missed pinned_limit_bytes pinned_bytes device_flags device_free_bytes
               longest_deadline_ms device_bytes wants_self_test"""
    _fields_ = [(name, ctypes.c_int64) for name in NAMES.split()]

    def plan(self, fault, calls, nth):
        self.fault, self.counted_calls, self.countdown = fault, calls, nth


def install_faulty_plugin(folder, backend):
    """The CPU plugin behind the faulty one, under a backend's name. Returns its orders."""
    if WINDOWS_PACKAGE:
        pytest.skip("under Wine: it needs the faulty plugin")
    path = shutil.copy(BUILD / "tests/plugins/faulty/libstrata_faulty.so", folder / f"libstrata_{backend}.so")
    path.with_suffix(".so.inner").symlink_to(BUILD / "lib/strata/libstrata_cpu.so")
    with path.with_suffix(".so.orders").open("w+b") as file:
        file.truncate(ctypes.sizeof(Orders))
        return Orders.from_buffer(mmap.mmap(file.fileno(), 0))


def on_faulty(folder):
    return "--plugin-dir", folder, "--backend", "faulty", "--pool-workers", 1
