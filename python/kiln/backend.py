"""Kiln as a backend for ONNX's own test runner: `onnx.backend.test.BackendTest(kiln.backend)`.

Unlike the rest of Kiln, this module needs the onnx package.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from onnx.backend import base

from kiln import _core
from kiln._models import as_array
from kiln.onnxruntime import InferenceSession, get_available_providers

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_PROVIDERS = {"CPU": "CPUExecutionProvider", "CUDA": "CUDAExecutionProvider"}


class _PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """`inputs` are a mapping, a sequence in the graph's order, or the only array."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, Sequence) else [inputs]
            names = [port.name for port in self._session.get_inputs()]
            if len(arrays) != len(names):
                raise _core.Error(f"the model takes {len(names)} inputs, but is given {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = base.namedtupledict("Outputs", [port.name for port in self._session.get_outputs()])
        return outputs(*self._session.run(None, inputs))


def supports_device(device: str) -> bool:
    """Whether this machine has "CPU" or "CUDA"."""
    return device == "CPU" or (device in _PROVIDERS and _PROVIDERS[device] in get_available_providers())


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> base.BackendRep:
    """Compiles a model. `options` go to `kiln.compile`, except the runner's own tolerances."""
    if device not in _PROVIDERS:
        raise _core.Error(f"'{device}' is not a device; choose from {', '.join(_PROVIDERS)}")
    options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
    return _PreparedModel(
        InferenceSession(model, providers=[_PROVIDERS[device]], enable_fallback=False, **options)
    )


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
    """Whether Kiln takes every node of the model. The runner skips a case for which it does not."""
    return supports_device(device) and not _core.find_unsupported(model)


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    """Compiles a model, and runs it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
) -> tuple[Any, ...]:
    """Runs one node on an array for each input that it names. `outputs_info` is not needed."""
    feeds = dict(zip(filter(None, node.input), map(as_array, inputs), strict=True))
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed.dtype), feed.shape)
        for name, feed in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    model = helper.make_model(helper.make_graph([node], "node", ports, results), opset_imports=[opset])
    return run_model(model, feeds, device)
