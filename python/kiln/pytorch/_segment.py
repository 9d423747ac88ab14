"""A part of a graph that becomes one Kiln model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

import kiln
from kiln import Tensor, _library, ops
from kiln.pytorch._layouts import Layout
from kiln.pytorch._sizes import LARGEST_EXTENT, LARGEST_NUMBER, clamped_range, formula_of, is_given, typical
from kiln.pytorch._translator import Translator
from kiln.pytorch._types import NAMES

Node = torch.fx.Node


@dataclass(frozen=True)
class Options:
    freeze: bool = False
    strict: bool = False
    # These are `kiln.compile`'s. The target is for tensors on the CPU.
    target: str = "cpu"
    precision: str = "fp32"
    tuning: str | None = None


@dataclass(frozen=True)
class Port:
    node: Node
    layout: Layout
    is_weight: bool = False

    @property
    def traced(self) -> torch.Tensor:
        return self.node.meta["val"]


@dataclass(frozen=True, eq=False)
class Number:
    """A symbolic number that each call brings."""

    traced: Any
    # It then comes as an extent of an empty tensor, and is known before any kernel runs. Otherwise it is a scalar.
    is_extent: bool

    @property
    def dtype(self) -> torch.dtype:
        return {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}[
            type(self.traced)
        ]


@dataclass
class Translation:
    """The model's inputs are the tensors that are not frozen, the scalars, the extents if there are any, and a seed."""

    graph: kiln.GraphBuilder
    takes_seed: bool


@dataclass(eq=False)
class Segment:
    device: torch.device
    options: Options
    nodes: list[Node] = field(default_factory=list)
    constants: dict[Node, torch.Tensor] = field(default_factory=dict)
    inputs: list[Port] = field(default_factory=list)
    numbers: list[Number] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    _unfrozen: Translation | None = None

    def translate(self, frozen: Mapping[int, torch.Tensor] | None = None) -> Translation:
        """`frozen` has values for some inputs, by their positions."""
        if frozen:
            return self._translate(frozen)
        self._unfrozen = self._unfrozen or self._translate({})
        return self._unfrozen

    def _translate(self, frozen: Mapping[int, torch.Tensor]) -> Translation:
        translator = Translator(lambda graph: graph.input("random seed", (), "int64"))
        extents = [self._add_extent(translator, number.traced) for number in self.numbers if number.is_extent]
        for position, port in enumerate(self.inputs):
            if position in frozen:
                translator.add_constant(port.node, frozen[position])
            else:
                translator.values[port.node] = self._add_input(translator, port)
        for number in self.numbers:
            if not number.is_extent:
                self._add_scalar(translator, number)
        if extents:
            translator.graph.input("open sizes", (0, *extents), "uint8")
        for node, value in self.constants.items():
            translator.add_constant(node, value)
        for node in self.nodes:
            translator.translate(node)
        for position, port in enumerate(self.outputs):
            value = translator.values[port.node]
            translator.graph.output(
                f"{port.node.name}:{position}", ops.transpose(value, _with_parts(port.layout.order, value))
            )
        return Translation(translator.graph, translator.is_random)

    @staticmethod
    def _add_extent(translator: Translator, extent: torch.SymInt) -> kiln.Expr:
        formula = formula_of(extent)
        least, most = clamped_range(extent.node.shape_env.bound_sympy(formula), LARGEST_EXTENT)
        translator.sizes.known[formula] = _library.estimated_dim(
            str(formula), max(least, 0), most, typical(extent)
        )
        return translator.sizes.known[formula]

    @staticmethod
    def _add_scalar(translator: Translator, number: Number) -> None:
        formula = formula_of(number.traced)
        value = translator.graph.input(f"number {formula}", (), NAMES[number.dtype])[()]
        if number.dtype == torch.int64:
            value = translator.graph.size(
                value, *clamped_range(number.traced.node.shape_env.bound_sympy(formula), LARGEST_NUMBER)
            )
        translator.sizes.known[formula] = value

    @staticmethod
    def _add_input(translator: Translator, port: Port) -> Tensor:
        # An input's shape cannot wait for a scalar to be read.
        for extent in port.traced.shape:
            if not is_given(formula_of(extent), translator.sizes.known):
                Segment._add_extent(translator, extent)
        shape, layout = translator.shape_of(port.traced), port.layout
        held = [1 if axis in layout.repeated else extent for axis, extent in enumerate(shape)]
        stored = translator.graph.input(
            port.node.name, [*layout.in_memory(held), *held[port.traced.ndim :]], NAMES[port.traced.dtype]
        )
        return ops.broadcast_to(ops.transpose(stored, _with_parts(layout.inverse, stored)), shape)


def _with_parts(order: Any, x: Tensor) -> list[int]:
    """The parts of a complex number stay last."""
    return [*order, *range(len(order), x.ndim)]
