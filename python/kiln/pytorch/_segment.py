"""A part of a graph that becomes one Kiln model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

import kiln
from kiln import Tensor, _library, ops
from kiln.pytorch._layouts import Layout
from kiln.pytorch._sizes import LARGEST_EXTENT, LARGEST_NUMBER, clamped_range, formula_of, is_given, typical
from kiln.pytorch._translator import Translator
from kiln.pytorch._types import NAMES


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
    """An input or an output of a segment."""

    node: Node
    layout: Layout
    is_weight: bool = False

    @property
    def traced(self) -> torch.Tensor:
        return self.node.meta["val"]

    @property
    def held_shape(self) -> list[Any]:
        """With one element along each axis that repeats it."""
        return [
            1 if axis in self.layout.repeated else extent for axis, extent in enumerate(self.traced.shape)
        ]


@dataclass(frozen=True, eq=False)
class Number:
    """A symbolic number that each call brings."""

    traced: Any
    # Whether some tensor has it as an extent. It is then fed as an extent of an empty tensor, so that it is
    # known before any kernel runs. Any other number is fed as a scalar.
    is_extent: bool

    @property
    def dtype(self) -> torch.dtype:
        return {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}[
            type(self.traced)
        ]

    def to_tensor(self, value: Any) -> torch.Tensor:
        if self.is_extent:
            return torch.empty((0, value), dtype=torch.uint8, device="cpu")
        return torch.tensor(value, dtype=self.dtype, device="cpu")


@dataclass
class Translation:
    """The model takes, in this order: the tensors that are not frozen, the numbers, and perhaps a seed."""

    graph: kiln.GraphBuilder
    # Positions among the segment's numbers. An extent that some tensor shows is left out.
    fed_numbers: list[int]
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
        for number in self.numbers:
            if number.is_extent:
                _add_extent(translator, number.traced)
        for position, port in enumerate(self.inputs):
            if position in frozen:
                translator.add_constant(port.node, frozen[position])
            else:
                translator.values[port.node] = _add_input(translator, port)
        fed = (port for position, port in enumerate(self.inputs) if position not in frozen)
        shown = {formula_of(extent) for port in fed for extent in port.held_shape}
        fed_numbers = [i for i, number in enumerate(self.numbers) if formula_of(number.traced) not in shown]
        for position in fed_numbers:
            _add_number(translator, self.numbers[position])
        for port in self.inputs:
            translator.values[port.node] = ops.broadcast_to(
                translator.values[port.node], translator.shape_of(port.traced)
            )
        for node, value in self.constants.items():
            translator.add_constant(node, value)
        for node in self.nodes:
            translator.translate(node)
        for position, port in enumerate(self.outputs):
            value = translator.values[port.node]
            translator.graph.output(
                f"{port.node.name}:{position}", ops.transpose(value, _with_parts(port.layout.order, value))
            )
        return Translation(translator.graph, fed_numbers, translator.is_random)


def _add_extent(translator: Translator, extent: torch.SymInt) -> None:
    formula = formula_of(extent)
    least, most = clamped_range(extent.node.shape_env.bound_sympy(formula), LARGEST_EXTENT)
    translator.sizes.known[formula] = _library.estimated_dim(
        str(formula), max(least, 0), most, typical(extent)
    )


def _add_number(translator: Translator, number: Number) -> None:
    formula = formula_of(number.traced)
    name = f"number {formula}"
    if number.is_extent:
        translator.graph.input(name, (0, translator.sizes.known[formula]), "uint8")
        return
    value = translator.graph.input(name, (), NAMES[number.dtype])[()]
    if number.dtype == torch.int64:
        bounds = number.traced.node.shape_env.bound_sympy(formula)
        value = translator.graph.size(value, *clamped_range(bounds, LARGEST_NUMBER))
    translator.sizes.known[formula] = value


def _add_input(translator: Translator, port: Port) -> Tensor:
    # An input's shape cannot wait for a scalar to be read.
    for extent in port.held_shape:
        if not is_given(formula_of(extent), translator.sizes.known):
            _add_extent(translator, extent)
    parts = [2] if port.traced.is_complex() else []
    shape = [*port.layout.in_memory(list(map(translator.sizes, port.held_shape))), *parts]
    stored = translator.graph.input(port.node.name, shape, NAMES[port.traced.dtype])
    return ops.transpose(stored, _with_parts(port.layout.inverse, stored))


def _with_parts(order: Any, x: Tensor) -> list[int]:
    """The parts of a complex number stay last."""
    return [*order, *range(len(order), x.ndim)]
