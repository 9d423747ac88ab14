"""Shared fixtures. Being here, this file also lets every test folder import `graphs`."""

import os
from pathlib import Path

import emulator
import pytest
from cpus import runnable_targets

pytest.register_assert_rewrite("browser", "command", "graphs")

# Tests leave the user's caches alone. PoCL's own spares them most of the time that building kernels takes.
os.environ["KILN_CACHE"] = "off"
os.environ["KILN_VERIFY_GRAPHS"] = "on"
# ONNX Runtime would report to its makers from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("POCL_CACHE_DIR", str(Path(__file__).parents[1] / "build/pocl-cache"))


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
