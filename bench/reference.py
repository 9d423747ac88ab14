"""What a model computes and how much arithmetic that is, from ONNX Runtime with its optimiser off."""

import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

TOLERANCE = 1e-4


@dataclass
class Reference:
    outputs: list[np.ndarray]
    # Two for each multiply-add in the definitions of its convolutions and matrix products.
    flops: int

    def check(self, outputs: list[np.ndarray], what: str) -> None:
        for got, want in zip(outputs, self.outputs, strict=True):
            error = np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf
            if not error <= TOLERANCE:
                raise ValueError(f"{what} gives a wrong result, with a relative error of {error:.1e}")


def multiply_adds(node: dict) -> int:
    """Of one node of a profile, which gives the shapes that it ran with."""
    inputs, outputs = (
        [shape for tensor in node[side] for shape in tensor.values()]
        for side in ("input_type_shape", "output_type_shape")
    )
    match node["op_name"]:
        case "Conv":
            return math.prod(outputs[0]) * math.prod(inputs[1][1:])
        case "ConvTranspose":
            return math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "MatMul":
            return math.prod(outputs[0]) * inputs[0][-1]
        case "Gemm":
            return math.prod(inputs[0]) * outputs[0][1]
    return 0


def reference_of(path: Path, feeds: dict[str, np.ndarray]) -> Reference:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # A profile leaves out the shapes of packed weights.
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        outputs = session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return Reference(outputs, 2 * sum(map(multiply_adds, nodes)))
