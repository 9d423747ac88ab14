"""What the parts of gpu.py share: the kiln command, a time limit, tensors, and clocks."""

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

import kiln

BUNDLE = Path(__file__).resolve().parent.parent
KILN = BUNDLE / "bin" / "kiln"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The driver holds the host up once about a thousand commands are waiting.
MOST_QUEUED_RUNS = 50


class Failure(Exception):
    pass


class OutOfTime(Exception):
    pass


@dataclass
class Session:
    deadline: float
    runs: int
    scratch: Path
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
        compiled = self.scratch / f"{model.stem}.{target}.{precision}.kiln"
        self.command(KILN, "compile", model, "--target", target, "--precision", precision, "-o", compiled)
        return compiled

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


def on_device(feeds: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array).to(DEVICE) for name, array in feeds.items()}


def enqueue(model: kiln.Model, feeds: dict[str, torch.Tensor]) -> Any:
    """The first output of a run on PyTorch's stream. If PyTorch has no GPU, the run is from the host."""
    stream = torch.cuda.current_stream().cuda_stream if DEVICE == "cuda" else None
    return next(iter(model.run(feeds, cuda_stream=stream).values()))


def to_numpy(output: Any) -> np.ndarray:
    return torch.from_dlpack(output).cpu().numpy()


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
    """The median, once warm, from the call until the device is idle."""
    times = []
    for _ in range(min(runs, 5) + runs):
        start = time.perf_counter()
        call()
        if DEVICE == "cuda":
            torch.cuda.current_stream().synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-runs:])


def device_seconds(call: Callable[[], object], runs: int) -> float:
    """The time that a call's kernels take, with none of Python's. `call` must not wait.

    The device spins while the host queues every call, and then runs them back to back between two events.
    """
    wall = wall_seconds(call, min(runs, 5))
    if DEVICE == "cpu":
        return wall
    runs = min(runs, MOST_QUEUED_RUNS)
    for cycles in (10**8, 10**9):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(cycles)
        start.record()
        for _ in range(runs):
            call()
        stop.record()
        was_ahead = not start.query()
        stop.synchronize()
        if was_ahead:
            return 1e-3 * start.elapsed_time(stop) / runs
    raise Failure("the host could not queue its calls ahead of the device, so their time would be Python's")
