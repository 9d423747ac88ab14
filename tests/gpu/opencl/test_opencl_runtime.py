"""The OpenCL runtime, on the hand-written programs of samples.cpp."""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy
import opencl_names as cl
import pytest
from numpy.testing import assert_array_equal
from opencl_tools import KILN, call, run_apart, run_under_oclgrind, shim

import kiln


def numbers(*shape):
    return numpy.random.default_rng(0).integers(-99, 99, shape).astype("float32")


def sums_of(x):
    return 2 * x + 2 * numpy.arange(x.size) + 128


def shift_of(x):
    return numpy.pad(x, [(0, 0), (0, 1), (0, 0)])[:, 1:] * numpy.arange(8).reshape(2, 1, 4)


# The inputs of each shrink, grow and vanish.
CASES = {
    "sums": (sums_of, [numbers(n) for n in (9, 3, 128, 0, 9)]),
    "mirror": (lambda x: x.reshape(2, 8)[:, ::-1].ravel(), [numbers(16)]),
    "positives": (lambda x: 2 * x[x > 0], [numbers(7), -abs(numbers(3)), numbers(12), numbers(0)]),
    "squares": (lambda x: numpy.arange(x.size) ** 2, [numbers(n) for n in (3, 1, 0, 20)]),
    "shift": (shift_of, [numbers(2, width, 4) for width in (7, 3, 0, 9)]),
    "shift_half": (lambda x: shift_of(x.astype("float16")), [numbers(2, 5, 4) / 7]),
}


@pytest.mark.parametrize("name", CASES)
def test_results(sample, name):
    model = kiln.load(sample(name))
    expected, inputs = CASES[name]
    outputs = [model.run({"x": x})["y"] for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        assert_array_equal(y, expected(x).astype("float32"), strict=True)


@pytest.mark.parametrize("name", ["sums", "mirror", "positives", "shift"])
def test_oclgrind_finds_no_fault(sample, name):
    expected, (x, *_) = CASES[name]
    assert_array_equal(run_under_oclgrind(sample(name), {"x": x})["y"], expected(x))


def test_oclgrind_finds_a_race(sample):
    with pytest.raises(AssertionError, match="data race"):
        run_under_oclgrind(sample("mirror"), {"x": numbers(16)}, "--build-options", "-DNO_BARRIER")


def test_oclgrind_finds_an_overrun(sample):
    with pytest.raises(AssertionError, match="Invalid read"):
        run_under_oclgrind(sample("overrun"), {"x": numbers(4)})


def test_the_shim_rounds_to_half(sample):
    x = (numbers(16) / 7).astype("float16")
    fused = x.astype("float64") ** 2
    expected = [
        (x * x + x) / 3 - x,
        numpy.where(x > 0, fused - x, x),
        x.reshape(4, 4)[:, ::-1].ravel(),
        x / 2,
        abs(x),
        numpy.where(x < 0, fused + x, x + 2048 - 2048),
        -x,
        numpy.trunc(x),
    ]
    y = run_apart(sample("half"), {"x": x}, shim(half=True))["y"]
    assert_array_equal(y, numpy.array(expected, "float16"), strict=True)


def test_a_run_that_fails_spoils_no_later_one(sample):
    model = kiln.load(sample("positives"))
    with pytest.raises(kiln.Error, match=r"count = 10, outside the range 0\.\.9"):
        model.run({"x": numpy.ones(10, "float32")})
    assert_array_equal(model.run({"x": numpy.ones(2, "float32")})["y"], [2, 2])


def test_many_callers(sample):
    model = kiln.load(sample("sums"))
    inputs = [numbers(n % 128) + n for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: model.run({"x": x}), inputs), strict=True):
            assert_array_equal(outputs["y"], sums_of(x))


@pytest.mark.parametrize(("name", "dim", "launches"), [("sums", "n=9", 3), ("shift", "width=3", 2)])
def test_a_warm_run_only_copies_launches_and_waits_once(sample, tmp_path, name, dim, launches):
    def count_calls(runs):
        log = tmp_path / str(runs)
        call([KILN, "bench", sample(name), "--dim", dim, "--runs", runs], shim(log=log))
        return Counter(log.read_text().split())

    assert count_calls(2) - count_calls(1) == {
        "clEnqueueWriteBuffer": 1,
        "clEnqueueNDRangeKernel": launches,
        "clEnqueueReadBuffer": 1,
        "clFinish": 1,
        "wait": 1,
    }


def test_weights_may_exceed_the_largest_allocation(sample):
    x = numbers(9)
    y = run_apart(sample("sums"), {"x": x}, shim(info={cl.MAX_MEM_ALLOC_SIZE: 600}))["y"]
    assert_array_equal(y, sums_of(x))


def test_profile_times_kernels_by_events(sample, tmp_path):
    command = [KILN, "profile", sample("sums"), "--by-launch", "--runs", 1, "--json"]
    report = json.loads(call(command, shim(log=tmp_path / "log")))
    assert [0 < kernel["seconds"] < 10 for kernel in report["kernels"]] == [True] * 3
    assert (tmp_path / "log").read_text().count("clGetEventProfilingInfo") == 2 * 3 * 2


def test_inspect_needs_no_device(sample):
    nothing = {"KILN_OPENCL_LIBRARY": "/no/such/library"}
    report = json.loads(call([KILN, "inspect", sample("shift_half"), "--json"], nothing))
    assert report["image_bytes"] == 5 * 2 * 4 * 2
    launch = report["launches"][1]
    assert (launch["grid"], launch["group"]) == ([5, 1, 1], [1, 2, 1])
    kinds = [(argument["role"], argument["is_image"]) for argument in launch["arguments"]]
    assert kinds == [("activation", True), ("weight", True), ("output", False)]
    text = " ".join(call([KILN, "inspect", sample("shift")], nothing).split())
    assert "images depends on the dims" in text
    assert "shift 1 varies 1x2x1 0 B img,img,buf" in text


def test_python_describes_launches(sample):
    model = kiln.load(sample("shift_half"))
    writer, reader = model.launches
    assert (writer.kernel, writer.grid, writer.group) == ("to_image", [5, 1, 1], [1, 2, 1])
    assert [argument.role for argument in writer.arguments] == ["input", "activation"]
    assert writer.arguments[1].tensor == reader.arguments[0].tensor
    assert (model.memory.image_bytes, model.memory.arena_bytes) == (80, 0)


FORKS = """
import os, sys, numpy, kiln

def run():
    try:
        print((model or kiln.load(sys.argv[1])).run({"x": numpy.ones(3, "float32")})["y"], flush=True)
    except kiln.Error as error:
        print(str(error).splitlines()[0], flush=True)

def run_in_a_child():
    if os.fork() == 0:
        run()
        sys.exit()
    assert os.wait()[1] == 0

model = None
kiln.devices()
run_in_a_child()
model = kiln.load(sys.argv[1])
run()
run_in_a_child()
run()
"""


def test_a_process_may_fork_until_it_has_run_opencl(sample):
    first_child, parent, late_child, parent_again = call(
        [sys.executable, "-c", FORKS, sample("squares")]
    ).splitlines()
    assert first_child == parent == parent_again == "[0. 1. 4.]"
    assert "forked from one that had run OpenCL" in late_child
