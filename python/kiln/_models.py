"""Compiling, building and loading models."""

import copy
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy
from numpy.typing import ArrayLike, NDArray

from kiln import _core, _pickling  # noqa: F401
from kiln._adapting import adapted
from kiln._declared import Declared, DeclaredPort, Source, declared_ports
from kiln._recipe import Recipe
from kiln._specializing import SpecializingModel, Values, Variant


class ModelProto(Protocol):
    """What Kiln needs of an onnx.ModelProto, so that it does not depend on onnx."""

    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
OnnxModel: TypeAlias = Path | bytes | ModelProto
Shapes: TypeAlias = Mapping[str, Sequence[int]]
Dims: TypeAlias = Mapping[str, int | tuple[int, int]]
StatePairs: TypeAlias = Literal["auto"] | Mapping[str, str]
Rule: TypeAlias = Callable[[_core.Schedule, _core.Block, _core.TargetInfo], bool]
Stage: TypeAlias = Literal["graph", "ir", "trace", "scheduled", "lowered", "source", "asm"]


def as_source(model: OnnxModel) -> Path | bytes:
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    if isinstance(model, str | os.PathLike) and (path := os.fsdecode(model)).endswith(".kiln"):
        raise _core.Error(f"{path}: a .kiln file is compiled already\n  hint: kiln.load opens it")
    return model


def _is_of_pytorch(model: object, module: str, kind: str) -> bool:
    """An `isinstance` that imports nothing: if the module is not loaded, no object can be of its class."""
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], kind))


def _is_exported(model: Any) -> bool:
    is_path = isinstance(model, str | os.PathLike)
    return (
        _core.is_exported_program(model)
        if is_path
        else _is_of_pytorch(model, "torch.export", "ExportedProgram")
    )


def as_graph(program: Any, shapes: Shapes | None, dims: Dims | None) -> _core.GraphBuilder:
    """Translates a program that PyTorch has exported, or the .pt2 file of one."""
    try:
        from kiln.pytorch._export import to_graph
    except ModuleNotFoundError as error:
        raise _core.Error(
            f"{program}: only PyTorch reads a .pt2 file ({error})\n  hint: pip install torch"
        ) from error
    return to_graph(program, shapes or {}, dims or {})


def opened(model: Any, shapes: Shapes | None, dims: Dims | None) -> tuple[Any, Shapes | None, Dims | None]:
    """The model in a form that the compiler takes, and the sizes that are yet to be applied to it."""
    if _is_exported(model):
        return as_graph(model, shapes, dims), None, None
    if _is_of_pytorch(model, "torch.onnx", "ONNXProgram"):
        return model.model_proto, shapes, dims
    if _is_of_pytorch(model, "torch.nn", "Module"):
        raise _core.Error(
            f"{type(model).__name__} is a PyTorch module, which has no graph until it is given inputs\n"
            '  hint: to call it from PyTorch, use torch.compile(module, backend="kiln")\n'
            "  hint: to run it without PyTorch, use kiln.compile(torch.export.export(module, inputs))"
        )
    return model, shapes, dims


def as_array(value: Any) -> NDArray[Any]:
    """A copy. PyTorch may keep a negation or a conjugation as a flag, which NumPy cannot take."""
    if hasattr(value, "resolve_neg"):
        value = value.resolve_conj().resolve_neg()
    return numpy.asarray(value).copy()


def as_arrays(values: Mapping[str, ArrayLike] | None) -> Values:
    return {name: as_array(value) for name, value in (values or {}).items()}


def as_names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def as_state(state: StatePairs | None) -> str | dict[str, str] | None:
    if not isinstance(state, str | Mapping | None):
        raise TypeError(f'state must be "auto", or a mapping from inputs to outputs, not {state!r}')
    return dict(state) if isinstance(state, Mapping) else state


def compile(
    model: OnnxModel | _core.GraphBuilder,
    *,
    target: str = "cpu",
    shapes: Shapes | None = None,
    dims: Dims | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    separate: Iterable[str] = (),
    override: Iterable[str] = (),
    seed: int | None = None,
    state: StatePairs | None = None,
    last_position: Iterable[str] = (),
    precision: str = "fp32",
    threads: int = 0,
    rules: Sequence[Rule] = (),
    tuning: Path | None = None,
) -> _core.Model | SpecializingModel:
    """Compiles an ONNX model, an exported PyTorch program, or a graph of your own, with the GIL released.

    If it must know the value, the shape or the rank of an input, and the options do not give that, the result
    is a `SpecializingModel`, which compiles when a run brings it.

    Args:
        model: The path of an ONNX file, its bytes, an onnx.ModelProto or PyTorch's ONNXProgram; an
            ExportedProgram, or the path of its .pt2 file; or a `GraphBuilder`. Only a path can have external
            data.
        target: "cpu" for this machine, "opencl", "adreno" or "cuda", with any attributes, as in
            "cpu:arch=x86-64-v3". `devices` lists this machine's.
        shapes: Shapes for inputs, by name. An extent of -1 stays open.
        dims: For named dimensions, a size, or the least and the greatest size.
        values: Fixed values for inputs, by name. The model no longer takes those inputs.
        separate: Inputs whose open extents are dimensions of their own, whatever the file calls them.
        override: Inputs that have a default value, and must be fed all the same. Both are for a model that
            will be saved: until then, it compiles such a variant of itself when a run needs one.
        seed: Makes every run draw the same random numbers.
        state: A mapping from inputs to the outputs that give their next values, or "auto" to pair them by the
            names that exporters use. They are then neither fed nor returned: `Model.stream` holds them.
        last_position: Outputs, such as logits, of which only the last position along axis 1 is wanted.
        precision: "fp32"; "mixed", which stores float16 and computes in float32; "fp16", with which
            OpenCL computes in float16 too; or "bf16", which rounds the factors of products to bfloat16 on a
            CPU that multiplies those faster. Inputs and outputs keep their types.
        threads: The most threads that one run uses; 0 takes every core that the process may use.
        rules: Functions `rule(schedule, block, target)`, tried in order ahead of the built-in rules. Each
            returns whether it took the block, and may be called from any thread.
        tuning: A database that `tune` has written. A record that no longer applies is skipped with a warning.

    Raises:
        UnsupportedError: The model is valid, but Kiln cannot compile it yet.
        Error: The file, the model or an option is at fault.
    """
    model, shapes, dims = opened(model, shapes, dims)
    options: dict[str, Any] = {
        "target": target,
        "shapes": copy.deepcopy(shapes),
        "dims": copy.deepcopy(dims),
        "values": as_arrays(values),
        "separate": as_names(separate),
        "override": as_names(override),
        "precision": precision,
        "seed": seed,
        "state": as_state(state),
        "last_position": as_names(last_position),
        "threads": threads,
        "rules": tuple(rules),
        "tuning": tuning and os.path.abspath(tuning),
    }
    if not isinstance(model, _core.GraphBuilder):
        return _compile_onnx(as_source(model), options)
    built = _core.compile(model, _core.CompileOptions(**options))
    assert isinstance(built, _core.Model), "a built graph has its shapes, and needs no values"
    return built


def _compile_onnx(source: Path | bytes, options: dict[str, Any]) -> _core.Model | SpecializingModel:
    stamps = {path.absolute(): _core.stamp_of(path) for path in _core.files_of(source)}
    outcome = Recipe(source, options)(Variant(values={}, shapes={}))
    if options["state"]:
        # A stream belongs to one compiled model, so there can be no variants.
        if not isinstance(outcome, _core.Model):
            raise _core.Error(outcome.message)
        return outcome
    if isinstance(outcome, _core.Model):
        recipe = Recipe(source if isinstance(source, bytes) else os.path.abspath(source), options, stamps)
        return adapted(outcome, _ports_to_feed(source, options), recipe)
    # Variants are compiled later, and all must have the weights that the files hold now.
    lasting = source if isinstance(source, bytes) else _core.take_snapshot(source)
    return SpecializingModel(_ports_to_feed(lasting, options), Recipe(lasting, options), outcome)


def _as_bounded(port: DeclaredPort, options: dict[str, Any]) -> DeclaredPort:
    """With the least extents that the options allow, which the stand-in for an absent optional must have."""
    declared = port.shape or ()
    given = (options["shapes"] or {}).get(port.name, [-1] * len(declared))
    ranges = [(options["dims"] or {}).get(extent, extent) for extent in declared] or [None] * len(given)
    least = [bounds[0] if isinstance(bounds, tuple) else bounds for bounds in ranges]
    shape = tuple(size if size >= 0 else own for size, own in zip(given, least, strict=False))
    return port._replace(shape=shape) if shape else port


def _ports_to_feed(source: Source, options: dict[str, Any]) -> Declared:
    inputs, outputs, defaults = declared_ports(source)
    inputs += [port for port in defaults if port.name in options["override"]]
    inputs = [_as_bounded(port, options) if port.is_optional else port for port in inputs]
    settled = {*options["values"], *options["override"]}
    return Declared(
        [port for port in inputs if port.name not in options["values"]],
        outputs,
        [port for port in defaults if port.name not in settled],
    )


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
    separate: Iterable[str] = (),
    override: Iterable[str] = (),
    seed: int | None = None,
    state: StatePairs | None = None,
    last_position: Iterable[str] = (),
    precision: str = "fp32",
    rules: Sequence[Rule] = (),
    tuning: Path | None = None,
) -> str:
    """Returns the text of one stage of compiling a model or a schedule. The options are `compile`'s."""
    model, shapes, dims = opened(model, shapes, dims)
    options = _core.CompileOptions(
        target,
        shapes,
        dims,
        precision,
        rules=rules,
        values=as_arrays(values),
        tuning=tuning,
        separate=as_names(separate),
        override=as_names(override),
        seed=seed,
        state=as_state(state),
        last_position=as_names(last_position),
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
