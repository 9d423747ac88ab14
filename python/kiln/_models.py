"""Compiling, building and loading models."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias

import numpy
from numpy.typing import ArrayLike, NDArray

from kiln import _core, _pickling  # noqa: F401
from kiln._specializing import Outcome, Source, SpecializingModel, Values


class ModelProto(Protocol):
    """What Kiln needs of an onnx.ModelProto, so that it does not depend on onnx."""

    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
OnnxModel: TypeAlias = Path | bytes | ModelProto
Shapes: TypeAlias = Mapping[str, Sequence[int]]
Dims: TypeAlias = Mapping[str, int | tuple[int, int]]
Rule: TypeAlias = Callable[[_core.Schedule, _core.Block, _core.TargetInfo], bool]
Stage: TypeAlias = Literal["graph", "ir", "trace", "scheduled", "lowered", "source", "asm"]


def as_source(model: OnnxModel) -> Path | bytes:
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    if isinstance(model, str | os.PathLike) and (path := os.fsdecode(model)).endswith(".kiln"):
        raise _core.Error(f"{path}: a .kiln file is compiled already\n  hint: kiln.load opens it")
    return model


def as_array(value: Any) -> NDArray[Any]:
    """A copy. PyTorch may keep a negation or a conjugation as a flag, which NumPy cannot take."""
    if hasattr(value, "resolve_neg"):
        value = value.resolve_conj().resolve_neg()
    return numpy.asarray(value).copy()


def as_arrays(values: Mapping[str, ArrayLike] | None) -> Values:
    return {name: as_array(value) for name, value in (values or {}).items()}


def _compile(source: Source | _core.GraphBuilder, values: Values, **options: Any) -> Outcome:
    return _core.compile(source, _core.CompileOptions(values=values, **options))


def compile(
    model: OnnxModel | _core.GraphBuilder,
    *,
    target: str = "cpu",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    precision: str = "fp32",
    threads: int = 0,
    rules: Sequence[Rule] = (),
    tuning: Path | None = None,
) -> _core.Model | SpecializingModel:
    """Compiles an ONNX model, or a graph of your own. The GIL is released meanwhile.

    If the value of an input decides a shape or an axis, and is not among `values`, the result is a
    `SpecializingModel`, which compiles when a run brings that value.

    Args:
        model: The path of an ONNX file, its bytes, an onnx.ModelProto, or a `GraphBuilder`. Only a path
            can have external data.
        target: "cpu" for this machine, "opencl", "adreno" or "cuda", with any attributes, as in
            "cpu:arch=x86-64-v3". `devices` lists this machine's.
        shapes: Fixed shapes for inputs, by name.
        dims: For named dimensions, a size, or the least and the greatest size.
        values: Fixed values for inputs, by name. The model no longer takes those inputs.
        precision: "fp32"; "mixed", which stores float16 and computes in float32; or "fp16", with which
            OpenCL computes in float16 too. Inputs and outputs keep their types.
        threads: The most threads that one run uses; 0 takes every core that the process may use.
        rules: Functions `rule(schedule, block, target)`, tried in order ahead of the built-in rules. Each
            returns whether it took the block, and may be called from any thread.
        tuning: A database that `tune` has written. A record that no longer applies is skipped with a warning.

    Raises:
        UnsupportedError: The model is valid, but Kiln cannot compile it yet.
        Error: The file, the model or an option is at fault.
    """
    source = model if isinstance(model, _core.GraphBuilder) else as_source(model)
    given = as_arrays(values)
    compile_for = partial(
        _compile,
        target=target,
        shapes=copy.deepcopy(shapes),
        dims=copy.deepcopy(dims),
        precision=precision,
        threads=threads,
        rules=tuple(rules),
        tuning=tuning and os.path.abspath(tuning),
    )
    outcome = compile_for(source, given)
    if isinstance(outcome, _core.Model):
        return outcome
    assert not isinstance(source, _core.GraphBuilder), "a built graph has its shapes, and needs no values"
    # Variants are compiled later, and all must have the weights that the files hold now.
    lasting = source if isinstance(source, bytes) else _core.take_snapshot(source)
    return SpecializingModel(lasting, compile_for, given, outcome)


def build(
    schedule: _core.Schedule,
    *,
    target: str = "cpu",
    precision: str = "fp32",
    threads: int = 0,
    rules: Sequence[Rule] = (),
    tuning: Path | None = None,
) -> _core.Model:
    """Compiles a tensor program. The other arguments are those of `compile`.

    If the schedule has no step, the rules schedule a copy of it. Otherwise it is compiled as it stands,
    and takes no other precision than "fp32".
    """
    options = _core.CompileOptions(target, precision=precision, threads=threads, rules=rules, tuning=tuning)
    return _core.build(schedule, options)


def emit(
    model: OnnxModel | _core.GraphBuilder | _core.Schedule,
    stage: Stage,
    *,
    target: str = "cpu",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    precision: str = "fp32",
    rules: Sequence[Rule] = (),
    tuning: Path | None = None,
) -> str:
    """Returns the text of one stage of compiling a model or a schedule. The options are `compile`'s."""
    options = _core.CompileOptions(
        target, shapes, dims, precision, rules=rules, values=as_arrays(values), tuning=tuning
    )
    return _core.emit(model, stage, options)


def load(path: Path, *, threads: int = 0, share: bool = False) -> _core.Model:
    """Loads a .kiln file, which holds native code and needs the trust of a shared library.

    Args:
        path: The file, which is read whole, so that later writes to it change nothing.
        threads: As for `compile`.
        share: Maps the file instead, so that processes share its weights. While the model lives, the file may
            be replaced by a rename, as `save` does, but never written into.

    Raises:
        Error: The file is missing or damaged, or its code needs what this machine lacks.
    """
    return _core.load(os.fspath(path), threads, share)
