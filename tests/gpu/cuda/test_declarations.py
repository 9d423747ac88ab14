"""Kiln declares the driver's calls and NVRTC's by itself. The compiler holds them to NVIDIA's headers."""

import re
import subprocess
import sysconfig
from pathlib import Path

import emulator
import pytest

pytestmark = pytest.mark.emulated

SOURCES = emulator.ROOT / "src"
NVIDIA = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/include"

# Its successor came with CUDA 12.8, with the same signature.
OLDER_ON_PURPOSE = {"cuEventElapsedTime"}

PREAMBLE = """
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>
#include <type_traits>

#include "runtime/cuda/driver.h"
#include "targets/cuda/nvrtc_library.h"

using namespace kiln::runtime::cuda;
using namespace kiln::cuda;

template <typename T> struct Theirs { using Type = T; };
template <> struct Theirs<Status> { using Type = CUresult; };
template <> struct Theirs<Attribute> { using Type = CUdevice_attribute; };
template <> struct Theirs<FunctionAttribute> { using Type = CUfunction_attribute; };
template <> struct Theirs<CaptureStatus*> { using Type = CUstreamCaptureStatus*; };
template <> struct Theirs<CaptureMode*> { using Type = CUstreamCaptureMode*; };
template <> struct Theirs<NvrtcStatus> { using Type = nvrtcResult; };
template <> struct Theirs<const KernelNodeParams*> { using Type = const CUDA_KERNEL_NODE_PARAMS*; };
template <typename Result, typename... Parameters> struct Theirs<Result (*)(Parameters...)> {
  using Type = typename Theirs<Result>::Type (*)(typename Theirs<Parameters>::Type...);
};

#define SPELLING(name) #name
#define EXPANSION(name) std::string_view(SPELLING(name))
#define SAME_CALL(ours, theirs) \\
  static_assert(std::is_same_v<Theirs<decltype(ours.unchecked)>::Type, decltype(&theirs)>);
#define IS_CURRENT(plain, symbol) static_assert(EXPANSION(plain) == #symbol);
#define SAME_VALUE(ours, theirs) static_assert(sizeof(ours) == sizeof(theirs) && unsigned(ours) == theirs);
#define SAME_FIELD(ours, theirs) \\
  static_assert(offsetof(KernelNodeParams, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS, theirs) && \\
                std::is_same_v<decltype(KernelNodeParams::ours), decltype(CUDA_KERNEL_NODE_PARAMS::theirs)>);

SAME_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING)
SAME_VALUE(kEventDisableTiming, CU_EVENT_DISABLE_TIMING)
static_assert(EXPANSION(CU_STREAM_LEGACY) == "((CUstream)0x1)");
static_assert(EXPANSION(CU_STREAM_PER_THREAD) == "((CUstream)0x2)");
static_assert(sizeof(KernelNodeParams) == sizeof(CUDA_KERNEL_NODE_PARAMS));
SAME_FIELD(function, func) SAME_FIELD(dynamic_shared_bytes, sharedMemBytes)
SAME_FIELD(grid_x, gridDimX) SAME_FIELD(grid_y, gridDimY) SAME_FIELD(grid_z, gridDimZ)
SAME_FIELD(block_x, blockDimX) SAME_FIELD(block_y, blockDimY) SAME_FIELD(block_z, blockDimZ)
SAME_FIELD(arguments, kernelParams) SAME_FIELD(extra, extra) SAME_FIELD(kernel, kern) SAME_FIELD(context, ctx)
"""


def call_checks(header, table):
    calls = re.findall(r'(\w+)\{\s*"(\w+)"\}', header)
    assert len(calls) == len(re.findall(r"^  \w*Call<", header, re.MULTILINE)) > 0
    for member, symbol in calls:
        yield f"SAME_CALL({table}().{member}, {symbol})"
        if symbol not in OLDER_ON_PURPOSE:
            yield f"IS_CURRENT({symbol.removesuffix('_v2')}, {symbol})"


def enum_checks(header, enum, prefix, success=None):
    (body,) = re.findall(rf"enum class {enum} : unsigned \{{(.*?)\}}", header, re.DOTALL)
    names = re.findall(r"(\w+) =", body)
    assert names, enum
    for name in names:
        theirs = success if name == "Success" else prefix + re.sub(r"(?<=.)([A-Z])", r"_\1", name).upper()
        yield f"SAME_VALUE({enum}::{name}, {theirs})"


def test_declarations_match_nvidias_headers():
    driver = (SOURCES / "runtime/cuda/driver.h").read_text()
    nvrtc = (SOURCES / "targets/cuda/nvrtc_library.h").read_text()
    checks = [
        *call_checks(driver, "driver"),
        *call_checks(nvrtc, "nvrtc"),
        *enum_checks(driver, "Status", "CUDA_ERROR_", "CUDA_SUCCESS"),
        *enum_checks(driver, "CaptureStatus", "CU_STREAM_CAPTURE_STATUS_"),
        *enum_checks(driver, "CaptureMode", "CU_STREAM_CAPTURE_MODE_"),
        *enum_checks(driver, "Attribute", "CU_DEVICE_ATTRIBUTE_"),
        *enum_checks(driver, "FunctionAttribute", "CU_FUNC_ATTRIBUTE_"),
        *enum_checks(nvrtc, "NvrtcStatus", "NVRTC_ERROR_", "NVRTC_SUCCESS"),
    ]
    includes = ["-I", SOURCES, "-isystem", NVIDIA]
    command = ["clang++-19", "-std=c++20", "-fsyntax-only", *includes, "-x", "c++", "-"]
    result = subprocess.run(command, input=PREAMBLE + "\n".join(checks), capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
