"""Where, among a graph's values, each symbolic number can be had when the graph runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node

from kiln.pytorch._sizes import SYMBOLIC, formula_of, is_given


@dataclass
class NumberSource:
    """A node's value, or else one of its extents."""

    number: Any
    node: Node
    axis: int | None = None

    @property
    def is_input_symbol(self) -> bool:
        return bool(self.node.op == "placeholder" and formula_of(self.number).is_Symbol)


def _numbers_in(node: Node) -> Iterator[NumberSource]:
    value = node.meta.get("val")
    if isinstance(value, SYMBOLIC):
        yield NumberSource(value, node)
    elif isinstance(value, torch.Tensor):
        yield from (NumberSource(extent, node, axis) for axis, extent in enumerate(value.shape))


def find_sources(graph: Graph) -> dict[sympy.Basic, NumberSource]:
    """The first source of each symbol, and of each formula that does not follow from earlier ones. Plain
    symbols among the inputs come first, since they are known before anything runs."""
    candidates = [source for node in graph.nodes for source in _numbers_in(node)]
    sources: dict[sympy.Basic, NumberSource] = {}
    for source in sorted(candidates, key=lambda source: not source.is_input_symbol):
        if not is_given(formula_of(source.number), sources):
            sources[formula_of(source.number)] = source
    return sources
