"""The graph that PyTorch runs: calls of Kiln's segments, and whatever stands between them.

a = relu(x)                   [a] = kiln_segment([x], [])
b = lgamma(a)         =>      b = lgamma(a)
c = exp(b) + a                [c] = kiln_segment([b, a], [])
"""

import itertools
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from kiln.pytorch._freezing import Freezer
from kiln.pytorch._layouts import Layout
from kiln.pytorch._operators.views import base_of
from kiln.pytorch._placement import Placement, device_of, is_write
from kiln.pytorch._runners import Runner
from kiln.pytorch._segment import Number, Options, Port, Segment
from kiln.pytorch._sizes import fixed_value, formula_of
from kiln.pytorch._sources import NumberSource, find_sources
from kiln.pytorch._translator import is_number, tensors_of

aten = torch.ops.aten


@dataclass
class Boundary:
    """What is known of a graph's inputs and results, by their names."""

    # Inputs that may be taken for constants.
    weights: Collection[str] = ()
    # What passes from the forward graph to the backward one in a layout other than the traced one.
    layouts: Mapping[str, Layout] = field(default_factory=dict)


def _restrided(tensor: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device).copy_(tensor)


class HostProgram:
    """Raises a `Refusal` if one of the nodes that are left to Kiln cannot be translated."""

    def __init__(
        self, module: torch.fx.GraphModule, lacking: Collection[Node], boundary: Boundary, options: Options
    ) -> None:
        self._module, self._boundary, self._options = module, boundary, options
        self._placement = Placement(module.graph, lacking)
        self._sources = find_sources(module.graph)
        self._extents = {
            formula_of(extent) for tensor in tensors_of(module.graph.nodes) for extent in tensor.shape
        }
        self._written = {base_of(node.args[0]) for node in module.graph.nodes if is_write(node)}
        self._graph = torch.fx.Graph()
        self._values: dict[Node, Node] = {}
        self._inputs: dict[Node, Node] = {}
        self._calls: dict[Segment, Node] = {}
        self._segments: dict[Node, Segment] = {}
        self._add_turns()
        # Refusals must show now, while nodes can still move to PyTorch. So even a segment that will be frozen
        # is translated here, with its weights as inputs.
        for segment in self.segments:
            segment.translate()

    @property
    def segments(self) -> list[Segment]:
        return list(self._calls)

    def compile(self) -> Callable[..., Any]:
        for segment, call in self._calls.items():
            call.target = _function_for(segment)
        forward: Callable[..., Any] = torch.fx.GraphModule(self._module, self._graph).forward
        return forward

    def _add_turns(self) -> None:
        turns = self._placement.turns
        placed = [node for node in turns if node not in self._placement.on_either_side]
        placed.sort(key=turns.__getitem__)
        for turn, group in itertools.groupby(placed, turns.__getitem__):
            nodes = list(group)
            if turn % 2 == 0:
                for node in nodes:
                    self._add_to_pytorch(node)
                continue
            for device in dict.fromkeys(map(device_of, nodes)):
                self._add_segment([node for node in nodes if device_of(node) == device], device)

    def _add_to_pytorch(self, node: Node) -> None:
        if node.op == "output":
            self._graph.output(torch.fx.map_arg(node.args[0], self._result))
        elif node.op == "placeholder":
            self._inputs[node] = self._graph.placeholder(node.name)
        else:
            self._values[node] = self._graph.node_copy(node, self._value)

    def _result(self, node: Node) -> Node:
        if node in self._segments and node.name in self._boundary.layouts:
            return self._output(node, self._boundary.layouts[node.name])
        return self._value(node)

    def _value(self, node: Node) -> Node:
        """The node in PyTorch, with the strides that were traced."""
        if node not in self._values:
            self._values[node] = self._make_value(node)
        return self._values[node]

    def _make_value(self, node: Node) -> Node:
        if node in self._segments:
            return self._output(node, Layout.of(node.meta["val"]))
        if node in self._inputs and node.name in self._boundary.layouts:
            order = Layout.of(node.meta["val"]).order
            return self._graph.call_function(_restrided, (self._inputs[node], order))
        if node in self._inputs:
            return self._inputs[node]
        if is_number(node) and not free_symbols(node.meta["val"]):
            return fixed_value(node.meta["val"])
        source = self._sources.get(formula_of(node.meta["val"])) if is_number(node) else None
        if source and source.node is not node:
            return self._fetch(source)
        return self._graph.node_copy(node, self._value)

    def _as_it_lies(self, node: Node) -> Node:
        """The node in PyTorch, in whatever layout it came. That suits a segment, or a query of a size."""
        return self._inputs.get(node) or self._value(node)

    def _fetch(self, source: NumberSource) -> Node:
        if source.axis is None:
            return self._as_it_lies(source.node)
        return self._graph.call_function(aten.sym_size.int, (self._as_it_lies(source.node), source.axis))

    def _output(self, node: Node, layout: Layout) -> Node:
        """A segment's outputs are those of its nodes that are asked for."""
        segment, port = self._segments[node], Port(node, Layout(layout.order))
        if port not in segment.outputs:
            segment.outputs.append(port)
        position = segment.outputs.index(port)
        return self._graph.call_function(operator.getitem, (self._calls[segment], position))

    def _add_segment(self, own: list[Node], device: torch.device) -> None:
        segment = Segment(device, self._options)
        members, seen = set(own), set()

        def visit(node: Node) -> None:
            if node in seen or is_number(node):
                return
            seen.add(node)
            if node in members or node in self._placement.on_either_side:
                for source in node.all_input_nodes:
                    visit(source)
                segment.nodes.append(node)
            elif node.op == "get_attr":
                segment.constants[node] = operator.attrgetter(node.target)(self._module)
            else:
                layout = self._boundary.layouts.get(node.name) if node in self._inputs else None
                is_weight = node.name in self._boundary.weights and node not in self._written
                segment.inputs.append(Port(node, layout or Layout.of(node.meta["val"]), is_weight))

        for node in own:
            visit(node)
        # A number that one of its own results brings is not fed to it.
        symbols = _symbols_of(segment)
        sources = [
            source
            for formula, source in self._sources.items()
            if formula.free_symbols & symbols and source.node not in members
        ]
        segment.numbers = [Number(x.number, formula_of(x.number) in self._extents) for x in sources]
        arguments = [self._as_it_lies(port.node) for port in segment.inputs], list(map(self._fetch, sources))
        # `Segment` only holds the place of the function, which `compile` puts in.
        self._calls[segment] = self._graph.call_function(Segment, arguments)
        self._segments |= dict.fromkeys(own, segment)


def _symbols_of(segment: Segment) -> set[sympy.Basic]:
    numbers = [x.meta["val"] for node in segment.nodes for x in node.all_input_nodes if is_number(x)]
    tensors = tensors_of([*segment.nodes, *(port.node for port in segment.inputs)])
    return set(free_symbols([*numbers, *(extent for tensor in tensors for extent in tensor.shape)]))


def _function_for(segment: Segment) -> Callable[..., Any]:
    """A plain function, since a graph prints its calls by name."""
    if not segment.outputs:
        return lambda *_: []
    runner = Freezer(segment) if any(port.is_weight for port in segment.inputs) else Runner(segment, {})

    def kiln_segment(tensors: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
        return runner(tensors, numbers)

    return kiln_segment
