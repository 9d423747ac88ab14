"""Translates the nodes of a functional ATen graph into a `GraphBuilder`, one at a time."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

import kiln
from kiln import Tensor, _library, ops
from kiln.pytorch import _operators  # noqa: F401
from kiln.pytorch._sizes import SYMBOLIC, Sizes, formula_of, is_given
from kiln.pytorch._table import COMPLEX_ROWS, IMPLIED_ARGUMENTS, ROWS, Call, Row, are_same, full
from kiln.pytorch._types import NAMES, Size, to_numpy


class Refusal(kiln.UnsupportedError):
    """Kiln has the operator, but not for these arguments."""

    def __init__(self, node: Node, reason: object) -> None:
        super().__init__(f"{name_of(node)} ({reason})")
        self.node = node


def name_of(node: Node) -> str:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target).removesuffix(".default") if is_operator else str(node.target.__name__)


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), (*SYMBOLIC, bool, int, float))


def tensors_of(nodes: Iterable[Node]) -> list[torch.Tensor]:
    values = tree_leaves([node.meta.get("val") for node in nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def row_for(node: Node) -> Row | None:
    is_complex = any(tensor.is_complex() for tensor in tensors_of([node, *node.all_input_nodes]))
    return (COMPLEX_ROWS if is_complex else ROWS).get(node.target)


def what_is_lacking(node: Node) -> str | None:
    """The node's name for the user if Kiln lacks it, as far as that can be told without translating it."""
    if node.target not in ROWS and node.target not in COMPLEX_ROWS:
        return name_of(node)
    for tensor in tensors_of([node, *node.all_input_nodes]):
        if tensor.layout != torch.strided or tensor.dtype not in NAMES:
            return (
                f"{name_of(node)} (for {tensor.dtype if tensor.layout == torch.strided else tensor.layout})"
            )
    return None if row_for(node) else f"{name_of(node)} (for complex numbers)"


def list_lacking(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))


class Translator:
    def __init__(self, draw_seed: Callable[[kiln.GraphBuilder], Tensor]) -> None:
        # PyTorch has checked the shapes, and the builder is given what that took for granted.
        self.graph = kiln.GraphBuilder(trust_sizes=True)
        self.sizes = Sizes(self.graph)
        self.values: dict[Node, Any] = {}
        # For each result of a reshape, the tensor that no reshape gave.
        self.reshaped: dict[Tensor, Tensor] = {}
        self._draw_seed = draw_seed
        self._seed: Tensor | None = None
        self._keys_drawn = 0

    def shape_of(self, traced: torch.Tensor) -> tuple[Size, ...]:
        return (*map(self.sizes, traced.shape), *([2] if traced.is_complex() else []))

    def value_of(self, node: Node) -> Any:
        """A number needs no translating, since its formula was traced."""
        return self.sizes(node.meta["val"]) if is_number(node) else self.values[node]

    def add_constant(self, node: Node, value: torch.Tensor, name: str = "") -> None:
        self.values[node] = self.graph.constant(name or node.name, to_numpy(value))

    @property
    def is_random(self) -> bool:
        return self._seed is not None

    def next_random_key(self) -> Tensor:
        self._seed = self._seed or self._draw_seed(self.graph)
        self._keys_drawn += 1
        return _library.random_key([self._seed[()], self._keys_drawn])

    def translate(self, node: Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        try:
            results = iter(self.graph.define(node.name, lambda: self._results_of(node)))
        except kiln.InternalError:
            raise
        except kiln.Error as error:
            raise Refusal(node, str(error).partition("\n")[0]) from error
        traced = node.meta.get("val")
        if isinstance(traced, Sequence):
            self.values[node] = [next(results) if isinstance(x, torch.Tensor) else None for x in traced]
        else:
            self.values[node] = next(results, None)

    def _results_of(self, node: Node) -> list[Tensor]:
        translate = row_for(node)
        assert translate is not None
        results = translate(Call(node, self), *self._arguments_of(node))
        traced = node.meta.get("val")
        if not isinstance(traced, Sequence):
            return [self._as_traced(results, traced)] if isinstance(traced, torch.Tensor) else []
        assert isinstance(results, Sequence)
        filled = [*results, *[None] * (len(traced) - len(results))]
        pairs = zip(filled, traced, strict=True)
        return [self._as_traced(x, value) for x, value in pairs if isinstance(value, torch.Tensor)]

    def _arguments_of(self, node: Node) -> list[Any]:
        arguments = []
        for position, parameter in enumerate(node.target._schema.arguments):
            if parameter.name not in IMPLIED_ARGUMENTS:
                by_name = node.kwargs.get(parameter.name, parameter.default_value)
                arguments.append(node.args[position] if position < len(node.args) else by_name)
        if any(isinstance(leaf, complex | torch.Generator) for leaf in tree_leaves(arguments)):
            raise kiln.UnsupportedError("with a complex constant or a generator")
        return list(torch.fx.map_arg(arguments, self.value_of))

    def _as_traced(self, result: Any, traced: torch.Tensor) -> Tensor:
        """With the traced type, and the traced formulas as its extents, so that equal ones look alike."""
        dtype = NAMES[traced.dtype]
        if result is None:
            return full(self.shape_of(traced), 0, dtype)
        for formula, extent in zip(map(formula_of, traced.shape), result.shape, strict=False):
            if not is_given(formula, self.sizes.known):
                self.sizes.known[formula] = kiln.cast(extent, "int64")
        shape = self.shape_of(traced)
        if not are_same(result.shape, shape):
            self._require_shape(result, shape)
            result = kiln.compute(shape, lambda *at, x=result: x[at], result.name)
        return ops.cast(result, dtype)

    def _require_shape(self, result: Tensor, shape: Sequence[Size]) -> None:
        message = f"the result has the shape {list(result.shape)}, but PyTorch traced {list(shape)}"
        agreements = [own == traced for own, traced in zip(result.shape, shape, strict=False)]
        if result.ndim != len(shape) or any(agrees is False for agrees in agreements):
            raise kiln.UnsupportedError(message)
        for agrees in agreements:
            self.graph.require(agrees, "these sizes are not among those that PyTorch traced it for")
