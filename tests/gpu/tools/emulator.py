"""The CUDA emulator in cuda_emulator/, for this process or for a command."""

import ctypes
import functools
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
RUN = Path(__file__).with_name("cuda_emulator") / "run"
BUILD = ROOT / "build/cuda_emulator"

# `pytest --gpu` sets it.
is_off = False


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1") if is_off else install()


@functools.cache
def install():
    """From now on this process finds the stand-ins, as if `run` had started it. Returns the driver."""
    if is_off:
        pytest.skip("it needs the emulator, which --gpu turns off")
    subprocess.run([RUN, "true"], check=True)
    os.environ["KILN_NVRTC_LIBRARY"] = str(BUILD / "nvrtc.so")
    return ctypes.CDLL(str(BUILD / "libcuda.so.1"))


def real_machine(hiding="*libcuda.so*"):
    """An environment with no stand-in, where the loader finds no library that matches a shell pattern."""
    install()
    environment = {name: value for name, value in os.environ.items() if name != "KILN_NVRTC_LIBRARY"}
    return environment | {"LD_AUDIT": str(BUILD / "hide.so"), "KILN_EMU_HIDE": hiding}
