"""The calls that ONNX Runtime's users already make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy
from numpy.typing import NDArray

from kiln import _core
from kiln._declared import DeclaredPort, declared_ports
from kiln._models import OnnxModel, as_source, compile
from kiln._providers import CPU, Provider, choose_target, provider_of

_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(IntEnum):
    """Accepted for compatibility: Kiln always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


@dataclass(slots=True)
class SessionOptions:
    """Settings for an `InferenceSession`.

    `intra_op_num_threads` is the most threads that one run uses, and 0 takes every core. The others are
    accepted for compatibility and have no effect: kernels run one after another, Kiln always optimises and
    plans its memory, and it logs nothing.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = 2


@dataclass(frozen=True)
class NodeArg:
    """An input or an output as the model declares it, with a type such as "tensor(float)"."""

    name: str
    type: str | None
    shape: list[int | str | None]


def _node_arg(port: DeclaredPort) -> NodeArg:
    element = None if port.dtype is None else _TYPE_NAMES.get(port.dtype.name, port.dtype.name)
    return NodeArg(port.name, element and f"tensor({element})", list(port.shape or ()))


class InferenceSession:
    """A compiled model with the interface of onnxruntime.InferenceSession.

    It runs on the first of `providers` that this machine has, and by default on the CPU. Each that it lacks
    gives a warning. `options` are those of `compile`, such as `dims`; a `target` among them takes the place
    of the providers.
    """

    def __init__(
        self,
        path_or_bytes: OnnxModel,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        source = as_source(path_or_bytes)
        self._options = sess_options or SessionOptions()
        wanted = list(providers or ())
        if provider_options:
            wanted = [
                (str(name), settings)
                for name, settings in zip(wanted or [CPU], provider_options, strict=True)
            ]
        self._target = choose_target(wanted, options.pop("target", None))
        options.setdefault("threads", self._options.intra_op_num_threads)
        self._model = compile(source, target=self._target, **options)
        inputs, self._outputs, _ = declared_ports(source)
        if isinstance(self._model, _core.Model):
            # The compiler has worked out what the file leaves open.
            known = {
                port.name: DeclaredPort(port.name, port.dtype, port.shape) for port in self._model.outputs
            }
            self._outputs = [known[port.name] if port.shape is None else port for port in self._outputs]
        self._inputs = [port for port in inputs if port.name not in (options.get("values") or ())]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[NDArray[Any]]:
        """Returns the outputs that are named, or all of them. A feed may be a nested list too."""
        if run_options is not None:
            raise _core.UnsupportedError("run options are not supported")
        known = [port.name for port in self._outputs]
        for name in output_names or ():
            if name not in known:
                raise _core.Error(f"the model has no output '{name}'; it has {known}")
        dtypes = {port.name: port.dtype for port in self._inputs}
        outputs = self._model.run(
            {
                name: numpy.array(feed, dtypes.get(name)) if isinstance(feed, list) else feed
                for name, feed in input_feed.items()
            }
        )
        return [outputs[name] for name in output_names or known]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run must be given."""
        return [_node_arg(port) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the graph's order."""
        return [_node_arg(port) for port in self._outputs]

    def get_providers(self) -> list[str]:
        """The one provider that runs the model."""
        return [provider_of(self._target)]

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._options
