"""Runs a backward graph without the parts that serve only results which the loss never used.

Eager mode never visits those parts. AOTAutograd traces one backward graph, and gives it zeros as the tangent
of an unused result. A weight behind only that result would then get zeros instead of None, so that an
optimiser decays it, and 0 * inf would put NaN into the gradient of a weight that other results share.

So a backward graph is compiled for each set of absent tangents that occurs. Without `t2`:

    dw = t1 * x + t2 / y            dw = t1 * x + 0
    dv = t2 * x              =>     dv = None
"""

import copy
import functools
import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import TangentAOTInput
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch.fx import GraphModule, Node

from kiln.pytorch._translator import is_number

aten = torch.ops.aten


class UnusedResults:
    """For one of Dynamo's graphs. A hook on its autograd node notes which tangents are absent, just before
    the same thread runs the backward graph."""

    def __init__(self) -> None:
        # The names of their placeholders.
        self._tangents: list[str] = []
        self._noted = threading.local()

    def find_tangents(self, joint: torch.fx.Graph) -> None:
        placeholders = joint.find_nodes(op="placeholder")
        self._tangents = [x.name for x in placeholders if isinstance(x.meta.get("desc"), TangentAOTInput)]

    def watch(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        # Even a lone tangent may be absent: after a graph break, the next graph may give None for it.
        if not self._tangents:
            return forward

        def watched(*inputs: Any) -> Any:
            first_new = torch.autograd._get_sequence_nr()
            results = forward(*inputs)
            step = _find_step(results, inputs, range(first_new, torch.autograd._get_sequence_nr()))
            # A tensor subclass is put together from several gradients, none of which may be None.
            if step is not None and step._forward_cls.maybe_subclass_metadata is None:
                step.register_prehook(functools.partial(self._note, step._forward_cls.metadata))
            return results

        return watched

    def _note(self, metadata: ViewAndMutationMeta, gradients: Sequence[torch.Tensor | None]) -> None:
        tangents = zip(self._tangents, itertools.compress(gradients, _have_tangents(metadata)), strict=True)
        self._noted.absent = frozenset(name for name, tangent in tangents if tangent is None)

    def specialize(
        self, backward: GraphModule, compile_graph: Callable[[GraphModule], Callable[..., Any]]
    ) -> Callable[..., Any]:
        @functools.cache
        def compiled_without(absent: frozenset[str]) -> Callable[..., Any]:
            if not absent:
                return compile_graph(backward)
            graph = copy.deepcopy(backward.graph)
            _prune(graph, _behind_only(graph, absent, self._tangents))
            return compile_graph(GraphModule(backward, graph))

        return lambda *inputs: compiled_without(vars(self._noted).pop("absent", frozenset()))(*inputs)


def _find_step(results: Iterable[Any], inputs: Iterable[Any], made_by_call: range) -> Any:
    """The autograd node of a call, or None. Views may stand between it and a result, and a copy between it
    and an input that was written to. `made_by_call` has the sequence numbers of all these."""

    def search(step: Any) -> Any:
        if step is None or step._sequence_nr() not in made_by_call:
            return None
        if hasattr(getattr(step, "_forward_cls", None), "maybe_subclass_metadata"):
            return step
        return next(filter(None, (search(earlier) for earlier, _ in step.next_functions)), None)

    # A write to a view is recorded on its base.
    bases = (x if x._base is None else x._base for x in inputs if isinstance(x, torch.Tensor))
    steps = (search(getattr(x, "grad_fn", None)) for x in itertools.chain(results, bases))
    return next(filter(None, steps), None)


def _have_tangents(metadata: ViewAndMutationMeta) -> list[bool]:
    """For each output of the autograd node: the inputs that are written to, the results, and the tensors of
    which results are views. The rule is that of AOTAutograd's backward prologue."""
    written = [metadata.input_info[position] for position in metadata.mutated_inp_runtime_indices]
    own_memory = (OutputType.non_alias, OutputType.unsafe_view_alias, OutputType.custom_function_view)
    return [
        *(x.mutates_data and x.requires_grad for x in written),
        *(x.output_type in own_memory and x.requires_grad_for_backward for x in metadata.output_info),
        *[True] * metadata.num_intermediate_bases,
    ]


def _behind_only(graph: torch.fx.Graph, absent: Collection[str], tangents: Collection[str]) -> set[Node]:
    """The nodes that depend on an absent tangent, and on none that is present."""
    unused: set[Node] = set()
    used: set[Node] = set()
    for node in graph.nodes:
        # A size may be read from any tangent that has it.
        sources = [] if is_number(node) else node.all_input_nodes
        if node.op == "placeholder" and node.name in tangents:
            (unused if node.name in absent else used).add(node)
        elif node.op == "output" or not used.isdisjoint(sources):
            used.add(node)
        elif not unused.isdisjoint(sources):
            unused.add(node)
    # Eager mode too gives zeros to a custom function of which only some results are used. What that function
    # makes of them may not be zero, so it is computed.
    for node in filter(_is_in_custom_function, reversed(graph.nodes)):
        if any(map(_is_in_custom_function, _readers_outside(node, unused))):
            unused.discard(node)
    return unused


def _is_in_custom_function(node: Node) -> bool:
    return any(name == "autograd.function" for name, _ in node.meta.get("source_fn_stack") or ())


def _readers_outside(node: Node, unused: Collection[Node]) -> list[Node]:
    return [user for user in node.users if user not in unused and not is_number(user)]


def _prune(graph: torch.fx.Graph, unused: Collection[Node]) -> None:
    """An unused gradient becomes None where it is a result, and zeros where it meets one that is used."""
    output = graph.output_node()
    output.args = torch.fx.map_arg(output.args, lambda result: None if result in unused else result)
    for node in list(graph.nodes):
        value = node.meta.get("val")
        is_gradient = isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())
        readers = _readers_outside(node, unused)
        if node in unused and is_gradient and readers:
            # This reads only the shape, so Kiln computes nothing of `node`.
            with graph.inserting_before(min(readers)):
                zeros = graph.call_function(aten.full_like.default, (node, 0))
            zeros.meta["val"] = value
            for reader in readers:
                reader.replace_input_with(node, zeros)
    graph.eliminate_dead_code()
