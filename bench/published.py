"""Measures published files, with default options, beside ONNX Runtime. report.py prints the table."""

import argparse
import functools
import time

import engines
import machine
import numpy as np
import results
from published_files import FILES
from tables import speedup_of
from turns import take_turns

TOLERANCE = 1e-3
# A quantised file's result may be this much further from its original's than ONNX Runtime's is.
MOST_ERROR = 1.25


def error_of(got: np.ndarray, wanted: np.ndarray) -> float:
    return (
        float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted)) if got.shape == wanted.shape else np.inf
    )


def measure(name: str, threads: int) -> None:
    file = FILES[name]
    path = file.locate()
    peer = engines.open_onnxruntime(path, threads)
    original = engines.open_onnxruntime(FILES[file.original].locate(), threads) if file.original else peer
    start = time.perf_counter()
    ours = engines.open_kiln(path, threads)
    ours(next(iter(file.feeds.values())))
    ready = time.perf_counter() - start
    for size, feeds in file.feeds.items():
        wanted = original(feeds)[0]
        error = error_of(ours(feeds)[0], wanted)
        if not error <= max(TOLERANCE, MOST_ERROR * error_of(peer(feeds)[0], wanted)):
            raise ValueError(
                f"kiln gives a wrong result for {name} at {size}: the relative error is {error:.1e}"
            )
        calls = {"kiln": functools.partial(ours, feeds), "onnxruntime": functools.partial(peer, feeds)}
        record = {
            "model": name,
            "size": size,
            "threads": threads,
            "ready": ready,
            "seconds": take_turns(calls, threads, between=lambda: None),
            "machine": machine.describe(),
        }
        results.write("published", f"{name}/{size}", record)
        print(f"{name} at {size}: {speedup_of(record):.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starts", nargs="*", default=[""], help="how the files' names begin; by default, all")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    for name in FILES:
        if name.startswith(tuple(args.starts)):
            measure(name, args.threads)


if __name__ == "__main__":
    main()
