"""Leaves the gradient None, as eager mode does, where a weight serves only results that the loss never used.

AOTAutograd passes zeros back from such a result. An optimiser would then decay a weight that it should skip.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import PlainAOTOutput, TangentAOTInput
from torch.fx import Node

# For a gradient that comes from something else, such as an input that was written to.
_OTHER = -1


class UnusedResults:
    """For one of Dynamo's graphs. A hook on its autograd node notes which results have no gradient, just
    before the same thread runs the backward graph."""

    def __init__(self) -> None:
        self._results_of_tangents: dict[str, int] = {}
        self._noted = threading.local()

    def learn(self, joint: torch.fx.Graph) -> None:
        for node in joint.find_nodes(op="placeholder"):
            if isinstance(tangent := node.meta.get("desc"), TangentAOTInput):
                is_plain = type(tangent.output) is PlainAOTOutput
                self._results_of_tangents[node.name] = tangent.output.idx if is_plain else _OTHER

    def watch(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        if len(self._results_of_tangents) < 2:
            return forward

        def watched(*inputs: Any) -> Any:
            first_new = torch.autograd._get_sequence_nr()
            results = forward(*inputs)
            slots, own = {}, None
            for position, result in enumerate(results):
                step = getattr(result, "grad_fn", None)
                if (
                    isinstance(step, torch.autograd.function.BackwardCFunction)
                    and step._sequence_nr() >= first_new
                ):
                    slots[position], own = result.output_nr, step
            if own is not None:
                own.register_prehook(lambda given: self._note(slots, given))
            return results

        return watched

    def _note(self, slots: dict[int, int], gradients: Sequence[torch.Tensor | None]) -> None:
        self._noted.unused = {position for position, slot in slots.items() if gradients[slot] is None}

    def drop_gradients(self, graph: torch.fx.Graph, backward: Callable[..., Any]) -> Callable[..., Any]:
        behind: dict[Node, set[int]] = {}
        for node in graph.nodes:
            own = self._results_of_tangents.get(node.name) if node.op == "placeholder" else None
            behind[node] = (
                {own} if own is not None else set().union(*map(behind.__getitem__, node.all_input_nodes))
            )
        sources = [behind.get(result, set()) for result in graph.output_node().args[0]]

        def run(*inputs: Any) -> list[Any]:
            unused = self._noted.__dict__.pop("unused", set())
            return [
                None if own and own <= unused else gradient
                for own, gradient in zip(sources, backward(*inputs), strict=True)
            ]

        return run
