"""Measures single operators on one thread beside ONNX Runtime. report.py prints the table."""

import argparse
import functools
import tempfile
from pathlib import Path

import engines
import numpy as np
import onnx
import results
from operator_cases import CASES
from tables import speedup_of
from turns import take_turns


def measure(name: str, path: Path) -> dict:
    model, feeds = CASES[name]()
    onnx.save(model, path)
    calls = {
        engine: functools.partial(engines.OPEN[engine](path, 1), feeds) for engine in ("kiln", "onnxruntime")
    }
    ours, theirs = (call()[0] for call in calls.values())
    if ours.shape != theirs.shape or not np.linalg.norm(ours - theirs) <= 1e-2 * np.linalg.norm(theirs):
        raise ValueError(f"kiln and onnxruntime disagree on {name}")
    return {"seconds": take_turns(calls, 1, between=lambda: None)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starts", nargs="*", default=[""], help="how the cases' names begin; by default, all")
    starts = tuple(parser.parse_args().starts)
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in CASES if name.startswith(starts)):
            record = measure(name, Path(folder) / "node.onnx")
            results.write("operators", name, record)
            print(
                f"{name}: {min(record['seconds']['kiln']) * 1e3:.2f} ms, {speedup_of(record):.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
