"""Leaves the gradient None, as eager mode does, where a weight serves only results that the loss never used.

AOTAutograd passes zeros back from such a result. An optimiser would then decay a weight that it should skip.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch._functorch._aot_autograd.descriptors import (
    IntermediateBaseAOTOutput,
    PlainAOTOutput,
    TangentAOTInput,
)
from torch.fx import Node

# AOTAutograd's name for what a gradient comes back to: a result, or the tensor of which results are views.
Origin: TypeAlias = object


class UnusedResults:
    """For one of Dynamo's graphs. A hook on its autograd node notes which results have no gradient, just
    before the same thread runs the backward graph."""

    def __init__(self) -> None:
        self._origins_of_tangents: dict[str, Origin] = {}
        self._noted = threading.local()

    def learn(self, joint: torch.fx.Graph) -> None:
        for node in joint.find_nodes(op="placeholder"):
            if isinstance(tangent := node.meta.get("desc"), TangentAOTInput):
                self._origins_of_tangents[node.name] = tangent.output

    def watch(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        if len(self._origins_of_tangents) < 2:
            return forward

        def watched(*inputs: Any) -> Any:
            first_new = torch.autograd._get_sequence_nr()
            results = forward(*inputs)
            slots: dict[Origin, int] = {}
            own = None
            for position, result in enumerate(results):
                plain = PlainAOTOutput(position)
                for origin, tensor in [
                    (plain, result),
                    (IntermediateBaseAOTOutput(plain), getattr(result, "_base", None)),
                ]:
                    if tensor is not None and _comes_from_new_function(tensor, first_new):
                        slots[origin], own = tensor.output_nr, tensor.grad_fn
            if own is not None:
                own.register_prehook(lambda gradients: self._note(slots, gradients))
            return results

        return watched

    def _note(self, slots: Mapping[Origin, int], gradients: Sequence[torch.Tensor | None]) -> None:
        self._noted.unused = {origin for origin, slot in slots.items() if gradients[slot] is None}

    def drop_gradients(self, graph: torch.fx.Graph, backward: Callable[..., Any]) -> Callable[..., Any]:
        behind: dict[Node, set[Origin]] = {}
        for node in graph.nodes:
            behind[node] = set().union(*(behind[source] for source in node.all_input_nodes))
            if node.op == "placeholder" and node.name in self._origins_of_tangents:
                behind[node].add(self._origins_of_tangents[node.name])
        origins = [behind.get(result, set()) for result in graph.output_node().args[0]]

        def run(*inputs: Any) -> list[Any]:
            unused = vars(self._noted).pop("unused", set())
            gradients = zip(origins, backward(*inputs), strict=True)
            return [None if own and own <= unused else gradient for own, gradient in gradients]

        return run


def _comes_from_new_function(value: Any, first_new: int) -> bool:
    """An input that is passed through may come from an earlier graph's."""
    step = getattr(value, "grad_fn", None)
    return isinstance(step, torch.autograd.function.BackwardCFunction) and bool(
        step._sequence_nr() >= first_new
    )
