"""PyTorch models as ONNX files, which are kept between runs because exporting is slow."""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import kiln

CACHE = Path.home() / ".cache/kiln/tests"
EXPORTERS = ["torchscript", "dynamo"]


def export(name, exporter, build):
    """The file and its feeds. `build` returns a module and a dictionary of its positional arguments."""
    path = CACHE / f"{name}-{exporter}.onnx"
    feeds_path = path.with_suffix(".npz")
    if not feeds_path.exists():
        import torch

        CACHE.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        torch.backends.mha.set_fastpath_enabled(False)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module, inputs = build()
            options = {"input_names": list(inputs), "dynamo": exporter == "dynamo", "verbose": False}
            torch.onnx.export(module.eval(), tuple(inputs.values()), path, **options)
        np.savez(feeds_path, **{key: value.numpy() for key, value in inputs.items()})
    return path, dict(np.load(feeds_path))


def unoptimised(path):
    """ONNX Runtime's session for a file, which may have external data."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def assert_agrees(path, feeds):
    """Each output is ONNX Runtime's, to a thousandth of its largest value."""
    expected = unoptimised(path).run(None, feeds)
    for got, want in zip(kiln.compile(path).run(feeds).values(), expected, strict=True):
        assert want.std() > 0
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-3 * abs(want).max(), strict=True)
