"""Targets that name all their limits, and checks of a model on each one's stand-in.

Building a kernel costs more than running a small one, so a test puts its cases in one model.
"""

import re

import numpy as np
import pytest
from graphs import Graph, onnx_runtime
from opencl_tools import run_apart, run_under_oclgrind, shim

import kiln


def adreno(width=8192, height=8192, threads=256):
    return (
        f"adreno:max_image_width={width},max_image_height={height},max_threads={threads},local_memory=16384"
    )


def opencl(vector_bytes=16, threads=256, fast_local=1, units=16):
    return (
        f"opencl:vector_bytes={vector_bytes},max_threads={threads},local_memory=32768,"
        f"fast_local={fast_local},units={units},fp16=0"
    )


ADRENO = adreno()
DESKTOP = opencl()
CPU_DEVICE = opencl(vector_bytes=32, fast_local=0, units=2)
CUDA = "cuda:arch=sm_90"
NAMES = {ADRENO: "adreno", DESKTOP: "desktop", CPU_DEVICE: "cpu-device", CUDA: "cuda"}

# The largest error, as a share of the largest result. Rounding to float16 loses up to 5e-4 each time.
ERRORS = {"fp32": 1e-5, "mixed": 3e-3, "fp16": 1e-2}


def on(*targets, slow=()):
    """Runs a test for each target, as its argument `gpu`."""
    cases = [pytest.param(target, id=NAMES[target]) for target in targets]
    cases += [pytest.param(target, id=NAMES[target], marks=pytest.mark.slow) for target in slow]
    return pytest.mark.parametrize("gpu", cases)


everywhere = pytest.mark.parametrize(
    "machine",
    [
        "cpu",
        pytest.param(DESKTOP, id="desktop"),
        *(pytest.param(gpu, id=NAMES[gpu], marks=pytest.mark.slow) for gpu in (ADRENO, CPU_DEVICE, CUDA)),
    ],
)


def run(model, feeds, precision="fp32"):
    """The outputs, from the stand-in that checks the most. Oclgrind has no arithmetic in float16."""
    if not model.target.startswith(("adreno", "opencl")):
        return model.run(feeds)
    return (
        run_apart(model, feeds, shim(half=True)) if precision == "fp16" else run_under_oclgrind(model, feeds)
    )


def assert_near(actual, expected, precision="fp32", what=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, what)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, 0, ERRORS[precision] * largest, err_msg=what)


def check(target, *outputs, precision="fp32", sizes=({},), runner=run):
    """Holds the compiled model to ONNX Runtime at each of `sizes`, and returns it."""
    graph = Graph(*outputs)
    model = kiln.compile(graph.model, target=target, precision=precision)
    reference = onnx_runtime(graph.model)
    for size in sizes:
        feeds = graph.feeds(**size)
        results = runner(model, feeds, precision)
        for output, expected in zip(graph.model.graph.output, reference(feeds), strict=True):
            assert_near(results[output.name], expected, precision, f"{output.name} at {size}")
    return model


def launches_of(model, operator):
    """The launches that work on a node of this kind, such as "conv". There must be some."""
    found = [
        launch for launch in model.launches if any(re.fullmatch(rf"{operator}\d+", n) for n in launch.nodes)
    ]
    assert found, f"no launch computes {operator}"
    return found


def rules_of(launches):
    """The rules that scheduled the launches. There must be some, so that a rule's absence means something."""
    rules = {rule for launch in launches for rule in launch.rules}
    assert rules
    return rules


def writes_an_image(launch):
    return launch.arguments[-1].is_image
