"""A program from torch.export, as one graph that needs no PyTorch to run."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

import kiln
from kiln import Expr, Tensor, _library
from kiln.pytorch._decompositions import decompositions
from kiln.pytorch._guards import condition_of
from kiln.pytorch._sizes import LARGEST_EXTENT, LARGEST_NUMBER, clamped_range, formula_of, is_given, typical
from kiln.pytorch._translator import Translator, is_number, list_lacking, what_is_lacking
from kiln.pytorch._types import NAMES, to_numpy

Node = torch.fx.Node
Shapes = Mapping[str, Sequence[int]]
Dims = Mapping[str, int | tuple[int, int]]


def to_graph(
    program: ExportedProgram | str | os.PathLike[str], shapes: Shapes, dims: Dims
) -> kiln.GraphBuilder:
    if not isinstance(program, ExportedProgram):
        program = _load(program)
    return _Importer(program, shapes, dims).run()


def _load(path: str | os.PathLike[str]) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise kiln.MalformedModelError(
            f"{os.fspath(path)}: PyTorch {torch.__version__} cannot load it: {error}"
        ) from error


def _is_work(node: Node) -> bool:
    is_item = node.target is torch.ops.aten._local_scalar_dense.default
    return node.op == "call_function" and (is_item or not is_number(node))


def _paths_of(spec: pytree.TreeSpec) -> list[pytree.KeyPath]:
    return [path for path, _ in pytree.tree_leaves_with_path(spec.unflatten(range(spec.num_leaves)))]


def _output_name(path: pytree.KeyPath) -> str:
    """A key of a dictionary or a field of a class names its tensor. Positions follow "output"."""
    words = [str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", key)))) for key in path]
    is_named = bool(path) and not isinstance(path[0], pytree.SequenceKey)
    return "_".join(words if is_named else ["output", *words])


class _Importer:
    def __init__(self, program: ExportedProgram, shapes: Shapes, dims: Dims) -> None:
        # Decomposing drops these.
        self._guards = list(program._guards_code)
        self._program = program.run_decompositions(decompositions())
        self._signature = self._program.graph_signature
        self._nodes = {node.name: node for node in self._program.graph.nodes}
        self._translator = Translator(kiln.GraphBuilder.random_seed)
        self._graph, self._sizes = self._translator.graph, self._translator.sizes
        self._shapes, self._unused_dims = shapes, dict(dims)
        self._states: dict[str, Tensor] = {}

    def run(self) -> kiln.GraphBuilder:
        work = list(filter(_is_work, self._nodes.values()))
        lacking = [what_is_lacking(node) for node in work if node.target is not operator.getitem]
        if any(lacking):
            raise kiln.UnsupportedError(
                f"Kiln lacks {list_lacking(filter(None, lacking))}\n"
                '  hint: under torch.compile(backend="kiln"), PyTorch runs what Kiln lacks'
            )
        fed = [
            self._nodes[spec.arg.name]
            for spec in self._signature.input_specs
            if spec.kind == InputKind.USER_INPUT
        ]
        self._add_inputs(fed)
        self._add_guards(fed)
        self._add_weights()
        for node in work:
            self._translator.translate(node)
        self._add_outputs()
        return self._graph

    def _add_inputs(self, fed: Sequence[Node]) -> None:
        """An argument that is neither a tensor nor a dynamic int has been fixed by the export."""
        tensors = {
            node.name: node.meta["val"] for node in fed if isinstance(node.meta.get("val"), torch.Tensor)
        }
        for name, shape in self._shapes.items():
            if (
                name not in tensors
                or len(shape) != tensors[name].ndim
                or any(
                    isinstance(own, int) and size not in (own, -1)
                    for own, size in zip(tensors[name].shape, shape, strict=True)
                )
            ):
                known = ", ".join(f"{name} {list(x.shape)}" for name, x in tensors.items())
                raise kiln.Error(
                    f"the shape {list(shape)} for '{name}' fits none of the program's inputs: {known}"
                )
        extents = [(name, axis, extent) for name, x in tensors.items() for axis, extent in enumerate(x.shape)]
        # A fixed size settles a symbol, and a plain symbol settles the formulas in it.
        for name, axis, extent in sorted(
            extents, key=lambda e: (self._given(e[0], e[1]) < 0, not formula_of(e[2]).is_Symbol)
        ):
            self._add_extent(name, axis, extent)
        if self._unused_dims:
            raise kiln.Error(
                f"the program has no dimension '{next(iter(self._unused_dims))}'\n  hint: each is named after the first input and axis that has it, as in 'x_0'"
            )
        for node in fed:
            traced = node.meta.get("val")
            if isinstance(traced, torch.Tensor):
                if traced.dtype not in NAMES:
                    raise kiln.UnsupportedError(f"input '{node.name}' is {traced.dtype}, which Kiln lacks")
                self._translator.values[node] = self._graph.input(
                    node.name, self._translator.shape_of(traced), NAMES[traced.dtype]
                )
            elif isinstance(traced, torch.SymInt) and formula_of(traced).free_symbols:
                self._add_number(node.name, traced)

    def _given(self, name: str, axis: int) -> int:
        return self._shapes[name][axis] if name in self._shapes else -1

    def _range_of(self, number: torch.SymInt, largest: int) -> tuple[int, int]:
        formula = formula_of(number)
        bounds = self._program.range_constraints.get(formula) or number.node.shape_env.bound_sympy(formula)
        return clamped_range(bounds, largest)

    def _add_extent(self, name: str, axis: int, extent: Any) -> None:
        formula, given = formula_of(extent), self._given(name, axis)
        if is_given(formula, self._sizes.known):
            if given >= 0 and not _library.is_proved(self._sizes(extent) == given):
                raise kiln.Error(
                    f"the program does not let axis {axis} of '{name}' be {given}, with these other sizes"
                )
            return
        least, most = self._range_of(extent, LARGEST_EXTENT)
        # PyTorch traces as if no size were 0 or 1, and then accepts those.
        least = least if least > 2 else min(least, 1)
        label = f"{name}_{axis}"
        asked = self._unused_dims.pop(label, (least, most) if given < 0 else given)
        low, high = (asked, asked) if isinstance(asked, int) else asked
        if not least <= low <= high <= most:
            raise kiln.Error(f"'{label}' was exported for sizes from {least} to {most}, and not for {asked}")
        size = Expr(low) if low == high else _library.estimated_dim(label, low, high, typical(extent))
        self._solve(formula, size, label)

    def _solve(self, formula: sympy.Basic, size: Expr, label: str) -> None:
        """An extent may be `factor * symbol + offset`, where no input has the symbol itself."""
        offset, term = formula.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if not symbol.is_Symbol:
            raise kiln.UnsupportedError(f"the size '{label}' is {formula}, which Kiln cannot solve")
        self._sizes.known[symbol] = (size - int(offset)) // int(factor)
        self._sizes.known[formula] = size
        self._graph.require(
            (size - int(offset)) % int(factor) == 0,
            f"'{label}' must be a multiple of {factor}" + (f", plus {offset}" if offset else ""),
        )

    def _add_number(self, name: str, traced: torch.SymInt) -> None:
        value = self._graph.size(
            self._graph.input(name, (), "int64")[()], *self._range_of(traced, LARGEST_NUMBER)
        )
        known = self._sizes.known.setdefault(formula_of(traced), value)
        self._graph.require(known == value, f"'{name}' does not agree with the other inputs")

    def _add_guards(self, fed: Sequence[Node]) -> None:
        names = self._program.module_call_graph[0].signature.forward_arg_names or []
        sizes = {}
        for position, (node, (group, key, *rest)) in enumerate(
            zip(fed, _paths_of(self._program.call_spec.in_spec), strict=True)
        ):
            argument = key.key if group.idx == 1 else names[key.idx] if key.idx < len(names) else key.idx
            traced = node.meta.get("val")
            for text in (f"L[{argument!r}]{pytree.keystr(tuple(rest))}", f"L['flat_args'][{position}]"):
                if isinstance(traced, torch.Tensor):
                    sizes |= {
                        f"{text}.size()[{axis}]": kiln.cast(self._sizes(extent), "int64")
                        for axis, extent in enumerate(traced.shape)
                    }
                elif isinstance(traced, int | torch.SymInt):
                    sizes[text] = kiln.cast(self._sizes(traced), "int64")
        for guard in self._guards:
            # Kiln's inputs have no strides to assume anything of.
            if ".stride()" not in guard and ".storage_offset()" not in guard:
                self._graph.require(
                    condition_of(guard, sizes), f"the program was exported for inputs where {guard}"
                )

    def _add_weights(self) -> None:
        values = self._program.state_dict | self._program.constants
        mutated = {
            spec.target for spec in self._signature.output_specs if spec.kind != OutputKind.USER_OUTPUT
        }
        shared: dict[int, Tensor] = {}
        for spec in self._signature.input_specs:
            node = self._nodes[spec.arg.name]
            if spec.kind == InputKind.USER_INPUT or not (node.users or spec.target in mutated):
                continue
            value = values[spec.target]
            if value.is_meta or isinstance(value, torch._subclasses.FakeTensor):
                raise kiln.Error(
                    f"the weight '{spec.target}' has no data\n  hint: load the weights before exporting"
                )
            if spec.target in mutated:
                self._translator.values[node] = self._states[spec.target] = self._graph.state(
                    spec.target, to_numpy(value)
                )
                continue
            if id(value) not in shared:
                shared[id(value)] = self._graph.constant(spec.target, to_numpy(value))
            self._translator.values[node] = shared[id(value)]

    def _add_outputs(self) -> None:
        names = map(_output_name, _paths_of(self._program.call_spec.out_spec))
        for spec, result in zip(
            self._signature.output_specs, self._program.graph.output_node().args[0], strict=True
        ):
            value = self._translator.value_of(result) if isinstance(result, Node) else result
            if spec.target in self._states:
                self._graph.update(self._states[spec.target], value)
                continue
            # A run cannot write to its inputs, so it returns what they would have become.
            name = f"{spec.target}_updated" if spec.kind == OutputKind.USER_INPUT_MUTATION else next(names)
            if isinstance(value, Tensor):
                self._graph.output(name, value)
            elif isinstance(value, Expr | int | float):
                number = kiln.cast(value, "float64") if isinstance(value, float) else value
                self._graph.output(name, kiln.compute((), lambda x=number: x))
