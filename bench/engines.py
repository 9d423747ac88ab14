"""Kiln and its peers behind one shape: each turns an ONNX file into a function from feeds to outputs."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

import kiln

# Compile times are those of a first use.
os.environ["KILN_CACHE"] = "off"
# OpenVINO reports its use to Intel unless this import fails.
sys.modules["openvino_telemetry"] = None

import openvino  # noqa: E402

Feeds = dict[str, np.ndarray]
Run = Callable[[Feeds], list[np.ndarray]]


def open_kiln(path: Path, threads: int, target: str = "cpu", precision: str = "fp32") -> Run:
    model = kiln.compile(path, target=target, precision=precision, threads=threads)
    return lambda feeds: list(model.run(feeds).values())


def open_onnxruntime(path: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def open_openvino(path: Path, threads: int, precision: str = "f32") -> Run:
    # Left to itself it would take bfloat16 where the processor has it.
    options = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True, share_outputs=True).values())


OPEN: dict[str, Callable[[Path, int], Run]] = {
    "kiln": open_kiln,
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
}
VERSIONS = {
    "kiln": kiln.__version__,
    "onnxruntime": onnxruntime.__version__,
    "openvino": openvino.__version__.split("-")[0],
}
