"""The inputs of an exported program: their dimensions, and all that the program assumes of those."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

import kiln
from kiln import Expr, _library
from kiln._models import Dims, Shapes
from kiln.pytorch._guards import condition_of
from kiln.pytorch._sizes import LARGEST_EXTENT, LARGEST_NUMBER, clamped_range, formula_of, is_given, typical
from kiln.pytorch._translator import Translator
from kiln.pytorch._types import NAMES, typed

# In `shapes`, an extent that is left open.
_OPEN = -1


def paths_of(spec: pytree.TreeSpec) -> list[pytree.KeyPath]:
    return [path for path, _ in pytree.tree_leaves_with_path(spec.unflatten(range(spec.num_leaves)))]


def _fits(shape: Sequence[int], traced: torch.Tensor) -> bool:
    extents = zip(shape, traced.shape, strict=False)
    return len(shape) == traced.ndim and all(
        size in (own, _OPEN) for size, own in extents if isinstance(own, int)
    )


class Inputs:
    """An argument that is neither a tensor nor a dynamic int was fixed by the export, and is no input."""

    def __init__(self, program: ExportedProgram, translator: Translator) -> None:
        self._program, self._translator = program, translator
        self._graph, self._sizes = translator.graph, translator.sizes
        placeholders = zip(
            program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
        )
        self._fed = [node for node, spec in placeholders if spec.kind == InputKind.USER_INPUT]
        traced = {node.name: node.meta.get("val") for node in self._fed}
        self._tensors = {name: value for name, value in traced.items() if isinstance(value, torch.Tensor)}

    def add(self, shapes: Shapes, dims: Dims) -> None:
        self._add_dimensions(shapes, dict(dims))
        for node in self._fed:
            traced = node.meta.get("val")
            if isinstance(traced, torch.Tensor):
                self._translator.values[node] = self._add_tensor(node.name, traced)
            elif isinstance(traced, torch.SymInt) and formula_of(traced).free_symbols:
                self._add_number(node.name, traced)

    def require(self, guards: Sequence[str], assumptions: Sequence[sympy.Basic]) -> None:
        for formula in assumptions:
            if is_given(formula, self._sizes.known):
                condition = self._sizes.of_formula(formula)
                self._graph.require(condition, f"PyTorch decomposed the program for sizes where {condition}")
        sizes = {text: typed(self._sizes(number), "int64") for text, number in self._numbers_by_text()}
        for guard in guards:
            # Kiln's inputs have no strides to assume anything of.
            if ".stride()" not in guard and ".storage_offset()" not in guard:
                message = f"the program was exported for inputs where {guard}"
                self._graph.require(condition_of(guard, sizes), message)

    def _add_tensor(self, name: str, traced: torch.Tensor) -> kiln.Tensor:
        if traced.dtype not in NAMES:
            raise kiln.UnsupportedError(f"input '{name}' is {traced.dtype}, which Kiln lacks")
        return self._graph.input(name, self._translator.shape_of(traced), NAMES[traced.dtype])

    def _add_number(self, name: str, traced: torch.SymInt) -> None:
        scalar = self._graph.input(name, (), "int64")
        value = self._graph.size(scalar[()], *self._range_of(traced, LARGEST_NUMBER))
        known = self._sizes.known.setdefault(formula_of(traced), value)
        self._graph.require(known == value, f"'{name}' does not agree with the other inputs")

    def _add_dimensions(self, shapes: Shapes, unused_dims: dict[str, int | tuple[int, int]]) -> None:
        for name, shape in shapes.items():
            if name not in self._tensors or not _fits(shape, self._tensors[name]):
                known = ", ".join(f"{name} {list(x.shape)}" for name, x in self._tensors.items())
                raise kiln.Error(f"{list(shape)} for '{name}' fits none of the program's inputs: {known}")
        extents = [
            (f"{name}_{axis}", extent, shapes[name][axis] if name in shapes else _OPEN)
            for name, traced in self._tensors.items()
            for axis, extent in enumerate(traced.shape)
        ]
        # A given size settles a symbol, and a plain symbol settles the formulas in it.
        extents.sort(key=lambda each: (each[2] == _OPEN, not formula_of(each[1]).is_Symbol))
        for label, extent, given in extents:
            if not is_given(formula_of(extent), self._sizes.known):
                self._add_dimension(label, extent, unused_dims.pop(label, given))
            if given != _OPEN and not _library.is_proved(self._sizes(extent) == given):
                raise kiln.Error(f"the program does not let '{label}' be {given}, with these other sizes")
        for label in unused_dims:
            raise kiln.Error(
                f"the program has no dimension '{label}'\n"
                "  hint: each is named after the first input and axis that has it, as in 'x_0'"
            )

    def _add_dimension(self, label: str, extent: torch.SymInt, asked: int | tuple[int, int]) -> None:
        least, most = self._range_of(extent, LARGEST_EXTENT)
        # PyTorch traces as if no size were 0 or 1, and then accepts 1.
        least = least if least > 2 else min(least, 1)
        ends = (least, most) if asked == _OPEN else asked
        low, high = (ends, ends) if isinstance(ends, int) else ends
        if not least <= low <= high <= most:
            raise kiln.Error(f"'{label}' was exported for sizes from {least} to {most}, and not for {asked}")
        size = Expr(low) if low == high else _library.estimated_dim(label, low, high, typical(extent))
        self._solve(formula_of(extent), size, label)

    def _range_of(self, number: torch.SymInt, largest: int) -> tuple[int, int]:
        formula = formula_of(number)
        bounds = self._program.range_constraints.get(formula) or number.node.shape_env.bound_sympy(formula)
        return clamped_range(bounds, largest)

    def _solve(self, formula: sympy.Basic, size: Expr, label: str) -> None:
        """An extent may be `factor * symbol + offset`, where no input has the symbol itself."""
        offset, term = formula.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if not symbol.is_Symbol:
            raise kiln.UnsupportedError(f"the size '{label}' is {formula}, which Kiln cannot solve")
        self._sizes.known[symbol] = (size - int(offset)) // int(factor)
        self._sizes.known[formula] = size
        message = f"'{label}' must be a multiple of {factor}" + (f", plus {offset}" if offset else "")
        self._graph.require((size - int(offset)) % int(factor) == 0, message)

    def _numbers_by_text(self) -> Iterator[tuple[str, Any]]:
        """A guard names an argument by its parameter, or by its place among all the leaves."""
        parameters = self._program.module_call_graph[0].signature.forward_arg_names or []
        paths = paths_of(self._program.call_spec.in_spec)
        for place, (node, (_, key, *rest)) in enumerate(zip(self._fed, paths, strict=True)):
            name = key.key if isinstance(key, pytree.MappingKey) else dict(enumerate(parameters)).get(key.idx)
            traced = node.meta.get("val")
            # The members of `*parts` are listed as the parameters parts_0, parts_1 and so on.
            stem, _, member = str(name).rpartition("_")
            roots = [f"L[{name!r}]", f"L[{stem!r}][{member}]", f"L['kwargs'][{name!r}]"]
            for text in (*(root + pytree.keystr(tuple(rest)) for root in roots), f"L['flat_args'][{place}]"):
                if isinstance(traced, torch.Tensor):
                    yield from ((f"{text}.size()[{axis}]", size) for axis, size in enumerate(traced.shape))
                elif isinstance(traced, int | torch.SymInt):
                    yield text, traced
