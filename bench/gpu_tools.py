"""What the parts of gpu.py share: the kiln command, a time limit, and PyTorch's clocks."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

BUNDLE = Path(__file__).resolve().parent.parent
KILN = BUNDLE / "bin" / "kiln"
SCRATCH = BUNDLE / "build" / "bench"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Failure(Exception):
    pass


class OutOfTime(Exception):
    pass


@dataclass
class Session:
    deadline: float
    runs: int
    failed: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left

    def command(self, *words: object) -> str:
        try:
            result = subprocess.run(
                [str(word) for word in words], capture_output=True, text=True, timeout=self.seconds_left()
            )
        except subprocess.TimeoutExpired as error:
            raise OutOfTime from error
        if result.returncode != 0:
            raise Failure(
                f"exit status {result.returncode}: {(result.stdout + result.stderr)[-2000:].strip()}"
            )
        return result.stdout

    def kiln(self, *words: object) -> Any:
        return json.loads(self.command(KILN, *words, "--json"))

    def compile(self, model: Path, target: str, precision: str) -> Path:
        compiled = SCRATCH / f"{model.stem}.{target}.{precision}.kiln"
        self.command(KILN, "compile", model, "--target", target, "--precision", precision, "-o", compiled)
        return compiled

    def result(self, compiled: Path, inputs: Path, runs: int) -> np.ndarray:
        """On CUDA the first run launches each kernel, and later ones replay a graph."""
        output = compiled.with_suffix(".npy")
        self.command(KILN, "run", compiled, "--input", inputs, "--runs", runs, "--output", output)
        return np.load(output)

    def row(self, name: str, measure: Callable[[], list[str]]) -> None:
        """Prints a row of a table. One that fails does not stop the others."""
        try:
            self.seconds_left()
            cells = measure()
        except OutOfTime:
            self.not_run.append(name)
            return
        except Exception as error:
            self.failed.append(f"{name}: {type(error).__name__}: {error}")
            cells = ["FAILED"]
        print(f"| {' | '.join([name, *cells])} |", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def use_pytorchs_nvrtc() -> None:
    """If PyTorch works here, the NVRTC that came with it suits the driver."""
    major = (torch.version.cuda or "*").split(".")[0]
    for folder in sys.path:
        for library in Path(folder).glob(f"nvidia/cu*/lib/libnvrtc.so.{major}"):
            os.environ.setdefault("KILN_NVRTC_LIBRARY", str(library))


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest error over the largest value. NaN counts as infinite."""
    if actual.shape != expected.shape:
        raise Failure(f"the result has the shape {actual.shape}, not {expected.shape}")
    error = np.abs(actual.astype("float32") - expected).max() / np.abs(expected).max()
    return float(np.nan_to_num(error, nan=np.inf))


def check(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> float:
    error = relative_error(actual, expected)
    if error > tolerance:
        raise Failure(f"the result is off by {error:.1e} of its largest value; {tolerance:.1e} is allowed")
    return error


def wall_seconds(call: Callable[[], object], runs: int) -> float:
    """The median, once warm. `call` must wait for its own work."""
    times = []
    for _ in range(min(runs, 3) + runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-runs:])


def kernel_seconds(call: Callable[[], object], runs: int) -> float:
    """The median, between two events, as `kiln profile` measures it."""
    if DEVICE == "cpu":
        return wall_seconds(call, runs)
    times = []
    for _ in range(3 + runs):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        call()
        stop.record()
        stop.synchronize()
        times.append(1e-3 * start.elapsed_time(stop))
    return statistics.median(times[-runs:])
