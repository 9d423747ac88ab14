"""Shared fixtures. Being here, this file also lets every test folder import `graphs`."""

import os
import platform
from pathlib import Path

import emulator
import pytest

pytest.register_assert_rewrite("browser", "command", "graphs")

# Tests leave the user's caches alone. PoCL's own spares them most of the time that building kernels takes.
os.environ["KILN_CACHE"] = "off"
os.environ.setdefault("POCL_CACHE_DIR", str(Path(__file__).parents[1] / "build/pocl-cache"))


def runnable_targets():
    """This machine, and the older x86 levels that it can stand in for."""
    if platform.machine() != "x86_64":
        return ["cpu"]
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    return ["cpu", *(["cpu:arch=x86-64-v3"] if has_avx2 else []), "cpu:arch=x86-64"]


@pytest.fixture(params=runnable_targets())
def target(request):
    """Runs a test once for each vector width."""
    return request.param


@pytest.fixture
def cuda():
    """The target "cuda", on the emulator."""
    return "cuda"


def pytest_collection_finish(session):
    # Ahead of every test, or one that lists the devices could load a real driver first.
    if any("cuda" in item.fixturenames for item in session.items):
        emulator.install()
