"""The environment of every test, the fixtures `target` and `cuda`, and the option --gpu."""

import os
from pathlib import Path

import emulator
import pytest
import real_gpu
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
    """The target "cuda", on the emulator unless --gpu is given."""
    return "cuda"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests of CUDA alone, on this machine's GPU")


def pytest_configure(config):
    emulator.is_off = config.getoption("--gpu")


def pytest_collection_modifyitems(config, items):
    real_gpu.choose(config, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if real_gpu.lacks_llvm(error):
            pytest.skip("it compiles for a CPU too, and this Kiln was built without LLVM")
        raise


def pytest_collection_finish(session):
    # Ahead of every test, or one that lists the devices could load a real driver first.
    if not emulator.is_off and any("cuda" in item.fixturenames for item in session.items):
        emulator.install()
