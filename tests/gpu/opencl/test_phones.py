"""What phones' drivers need, on PoCL behind a shim that says it is one."""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import opencl_names as cl
import pytest
from emitted import emit
from graphs import Graph, assert_close, data, onnx_runtime, op
from opencl_tools import BUILD, call, run_apart, shim
from pages import ROOT, output_of

import kiln

A_GPU = {cl.DEVICE_TYPE: cl.TYPE_GPU}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a few kernels in over ten launches, checks the result, and returns the driver's calls."""
    y = data(5, 6)
    for _ in range(6):
        y = op.Softmax(op.CumSum(y, 0))
    graph, log = Graph(y), tmp_path_factory.mktemp("phone") / "log"
    model = kiln.compile(graph.model, target="adreno")

    def calls(env=None, **changes):
        log.write_text("")
        outputs = run_apart(model, graph.feeds(), shim(log=log, **changes) | (env or {}))
        assert_close(outputs.values(), onnx_runtime(graph.model)(graph.feeds()))
        return log.read_text().split()

    calls.kernels, calls.launches = len({launch.kernel for launch in model.launches}), len(model.launches)
    return calls


def test_a_gpu_builds_a_program_for_each_kernel(run, tmp_path):
    cache = {"KILN_CACHE": str(tmp_path)}
    assert Counter(run(cache, info=A_GPU))["clCreateProgramWithSource"] == run.kernels > 1
    again = Counter(run(cache, info=A_GPU))
    assert (again["clCreateProgramWithSource"], again["clCreateProgramWithBinary"]) == (0, run.kernels)


def test_a_released_file_is_one_program_there(tmp_path):
    path, log = ROOT / "tests/formats/1/opencl.kiln", tmp_path / "log"
    call([sys.executable, "-c", f"import kiln; kiln.load({str(path)!r})"], shim(info=A_GPU, log=log))
    assert log.read_text().count("clCreateProgramWithSource") == 1


def test_a_binary_is_saved_once_its_kernels_exist(run, tmp_path):
    calls = run({"KILN_CACHE": str(tmp_path)})
    assert calls[: calls.index("clGetProgramInfo")].count("clCreateKernel") == run.kernels


def test_work_is_flushed_in_batches_at_a_low_priority(run):
    calls = run(info={cl.EXTENSIONS: "cl_qcom_priority_hint"})
    assert calls.count("clFlush") == run.launches // 10 > 0
    assert f"{cl.CONTEXT_PRIORITY_HINT_QCOM}={cl.PRIORITY_HINT_LOW_QCOM}" in calls
    assert not [line for line in run() if "=" in line]


PIXEL = """
#include <dlfcn.h>
static void* driver;
void enableOpenCL(void) { driver = dlopen(DRIVER, RTLD_NOW); }
void* loadOpenCLPointer(const char* name) { return driver ? dlsym(driver, name) : 0; }
"""


def test_a_library_that_hands_out_its_functions(run, tmp_path):
    library = tmp_path / "libOpenCL-pixel.so"
    driver = f'-DDRIVER="{BUILD / "libkiln_opencl_shim.so"}"'
    output_of("clang-19", "-shared", "-fPIC", driver, "-xc", "-", "-o", library, input=PIXEL)
    assert "clFinish" in run({"KILN_OPENCL_LIBRARY": str(library)})


IN_AN_APP = """
import sys, c_api
c_api.call("set_cache_folder", sys.argv[2])
c_api.Context(c_api.get("model_load", sys.argv[1], 1))
"""


def test_an_app_names_the_cache_s_folder(sample, tmp_path):
    environment = {"PYTHONPATH": str(ROOT / "tests/shipping"), "KILN_CACHE": "off"}
    call([sys.executable, "-c", IN_AN_APP, sample("squares"), tmp_path / "cache"], environment)
    assert len(os.listdir(tmp_path / "cache/opencl")) == 1


def test_the_runtime_suits_large_pages():
    segments = output_of("llvm-readelf-19", "--segments", Path(BUILD, "libkiln_runtime.so")).splitlines()
    assert {line.split()[-1] for line in segments if line.lstrip().startswith("LOAD")} == {"0x10000"}


def test_a_texel_of_float16_is_rounded_before_it_is_written():
    picture = op.MaxPool(data(1, 8, 9, 9), kernel_shape=[2, 2])
    y = op.Conv(op.Conv(picture, np.ones((8, 8, 1, 1), "float32")), np.ones((8, 8, 3, 3), "float32"))
    source = emit("source", y, target="adreno", precision="mixed")
    [write] = [line for line in source.splitlines() if "write_imagef(max_pool" in line]
    assert "round_to_half4(" in write
