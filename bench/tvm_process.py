"""Compiles and times one ONNX file with Apache TVM, untuned. untuned_tvm.py runs it, and reads its lines."""

import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

MOST_CALLS = 3
ENOUGH_SECONDS = 1


def tell(**facts: object) -> None:
    print(json.dumps(facts), flush=True)


def main(path: Path, inputs_path: Path, outputs_path: Path, limit: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, limit)  # Its signal ends the process, even within native code.
    feeds = np.load(inputs_path)
    tell(doing="importing")
    start = time.process_time()
    model = onnx.load(path)
    module = relax.transform.DecomposeOpsForInference()(from_onnx(model))
    tell(doing="compiling")
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    built = tvm.compile(module, target, relax_pipeline=relax.get_default_pipeline(target))
    run = relax.VirtualMachine(built, tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(feeds[port.name]) for port in model.graph.input]
    tell(doing="running", compile_seconds=time.process_time() - start)

    times: list[float] = []
    while len(times) < MOST_CALLS and sum(times) < ENOUGH_SECONDS:
        start = time.process_time()
        result = run(*inputs)
        times.append(time.process_time() - start)
    np.savez(outputs_path, *(y.numpy() for y in (result if len(model.graph.output) > 1 else [result])))
    tell(seconds=min(times))


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:4]), limit=float(sys.argv[4]))
    except Exception as error:
        tell(error=f"{type(error).__name__}: {error}")
        raise
