"""Times a model on `opencl` beside the same model with every block on the fallback rule."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from adreno import path_of

import kiln

ROUNDS = 3
TOLERANCE = 1e-4


def fallback(s: kiln.Schedule, block: kiln.Block, target: kiln.TargetInfo) -> bool:
    s.apply_rule("fallback", block, target.name)
    return True


def seconds_for(model: kiln.Model, feeds: dict[str, np.ndarray]) -> float:
    start = time.perf_counter()
    model.run(feeds)
    return time.perf_counter() - start


def compare(path: Path, target: str) -> None:
    """The two take turns and are compared round by round, because a shared machine's speed drifts."""
    scheduled, plain = (kiln.compile(path, target=target, rules=rules) for rules in ([], [fallback]))
    rng = np.random.default_rng(0)
    feeds = {port.name: rng.uniform(0, 2, port.shape).astype(port.dtype) for port in scheduled.inputs}
    # These first runs also build the kernels.
    for ours, theirs in zip(scheduled.run(feeds).values(), plain.run(feeds).values(), strict=True):
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        if not error <= TOLERANCE:
            sys.exit(f"{path.stem}: the schedules disagree, with a relative error of {error:.1e}")

    fast, slow = np.array(
        [[seconds_for(model, feeds) for model in (scheduled, plain)] for _ in range(ROUNDS)]
    ).T
    print(scheduled.target)
    print(
        f"{path.stem}: {fast.min() * 1e3:.0f} ms, and {slow.min() * 1e3:.0f} ms on the fallback rule; "
        f"{np.median(slow / fast):.1f}x in the median round"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "name",
        nargs="?",
        default="resnet18",
        help="a model of the benchmark, or an ONNX file of fixed shapes",
    )
    parser.add_argument("--target", default="opencl")
    args = parser.parse_args()
    compare(path_of(args.name), args.target)


if __name__ == "__main__":
    main()
