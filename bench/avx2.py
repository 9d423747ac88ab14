"""Measures large products and convolutions, built for x86-64-v3, against one core's AVX2 peak."""

import functools
import math
import tempfile
from pathlib import Path

import engines
import machine
import numpy as np
import onnx
import results
from onnx import helper, numpy_helper
from peak import Peak
from reference import reference_of
from turns import take_turns

TARGET = "cpu:arch=x86-64-v3"
# Several in a row, so that the change of layout at a model's edges counts for as little as in a network.
LAYERS = 4
# The operator, its input and its weight. Nothing is padded, so every multiply-add is useful.
CASES = {
    "matmul, 1024 x 1024 x 1024": ("MatMul", (1024, 1024), (1024, 1024)),
    "matmul, 128 x 768 x 768": ("MatMul", (128, 768), (768, 768)),
    "1 x 1 convolution, 512 channels, 28 x 28": ("Conv", (1, 512, 28, 28), (512, 512, 1, 1)),
    "9 x 9 convolution, 64 channels, 64 x 64": ("Conv", (1, 64, 64, 64), (64, 64, 9, 9)),
    "3 x 3 convolution, 128 channels, 56 x 56, which Winograd shortens": (
        "Conv",
        (1, 128, 56, 56),
        (128, 128, 3, 3),
    ),
}


def chain_of(operator: str, shape: tuple[int, ...], weight: tuple[int, ...]) -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    scale = math.prod(weight[1:]) ** -0.5
    weights = [
        numpy_helper.from_array(scale * rng.standard_normal(weight, "float32"), f"w{i}")
        for i in range(LAYERS)
    ]
    nodes = [helper.make_node(operator, [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)]
    first = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, shape)
    graph = helper.make_graph(
        nodes, "chain", [first], [helper.make_empty_tensor_value_info(f"x{LAYERS}")], weights
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def measure(operator: str, shape: tuple[int, ...], weight: tuple[int, ...]) -> dict:
    feeds = {"x0": np.random.default_rng(1).standard_normal(shape, "float32")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "chain.onnx"
        onnx.save(chain_of(operator, shape, weight), path)
        reference = reference_of(path, feeds)
        call = functools.partial(engines.open_kiln(path, 1, TARGET), feeds)
    reference.check(call(), TARGET)
    peak = Peak(1, TARGET)
    seconds = min(take_turns({"kiln": call}, 1, between=peak.sample)["kiln"])
    return {"flops": reference.flops, "seconds": seconds, "peak": peak.flops_per_second}


def main() -> None:
    if not machine.has("avx2"):
        print("This processor has no AVX2.")
        return
    for title, case in CASES.items():
        record = measure(*case)
        results.write("avx2", title, record)
        print(f"{title}: {record['flops'] / record['seconds'] / 1e9:.1f} GFLOP/s", flush=True)


if __name__ == "__main__":
    main()
