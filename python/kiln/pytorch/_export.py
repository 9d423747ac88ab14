"""A program from torch.export, as one graph that needs no PyTorch to run."""

import operator
import os
import weakref
from collections.abc import Mapping, Sequence

import numpy
import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

import kiln
from kiln import Expr, Tensor, ops
from kiln._models import Dims, Shapes
from kiln.pytorch._decompositions import decompositions
from kiln.pytorch._export_inputs import Inputs, paths_of
from kiln.pytorch._table import full
from kiln.pytorch._translator import Translator, is_number, list_lacking, tensors_of, what_is_lacking
from kiln.pytorch._types import to_numpy

# The other kinds are the next values of weights.
_OUTPUTS = (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION)


def to_graph(
    program: ExportedProgram | str | os.PathLike[str], shapes: Shapes, dims: Dims
) -> kiln.GraphBuilder:
    if not isinstance(program, ExportedProgram):
        program = _load(program)
    guards = program._guards_code
    program, assumptions = _decompose(program)
    work = list(filter(_is_work, program.graph.nodes))
    _refuse_what_is_lacking(work)

    translator = Translator(kiln.GraphBuilder.random_seed)
    inputs = Inputs(program, translator)
    inputs.add(shapes, dims)
    inputs.require(guards, assumptions)
    states = _add_weights(program, translator)
    for node in work:
        translator.translate(node)
    _add_outputs(program, translator, states)
    return translator.graph


def _load(path: str | os.PathLike[str]) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise kiln.MalformedModelError(
            f"{os.fspath(path)}: PyTorch {torch.__version__} cannot load it: {error}"
        ) from error


# For each program's symbols, how many guards they had before Kiln first decomposed it.
_GUARDS_OF_EXPORT: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()


def _decompose(program: ExportedProgram) -> tuple[ExportedProgram, list[sympy.Basic]]:
    """Also returns what the decompositions assumed of sizes. The new program records none of that."""
    traced = tensors_of(program.graph.nodes)
    symbols = traced[0].fake_mode.shape_env if traced else None
    first_new = _GUARDS_OF_EXPORT.setdefault(symbols, len(symbols.guards)) if symbols else 0
    try:
        decomposed = program.run_decompositions(decompositions())
    except Exception as error:
        raise kiln.Error(
            f"PyTorch cannot decompose the program: {error!r}\n"
            "  hint: if it writes to buffers that share their memory, export it with strict=True"
        ) from error
    return decomposed, [guard.expr for guard in symbols.guards[first_new:]] if symbols else []


def _is_work(node: Node) -> bool:
    is_item = node.target is torch.ops.aten._local_scalar_dense.default
    return node.op == "call_function" and (is_item or not is_number(node))


def _output_name(path: pytree.KeyPath) -> str:
    """A key of a dictionary or a field of a class names its tensor. Positions follow "output"."""
    words = [str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", key)))) for key in path]
    is_named = bool(path) and not isinstance(path[0], pytree.SequenceKey)
    return "_".join(words if is_named else ["output", *words])


def _refuse_what_is_lacking(work: Sequence[Node]) -> None:
    lacking = [what_is_lacking(node) for node in work if node.target is not operator.getitem]
    if any(lacking):
        raise kiln.UnsupportedError(
            f"Kiln lacks {list_lacking(filter(None, lacking))}\n"
            '  hint: under torch.compile(backend="kiln"), PyTorch runs what Kiln lacks'
        )


def _add_weights(program: ExportedProgram, translator: Translator) -> dict[str, Tensor]:
    """Returns the states, which are those that the program writes to, by their names."""
    signature, values = program.graph_signature, program.state_dict | program.constants
    written = {spec.target for spec in signature.output_specs if spec.kind not in _OUTPUTS}
    states: dict[str, Tensor] = {}
    # Tied weights are stored once.
    constants: dict[int, Tensor] = {}
    for node, spec in zip(program.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        name = spec.target
        if spec.kind == InputKind.USER_INPUT or not (node.users or name in written):
            continue
        value = values[name]
        if value.is_meta or isinstance(value, torch._subclasses.FakeTensor):
            raise kiln.Error(f"the weight '{name}' has no data\n  hint: load the weights before exporting")
        if name in written:
            states[name] = translator.graph.state(
                f"self.{name}" if name in signature.user_inputs else name, to_numpy(value)
            )
        elif id(value) not in constants:
            constants[id(value)] = translator.graph.constant(name, to_numpy(value))
        translator.values[node] = states[name] if name in written else constants[id(value)]
    return states


def _add_outputs(program: ExportedProgram, translator: Translator, states: Mapping[str, Tensor]) -> None:
    names = map(_output_name, paths_of(program.call_spec.out_spec))
    results = program.graph.output_node().args[0]
    for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
        value = translator.value_of(result) if isinstance(result, Node) else result
        if spec.kind not in _OUTPUTS:
            state = states[spec.target]
            translator.graph.update(state, ops.broadcast_to(ops.cast(value, state.dtype), state.shape))
            continue
        # A run cannot write to its inputs, so it returns what they would have become.
        name = next(names) if spec.kind == OutputKind.USER_OUTPUT else f"{spec.target}_updated"
        if isinstance(value, Expr | int | float):
            value = full((), value, value.dtype if isinstance(value, Expr) else numpy.dtype(type(value)))
        if isinstance(value, Tensor):
            translator.graph.output(name, value)
