"""Prints the latency table of docs/performance.md: Kiln beside ONNX Runtime, at batch 1 in float32."""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import models
import numpy as np
import onnxruntime

import kiln

ROUNDS = 9
TURN_SECONDS = 0.15
# Long enough for an engine's spinning threads to fall asleep before the other's turn.
REST_SECONDS = 0.1
TOLERANCE = 1e-4


@dataclass
class Comparison:
    kiln_seconds: float
    peer_seconds: float
    speedup: float
    compile_seconds: float


def fastest_call(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(REST_SECONDS)
    return min(times)


def compare(path: Path, feeds: dict[str, np.ndarray], threads: int) -> Comparison:
    """The engines take turns and are compared round by round, because a shared machine's speed drifts."""
    start = time.perf_counter()
    model = kiln.compile(path, threads=threads)
    compile_seconds = time.perf_counter() - start
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    for ours, theirs in zip(model.run(feeds).values(), session.run(None, feeds), strict=True):
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        if not error <= TOLERANCE:
            sys.exit(f"{path.stem}: the engines disagree, with a relative error of {error:.1e}")

    calls = functools.partial(model.run, feeds), functools.partial(session.run, None, feeds)
    ours, theirs = np.array([[fastest_call(call) for call in calls] for _ in range(ROUNDS)]).T
    return Comparison(ours.min(), theirs.min(), np.median(theirs / ours), compile_seconds)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(models.MODELS), help=", ".join(models.MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in models.MODELS]:
        parser.error(f"there is no model {unknown[0]}")

    print(f"{kiln.describe_target().name}, ONNX Runtime {onnxruntime.__version__}\n")
    header = ["Model"]
    for threads in args.threads:
        count = f"{threads} thread{'s' * (threads > 1)}"
        header += [f"Kiln, {count}, ms", f"ONNX Runtime, {count}, ms", "Speed-up"]
    print_row(*header, "Compile, s")
    print_row(*["---"] * (len(header) + 1))

    table = []
    for name in args.names:
        row = [compare(*models.load(name), threads) for threads in args.threads]
        table.append(row)
        cells = [
            cell
            for one in row
            for cell in (
                f"{one.kiln_seconds * 1e3:.1f}",
                f"{one.peer_seconds * 1e3:.1f}",
                f"{one.speedup:.2f}",
            )
        ]
        print_row(name, *cells, f"{statistics.mean(one.compile_seconds for one in row):.1f}")
    means = [statistics.geometric_mean(one.speedup for one in column) for column in zip(*table, strict=True)]
    print_row("Geometric mean", *(cell for mean in means for cell in ("", "", f"{mean:.2f}")), "")


if __name__ == "__main__":
    main()
