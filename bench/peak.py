"""Measures this machine's peak rate of float32 arithmetic, with a loop that Kiln has no part in."""

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln

# About 15 ms: long beside the start of a thread, and as long as a small model's run.
STEPS = 2_000_000


@functools.cache
def loop_for(target: str) -> Callable[..., int]:
    info = kiln.describe_target(target)
    arch = info.name.removeprefix("cpu:arch=").split(",")[0]
    flags = [f"-DVECTOR_BYTES={info.vector_bytes}", f"-DVECTOR_REGISTERS={info.vector_registers}"]
    if arch != "aarch64":
        flags.append(f"-march={arch}")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".cpp"), f"{folder}/peak.so"
        subprocess.run(["clang++-19", "-O2", "-shared", "-fPIC", *flags, source, "-o", library], check=True)
        loop = ctypes.CDLL(library).multiply_add
    loop.argtypes = [ctypes.c_int64, ctypes.c_float, ctypes.POINTER(ctypes.c_float)]
    loop.restype = ctypes.c_int64
    return loop


class Peak:
    """The best of its samples, in operations a second."""

    def __init__(self, threads: int, target: str = "cpu") -> None:
        self.flops_per_second = 0.0
        self._cores = sorted(os.sched_getaffinity(0))[:threads]
        self._loop = loop_for(target)

    def sample(self) -> None:
        with ThreadPoolExecutor(len(self._cores)) as pool:
            for _ in range(2):
                start = time.perf_counter()
                flops = sum(pool.map(self._run_on, self._cores))
                self.flops_per_second = max(self.flops_per_second, flops / (time.perf_counter() - start))

    def _run_on(self, core: int) -> int:
        # The system may leave two new threads on one core for longer than the loop takes.
        os.sched_setaffinity(0, [core])
        return self._loop(STEPS, 1, ctypes.c_float())
