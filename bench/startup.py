"""Prints how soon a saved file gives its first result, and how compile time grows with depth."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import models
import numpy as np
import onnx
from onnx import helper, numpy_helper

import kiln

DEPTHS = (100, 1000)
OPEN = {
    "kiln": "model = kiln.load(path, threads=2); model.run(feeds)",
    "onnxruntime": "settings = onnxruntime.SessionOptions(); settings.intra_op_num_threads = 2;"
    "onnxruntime.InferenceSession(path, settings).run(None, feeds)",
}
# VmHWM, since the peak that getrusage gives is inherited from the parent.
FIRST_RESULT = """
import re, sys, time, numpy, {engine}
path, feeds = sys.argv[1], dict(numpy.load(sys.argv[2]))
start = time.perf_counter()
{open}
print([time.perf_counter() - start, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])])
"""


def first_result(engine: str, path: Path, inputs: Path) -> tuple[float, float]:
    """Seconds, and the peak resident megabytes of a new process; the best of three."""
    command = [
        sys.executable,
        "-c",
        FIRST_RESULT.format(engine=engine, open=OPEN[engine]),
        str(path),
        str(inputs),
    ]
    seconds, kilobytes = np.min([json.loads(subprocess.check_output(command)) for _ in range(3)], axis=0)
    return seconds, kilobytes / 1e3


def residual_network(depth: int) -> onnx.ModelProto:
    """Blocks of a convolution, a batch norm, an addition and a ReLU."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(depth):
        shapes = {"w": (32, 32, 3, 3), "scale": (32,), "shift": (32,), "mean": (32,), "variance": (32,)}
        weights += [
            numpy_helper.from_array(rng.uniform(0.1, 1, shape).astype("float32"), f"{name}{i}")
            for name, shape in shapes.items()
        ]
        statistics = [f"{name}{i}" for name in list(shapes)[1:]]
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"], pads=[1] * 4),
            helper.make_node("BatchNormalization", [f"c{i}", *statistics], [f"n{i}"]),
            helper.make_node("Add", [f"n{i}", f"x{i}"], [f"s{i}"]),
            helper.make_node("Relu", [f"s{i}"], [f"x{i + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, (1, 32, 28, 28)) for i in (0, depth)
    )
    graph = helper.make_graph(nodes, "residual", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    print("| Model | Kiln, s | ONNX Runtime, s | Kiln, MB | ONNX Runtime, MB |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or models.MODELS:
        path, _ = models.load(name)
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder) / "model.kiln"
            kiln.compile(path).save(saved)
            ours = first_result("kiln", saved, path.with_suffix(".npz"))
        theirs = first_result("onnxruntime", path, path.with_suffix(".npz"))
        print(f"| {name} | {ours[0]:.2f} | {theirs[0]:.2f} | {ours[1]:.0f} | {theirs[1]:.0f} |", flush=True)
    for depth in DEPTHS:
        model = residual_network(depth).SerializeToString()
        start = time.perf_counter()
        kiln.compile(model)
        print(f"{depth} residual blocks compile in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
