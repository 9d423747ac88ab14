"""Calls the stand-ins directly, as a program other than Kiln would."""

import contextlib
import ctypes
import re
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import emulator
import numpy as np

PRELUDE = "".join(
    re.findall(r'R"\((.*?)\)";', (emulator.ROOT / "src/targets/cuda/prelude.h").read_text(), re.DOTALL)
)
LEGACY_STREAM = c_void_p(1)


class CudaError(Exception):
    pass


def call(name, *arguments):
    driver = emulator.driver()
    if status := getattr(driver, name)(*arguments):
        text = c_char_p()
        driver.cuGetErrorString(status, byref(text))
        raise CudaError(text.value.decode())


def make(name, *arguments):
    """The handle or the address that a call leaves in its first argument."""
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result


@contextlib.contextmanager
def context(device=0):
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", device))
    try:
        yield
    finally:
        make("cuCtxPopCurrent_v2")


def upload(array, offset=0):
    """Queues the copy on the legacy stream, so `array` must be kept until something has waited for that."""
    address = make("cuMemAlloc_v2", c_size_t(max(offset + array.nbytes, 1))).value + offset
    source = c_void_p(array.ctypes.data)
    call("cuMemcpyHtoDAsync_v2", c_uint64(address), source, c_size_t(array.nbytes), LEGACY_STREAM)
    return address


def compile_cubin(source, arch="sm_90"):
    emulator.install()
    nvrtc, program, size = ctypes.CDLL(str(emulator.BUILD / "nvrtc.so")), c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"test.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, 1, byref(c_char_p(f"--gpu-architecture={arch}".encode())))
    what = "ProgramLog" if failed else "CUBIN"
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    nvrtc.nvrtcDestroyProgram(byref(program))
    if failed:
        raise CudaError(text.value.decode())
    return text


def kernel_source(parameters, body, threads):
    return f'{PRELUDE}extern "C" __global__ void __launch_bounds__({threads}) test({parameters}) {{{body}}}\n'


def launch(source, *arguments, grid=(1, 1, 1), block=(32, 1, 1)):
    """Runs the kernel `test` on arrays and integers, and returns what the last array then holds."""
    with context():
        function = make("cuModuleGetFunction", make("cuModuleLoadData", compile_cubin(source)), b"test")
        values = [c_uint64(upload(x) if isinstance(x, np.ndarray) else x) for x in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        last = max(i for i, x in enumerate(arguments) if isinstance(x, np.ndarray))
        result = np.empty_like(arguments[last])
        target = c_void_p(result.ctypes.data)
        try:
            call("cuLaunchKernel", function, *grid, *block, 0, LEGACY_STREAM, pointers, None)
            call("cuMemcpyDtoHAsync_v2", target, values[last], c_size_t(result.nbytes), LEGACY_STREAM)
        finally:
            call("cuStreamSynchronize", LEGACY_STREAM)
        return result
