"""Measures the peak rates of float32 arithmetic and of reading, with loops that Kiln has no part in."""

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import kiln

# About 15 ms: long beside the start of a thread, and as long as a small model's run.
STEPS = 2_000_000


@functools.cache
def loops_for(target: str) -> ctypes.CDLL:
    info = kiln.describe_target(target)
    arch = info.name.removeprefix("cpu:arch=").split(",")[0]
    flags = [f"-DVECTOR_BYTES={info.vector_bytes}", f"-DVECTOR_REGISTERS={info.vector_registers}"]
    if arch != "aarch64":
        flags.append(f"-march={arch}")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".cpp"), f"{folder}/peak.so"
        subprocess.run(["clang++-19", "-O2", "-shared", "-fPIC", *flags, source, "-o", library], check=True)
        loops = ctypes.CDLL(library)
    loops.multiply_add.argtypes = [ctypes.c_int64, ctypes.c_float, ctypes.POINTER(ctypes.c_float)]
    loops.multiply_add.restype = ctypes.c_int64
    loops.read_all.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    return loops


class Peak:
    """The best of its samples, in operations a second."""

    def __init__(self, threads: int, target: str = "cpu") -> None:
        self.flops_per_second = 0.0
        self._cores = sorted(os.sched_getaffinity(0))[:threads]
        self._loop = loops_for(target).multiply_add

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


class Bandwidth:
    """Reads far more than the caches hold, in four streams a core and in eight."""

    BYTES = 1 << 29

    def __init__(self, threads: int) -> None:
        self._cores = sorted(os.sched_getaffinity(0))[:threads]
        self._data = np.ones(self.BYTES // 4 + 16, "float32")

    def sample(self) -> float:
        """In bytes a second, by the faster way."""
        with ThreadPoolExecutor(len(self._cores)) as pool:
            seconds = []
            for streams in (4, 8):
                start = time.perf_counter()
                list(pool.map(functools.partial(self._read, streams), range(len(self._cores))))
                seconds.append(time.perf_counter() - start)
        return self.BYTES / min(seconds)

    def _read(self, streams: int, number: int) -> None:
        os.sched_setaffinity(0, [self._cores[number]])
        # Streams a power of two apart would compete for the same places in the caches.
        share = self.BYTES // len(self._cores) // 64 * 64
        start = -self._data.ctypes.data % 64 + self._data.ctypes.data + number * share
        loops_for("cpu").read_all(start, share - 37 * 64 * streams, streams)
