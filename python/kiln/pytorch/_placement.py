"""Decides which nodes of a graph Kiln computes, and in which order the two sides take turns.

Views and numbers belong to neither side: each makes its own from the tensors behind them. So a view costs no
kernel and no copy, and a result that is a view aliases what it would in eager mode.
"""

import operator
from collections.abc import Collection

import torch

from kiln.pytorch._layouts import is_dense
from kiln.pytorch._operators.views import base_of, is_view
from kiln.pytorch._translator import is_number, name_of, tensors_of, what_is_lacking

aten = torch.ops.aten
Node = torch.fx.Node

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


def _is_derived_number(node: Node) -> bool:
    return (
        node.op == "call_function"
        and is_number(node)
        and not node.meta.get("unbacked_bindings")
        and node.target not in _BOOKKEEPING
        and not _is_item(node)
    )


def _is_item(node: Node) -> bool:
    return node.target is operator.getitem


def _is_pytorch_s_job(node: Node) -> bool:
    if node.op != "call_function" or node.target in _BOOKKEEPING:
        return True
    if is_view(node):
        # Only PyTorch knows what lies round an input in memory.
        reads_memory = node.target is aten.as_strided.default
        return not _is_item(node) and (reads_memory or what_is_lacking(node) is not None)
    return (
        node.target in (aten._to_copy.default, aten.copy.default)
        and len({x.device for x in tensors_of([node, *node.all_input_nodes])}) > 1
    )


def lacking_in(graph: torch.fx.Graph) -> dict[Node, str]:
    """The work that PyTorch would have to do, each node with its name for the user."""
    lacking = {}
    for node in graph.nodes:
        if (
            node.target is aten.as_strided.default
            and not _is_pytorch_s_job(base := base_of(node))
            and not is_dense(base.meta["val"])
        ):
            lacking[base] = f"{name_of(base)} (into part of a tensor, for as_strided)"
        if _is_pytorch_s_job(node) or _is_derived_number(node) or _is_item(node):
            continue
        if missing := what_is_lacking(node):
            lacking[node] = missing
        elif device_of(node).type not in ("cpu", "cuda"):
            lacking[node] = f"{name_of(node)} (on {device_of(node).type})"
    return lacking


class Placement:
    """PyTorch has the even turns and Kiln the odd ones. Each node takes the first turn that it can."""

    def __init__(self, graph: torch.fx.Graph, lacking: Collection[Node]) -> None:
        self.turns: dict[Node, int] = {}
        self.on_either_side: set[Node] = set()
        self._last_of_pytorch = self._last = self._barrier = 0
        for node in graph.nodes:
            self.turns[node] = self._place(node, node in lacking or _is_pytorch_s_job(node))
            self._last = max(self._last, self.turns[node])

    def is_kiln_s(self, node: Node) -> bool:
        return self.turns[node] % 2 == 1 and node not in self.on_either_side

    def _place(self, node: Node, is_pytorch_s: bool) -> int:
        ready = max((self.turns[source] for source in node.all_input_nodes), default=0)
        if node.op in ("placeholder", "get_attr"):
            return 0
        if is_pytorch_s:
            return self._place_in_pytorch(node, ready)
        if _is_derived_number(node) or (
            node.args[0] in self.on_either_side if _is_item(node) else is_view(node)
        ):
            self.on_either_side.add(node)
            return ready
        if _is_item(node):
            return ready
        turn = max(ready, self._barrier) | 1
        # A segment has one device.
        waits = any(
            self.turns[x] == turn and any(t.device != device_of(node) for t in tensors_of([x]))
            for x in node.all_input_nodes
        )
        return turn + 2 * waits

    def _place_in_pytorch(self, node: Node, ready: int) -> int:
        """What may have effects keeps its order, and nothing passes a write."""
        writes = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        turn = max(
            ready,
            self._last if writes or node.op == "output" else 0,
            0 if is_view(node) else self._last_of_pytorch,
        )
        turn += turn % 2
        self._last_of_pytorch = max(self._last_of_pytorch, turn)
        self._barrier = turn if writes else self._barrier
        return turn
