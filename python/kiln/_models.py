"""Compiling and loading models."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from kiln import _core


class ModelProto(Protocol):
    """What Kiln needs of an onnx.ModelProto, so that it does not depend on onnx."""

    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
OnnxModel: TypeAlias = Path | bytes | ModelProto
Shapes: TypeAlias = Mapping[str, Sequence[int]]
Dims: TypeAlias = Mapping[str, int | tuple[int, int]]
Stage: TypeAlias = Literal["graph", "ir", "trace", "scheduled", "lowered", "source", "asm"]


def compile(
    model: OnnxModel,
    *,
    target: str = "cpu",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    precision: str = "fp32",
    threads: int = 0,
) -> _core.Model:
    """Compiles an ONNX model. The GIL is released meanwhile.

    Args:
        model: The path of an ONNX file, its bytes, or an onnx.ModelProto. Only a path can have
            external data.
        target: "cpu" for this machine, or a string such as "cpu:arch=x86-64-v3".
        shapes: Fixed shapes for inputs, by name.
        dims: For named dimensions, a size, or the least and the greatest size.
        precision: Only "fp32" is supported.
        threads: The most threads that one run uses; 0 takes every core that the process may use.

    Raises:
        UnsupportedError: The model is valid, but Kiln cannot compile it yet.
        Error: The file, the model or an option is at fault.
    """
    return _core.compile(model, _core.CompileOptions(target, shapes, dims, precision, threads))


def emit(
    model: OnnxModel,
    stage: Stage,
    *,
    target: str = "cpu",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    precision: str = "fp32",
) -> str:
    """Returns the text of one stage of compiling a model. The other arguments are those of `compile`."""
    return _core.emit(model, stage, _core.CompileOptions(target, shapes, dims, precision))


def load(path: Path, *, threads: int = 0) -> _core.Model:
    """Loads a .kiln file, which holds native code and needs the trust of a shared library.

    Raises:
        Error: The file is missing or damaged, or its code needs a feature that this CPU lacks.
    """
    return _core.load(path, threads)
