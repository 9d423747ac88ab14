"""A session's inputs and outputs: what the file declares, with what the options and the compiler add."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from kiln import _core
from kiln._declared import Declared, DeclaredPort
from kiln._specializing import SpecializingModel
from kiln.onnxruntime._types import find_type


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, with a type such as "tensor(float)"."""

    name: str
    type: str | None
    shape: list[int | str | None]


def node_arg(port: DeclaredPort) -> NodeArg:
    if port.dtype is None:
        return NodeArg(port.name, None, list(port.shape or ()))
    kind = f"tensor({find_type(port.dtype).name})"
    kind = f"seq({kind})" if port.is_sequence else kind
    kind = f"optional({kind})" if port.is_optional else kind
    return NodeArg(port.name, kind, [] if port.is_sequence else list(port.shape or ()))


def ports_of(
    model: _core.Model | SpecializingModel,
    declared: Declared,
    dims: Mapping[str, object],
    fixed: Container[str],
) -> Declared:
    """`fixed` are the inputs that were given values, which the session does not take."""
    taken = {port.name for port in model.inputs}
    inputs = [
        _with_sizes(port, dims) for port in (*declared.inputs, *declared.defaults) if port.name in taken
    ]
    defaults = [port for port in declared.defaults if port.name not in taken and port.name not in fixed]
    outputs = [_with_sizes(port, dims) for port in declared.outputs]
    if isinstance(model, _core.Model):
        inferred = {port.name: port for port in model.outputs}
        companions = inferred.keys() - {port.name for port in outputs}
        outputs = [_completed(port, inferred[port.name], companions) for port in outputs]
    return Declared(inputs, outputs, defaults)


def _with_sizes(port: DeclaredPort, dims: Mapping[Any, object]) -> DeclaredPort:
    """With a size in place of each name that `dims` fixes."""
    if port.shape is None:
        return port
    return port._replace(
        shape=tuple(size if isinstance(size := dims.get(extent), int) else extent for extent in port.shape)
    )


def _completed(port: DeclaredPort, inferred: _core.Port, companions: Container[str]) -> DeclaredPort:
    """With what the compiler has worked out. `companions` are the tensors beside sequences and optionals."""
    shape: tuple[int | str | None, ...] = inferred.shape
    if port.shape is not None and len(port.shape) == len(shape):
        pairs = zip(port.shape, inferred.shape, strict=True)
        shape = tuple(found if isinstance(found, int) else said for said, found in pairs)
    is_optional = port.is_optional or f"{port.name}.present" in companions
    return DeclaredPort(port.name, inferred.dtype, shape, f"{port.name}.shapes" in companions, is_optional)
