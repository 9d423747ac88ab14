"""Whatever a device lacks or gets wrong is a clear error, or a rebuild."""

import re

import numpy
import opencl_names as cl
import pytest
from numpy.testing import assert_array_equal
from opencl_tools import KILN, call, run_apart, shim

import kiln


def failing(function, status):
    return shim(fail={function: status})


def having(name, value):
    return shim(info={name: value})


FAILURES = [
    ("sums", {"KILN_OPENCL_LIBRARY": "/no/such.so"}, "KILN_OPENCL_LIBRARY names: /no/such.so"),
    ("sums", {"KILN_OPENCL_LIBRARY": "libm.so.6"}, "the OpenCL library has no clGetPlatformIDs"),
    ("sums", failing("clGetPlatformIDs", cl.PLATFORM_NOT_FOUND), "there is no OpenCL platform"),
    (
        "sums",
        failing("clGetDeviceIDs", cl.DEVICE_NOT_FOUND),
        "no OpenCL device: the platform '*' has no device",
    ),
    ("sums", {"KILN_DEVICE": "abacus"}, "there is no OpenCL device 'abacus'*\n  0: "),
    (
        "sums",
        failing("clCreateContext", cl.DEVICE_NOT_AVAILABLE),
        "open the device '*': CL_DEVICE_NOT_AVAILABLE",
    ),
    ("sums", shim(prefix="#error out of registers"), "CL_BUILD_PROGRAM_FAILURE\n*out of registers"),
    ("sums", shim(prefix="#define add plus"), "load kernel 'add': CL_INVALID_KERNEL_NAME"),
    (
        "sums",
        failing("clCreateBuffer", cl.MEM_OBJECT_ALLOCATION_FAILURE),
        "allocate 512 bytes for a weight: CL_MEM_OBJECT_ALLOCATION_FAILURE",
    ),
    (
        "shift",
        failing("clCreateImage", cl.OUT_OF_RESOURCES),
        "allocate a float32 image of 1 x 2: CL_OUT_OF_RESOURCES",
    ),
    ("sums", having(cl.MAX_MEM_ALLOC_SIZE, 512), "the arena takes 1024 bytes*at most 512 in one piece"),
    ("sums", having(cl.MEM_BASE_ADDR_ALIGN, 8192), "the offset 512*needs a multiple of 1024"),
    ("half", having(cl.EXTENSIONS, "cl_khr_fp64"), "needs cl_khr_fp16*the precision mixed"),
    ("shift", having(cl.IMAGE_SUPPORT, 0), "keeps tensors in images*does not support*for opencl"),
    ("shift_half", having(cl.IMAGE2D_MAX_WIDTH, 4), "an image of 5 x 2*max_image_width=4,"),
    ("shift", having(cl.IMAGE2D_MAX_HEIGHT, 1), "an image of 1 x 2*max_image_height=1"),
    ("sums", having(cl.MAX_WORK_GROUP_SIZE, 4), "kernel 'add' runs in groups of 8 x 1 x 1*max_threads=4"),
    ("sums", having(cl.KERNEL_WORK_GROUP_SIZE, 7), "kernel 'add' runs in groups of 8 x 1 x 1*max_threads=7"),
    ("mirror", having(cl.LOCAL_MEM_SIZE, 2048), "needs 4096 bytes of local memory*local_memory=2048"),
    ("mirror", having(cl.KERNEL_LOCAL_MEM_SIZE, 1 << 40), f"needs {1 << 40} bytes of local memory"),
    ("sums", failing("clCreateCommandQueue", -77), "make a command queue: status -77"),
    *(
        ("sums", failing(function, cl.OUT_OF_RESOURCES), f"{action}: CL_OUT_OF_RESOURCES")
        for function, action in [
            ("clGetDeviceInfo", "describe a device"),
            ("clCreateSubBuffer", "place a tensor in the arena"),
            ("clEnqueueWriteBuffer", "copy an input to the device"),
            ("clSetKernelArg", "set argument 0 of kernel 'add'"),
            ("clEnqueueNDRangeKernel", "launch kernel 'add'"),
            ("clEnqueueReadBuffer", "copy an output from the device"),
        ]
    ),
    ("positives", failing("clFinish", cl.OUT_OF_RESOURCES), "finish the run: CL_OUT_OF_RESOURCES"),
]


def like(text):
    return "(?s)" + ".*".join(map(re.escape, text.split("*")))


@pytest.mark.parametrize(("name", "env", "message"), FAILURES, ids=[case[2][:40] for case in FAILURES])
def test_failures(sample, name, env, message):
    with pytest.raises(kiln.Error, match=like(message)):
        call([KILN, "bench", sample(name), "--runs", 1], env)


def test_an_image_fits_up_to_the_limit_when_a_dimension_sizes_it(sample):
    narrow = having(cl.IMAGE2D_MAX_WIDTH, 4)
    assert run_apart(sample("shift"), {"x": numpy.ones((2, 4, 4), "float32")}, narrow)["y"].sum() == 3 * 28
    with pytest.raises(kiln.Error, match="an image of 5 x 2"):
        run_apart(sample("shift"), {"x": numpy.ones((2, 5, 4), "float32")}, narrow)


@pytest.fixture
def builds(sample, tmp_path):
    """Runs a model, checks its result, and says whether its source was compiled."""

    def run(env=None, **changes):
        log = tmp_path / "log"
        log.write_text("")
        env = shim(log=log, **changes) | {"KILN_CACHE": str(tmp_path / "cache")} | (env or {})
        assert_array_equal(run_apart(sample("squares"), {"x": numpy.ones(3, "float32")}, env)["y"], [0, 1, 4])
        return "clCreateProgramWithSource" in log.read_text()

    return run


def test_the_cache_is_keyed_by_device_and_driver(builds):
    assert builds()
    assert not builds()
    assert builds(info={cl.DRIVER_VERSION: "newer"})
    assert builds(info={cl.DEVICE_NAME: "another"})
    assert not builds()


def test_the_cache_is_keyed_by_source(builds, sample, tmp_path):
    builds()
    call(
        [KILN, "bench", sample("half"), "--runs", 1],
        shim(half=True) | {"KILN_CACHE": str(tmp_path / "cache")},
    )
    assert len(list((tmp_path / "cache/opencl").iterdir())) == 2


def test_a_corrupt_entry_is_rebuilt(builds, tmp_path):
    builds()
    (entry,) = (tmp_path / "cache/opencl").iterdir()
    sound = entry.read_bytes()
    for damaged in [b"", sound[:-1], sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:]]:
        entry.write_bytes(damaged)
        assert builds()
    assert not builds()
    assert builds(fail={"clCreateProgramWithBinary": cl.INVALID_BINARY})


def test_where_the_cache_lies(builds, tmp_path):
    by_default = {"KILN_CACHE": "", "XDG_CACHE_HOME": str(tmp_path)}
    assert builds(by_default | {"KILN_CACHE": "off"})
    assert not (tmp_path / "kiln").exists()
    assert builds(by_default)
    assert len(list((tmp_path / "kiln/opencl").iterdir())) == 1

    a_file = str(tmp_path / "log")
    assert builds(by_default | {"XDG_CACHE_HOME": a_file})
    with pytest.raises(kiln.Error, match=like("cannot make the folder*set KILN_CACHE")):
        builds({"KILN_CACHE": a_file})
