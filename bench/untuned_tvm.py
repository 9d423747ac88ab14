"""Measures Apache TVM's pip package with no tuning, on one thread. report.py prints its column.

It is too slow to take turns with the others. Each model gets a process of its own and a time limit. The
times are that process's CPU time, which leaves out any wait for a core.
"""

import argparse
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import machine
import models
import numpy as np
import onnxruntime
import results
import selection
from reference import reference_of

PROGRAM = Path(__file__).with_name("tvm_process.py")


def facts_in(output: bytes) -> dict:
    lines = [json.loads(line) for line in output.splitlines() if line.startswith(b'{"')]
    return {"doing": "starting"} | {key: value for line in lines for key, value in line.items()}


def fold_constants(path: Path, folded: Path) -> None:
    """TVM's importer fails on the shape arithmetic that PyTorch leaves in a transformer."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def measure(name: str, limit: float) -> dict:
    """The model's "seconds", or the "failure" that kept it from having any."""
    path, feeds = models.load(name)
    with tempfile.TemporaryDirectory() as folder:
        folded, outputs = Path(folder) / "model.onnx", Path(folder) / "outputs.npz"
        fold_constants(path, folded)
        command = [sys.executable, PROGRAM, folded, path.with_suffix(".npz"), outputs, str(limit)]
        process = subprocess.run(command, capture_output=True, env=os.environ | {"TVM_NUM_THREADS": "1"})
        facts = facts_in(process.stdout)
        if process.returncode == -signal.SIGPROF:
            return {"failure": f"still {facts['doing']} after {limit:g} s"}
        if process.returncode != 0:
            reason = textwrap.shorten(facts.get("error", "it crashed"), 160)
            return {"failure": f"failed while {facts['doing']}: {reason}"}
        reference = reference_of(path, feeds)
        try:
            reference.check(list(np.load(outputs).values()), "it")
        except ValueError as wrong:
            return {"failure": str(wrong)}
    return {key: facts[key] for key in ("seconds", "compile_seconds")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    selection.add_names(parser, default=["common"])
    parser.add_argument("--limit", type=float, default=90, help="seconds for each model, compiling included")
    args = parser.parse_args()

    versions = {"apache-tvm": importlib.metadata.version("apache-tvm")}
    setting = {"machine": machine.describe(), "versions": versions}
    for name in selection.expanded(args.names):
        record = measure(name, args.limit)
        results.write("tvm", name, record | setting)
        outcome = record.get("failure") or f"{record['seconds'] * 1e3:.0f} ms"
        print(f"{name} with TVM: {outcome}", flush=True)


if __name__ == "__main__":
    main()
