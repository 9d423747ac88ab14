"""Decides which nodes of a graph Kiln computes, and in which order the two sides take turns.

Views and numbers belong to neither side: each makes its own from the tensors behind them. So a view costs no
kernel and no copy, and a result that is a view aliases what it would in eager mode.
"""

import operator
from collections.abc import Collection

import torch
from torch.fx import Node

from kiln.pytorch._layouts import is_dense
from kiln.pytorch._operators.views import base_of, is_view
from kiln.pytorch._translator import is_number, name_of, tensors_of, what_is_lacking

aten = torch.ops.aten

# These compute nothing: they write results back, fetch numbers, or check.
_BOOKKEEPING = {
    aten.copy_.default,
    aten.index_put_.default,
    aten.resize_.default,
    aten.set_.source_Tensor,
    aten._local_scalar_dense.default,
    aten._assert_async.default,
    aten._assert_async.msg,
    aten._assert_scalar.default,
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
}


def device_of(node: Node) -> torch.device:
    return tensors_of([node])[0].device


def is_write(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def _is_item(node: Node) -> bool:
    """Whether it takes one of an operator's several results."""
    return node.target is operator.getitem


def _is_arithmetic_on_numbers(node: Node) -> bool:
    """Whether it is a number that follows from its traced formula, unlike one that is read from data."""
    return is_number(node) and not node.meta.get("unbacked_bindings")


def _belongs_to_pytorch(node: Node) -> bool:
    """Whether PyTorch runs it in any case, and with no warning."""
    if node.op != "call_function" or node.target in _BOOKKEEPING:
        return True
    if is_view(node) and not _is_item(node):
        # Only PyTorch knows what lies round an input in memory.
        return node.target is aten.as_strided.default or what_is_lacking(node) is not None
    devices = {tensor.device for tensor in tensors_of([node, *node.all_input_nodes])}
    return node.target in (aten._to_copy.default, aten.copy.default) and len(devices) > 1


def lacking_in(graph: torch.fx.Graph) -> dict[Node, str]:
    """The work that PyTorch would have to do, each node with its name for the user."""
    lacking = {}
    for node in graph.nodes:
        if _belongs_to_pytorch(node) or _is_arithmetic_on_numbers(node) or _is_item(node):
            continue
        if missing := what_is_lacking(node):
            lacking[node] = missing
        elif device_of(node).type not in ("cpu", "cuda"):
            lacking[node] = f"{name_of(node)} (on {device_of(node).type})"
    # Kiln's results have no gaps, so it cannot give one whose gaps may be read.
    for base in map(base_of, graph.find_nodes(op="call_function", target=aten.as_strided.default)):
        if not _belongs_to_pytorch(base) and not is_dense(base.meta["val"]):
            lacking[base] = f"{name_of(base)} (into part of a tensor, for as_strided)"
    return lacking


class Placement:
    """PyTorch has the even turns and Kiln the odd ones. Each node takes the first turn that it can.
    Each of Kiln's turns becomes a segment, or one for each device."""

    def __init__(self, graph: torch.fx.Graph, lacking: Collection[Node]) -> None:
        self.turns: dict[Node, int] = {}
        self.on_either_side: set[Node] = set()
        self._last = self._last_of_pytorch = self._last_write = 0
        for node in graph.nodes:
            self.turns[node] = self._place(node, node in lacking)
            self._last = max(self._last, self.turns[node])

    def _place(self, node: Node, is_lacking: bool) -> int:
        ready = max((self.turns[source] for source in node.all_input_nodes), default=0)
        if node.op in ("placeholder", "get_attr"):
            return 0
        if is_lacking or _belongs_to_pytorch(node):
            return self._place_in_pytorch(node, ready)
        if _is_item(node):
            if node.args[0] in self.on_either_side or _is_arithmetic_on_numbers(node):
                self.on_either_side.add(node)
            return ready
        if is_view(node) or _is_arithmetic_on_numbers(node):
            self.on_either_side.add(node)
            return ready
        return self._place_in_kiln(node, ready)

    def _place_in_kiln(self, node: Node, ready: int) -> int:
        earliest = max(ready, self._last_write)
        turn = earliest if earliest % 2 == 1 else earliest + 1
        # A segment has one device.
        fresh = tensors_of(source for source in node.all_input_nodes if self.turns[source] == turn)
        return turn if all(tensor.device == device_of(node) for tensor in fresh) else turn + 2

    def _place_in_pytorch(self, node: Node, ready: int) -> int:
        """PyTorch's nodes keep their order, since they may have effects. No node moves across a write."""
        if is_write(node) or node.op == "output":
            ready = self._last
        elif not is_view(node):
            ready = max(ready, self._last_of_pytorch)
        turn = ready if ready % 2 == 0 else ready + 1
        self._last_of_pytorch = max(self._last_of_pytorch, turn)
        if is_write(node):
            self._last_write = turn
        return turn
