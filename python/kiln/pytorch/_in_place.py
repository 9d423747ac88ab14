"""Turns the update of a few rows of a large input back into a write in place.

A functional graph has `new = index_put(cache, ...)`, reads `new`, and ends with `cache.copy_(new)`. That
copies a whole cache of keys twice for each token. Here PyTorch writes the rows, between two segments.
"""

import torch
from torch.fx import Node

from kiln.pytorch._operators.views import base_of, is_view
from kiln.pytorch._sizes import typical

aten = torch.ops.aten

# A smaller tensor is copied in less time than one more segment takes to call.
_LEAST_BYTES = 1 << 19


def write_in_place(graph: torch.fx.Graph) -> None:
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        target, update = copy.args[:2]
        if not _is_small_update_of(target, update):
            continue
        is_old_value_dead = all(reader < update for reader in _readers_of(target) - {update, copy})
        reads_itself = (
            any(base_of(source) is target for source in update.all_input_nodes[1:])
            or target in update.args[1:]
        )
        # A result must not become an alias of the input, and no other input takes its value from this one.
        escapes = any(
            reader.op == "output" or reader.target is aten.copy_.default
            for reader in _readers_of(update) - {copy}
        )
        if is_old_value_dead and not reads_itself and not escapes:
            with graph.inserting_before(update):
                _write(graph, update)
            update.replace_all_uses_with(target)
            copy.replace_all_uses_with(target)
            graph.erase_node(copy)
            graph.erase_node(update)


def _is_small_update_of(target: Node, update: Node) -> bool:
    if update.target not in (aten.index_put.default, aten.slice_scatter.default, aten.select_scatter.default):
        return False
    whole = target.meta["val"]
    part = update.args[2 if update.target is aten.index_put.default else 1].meta["val"]
    elements = typical(whole.numel())
    return (
        update.args[0] is target
        and elements * whole.element_size() >= _LEAST_BYTES
        and 4 * typical(part.numel()) <= elements
    )


def _readers_of(node: Node) -> set[Node]:
    """The nodes that read it, directly or through views."""
    return {reader for user in node.users for reader in (_readers_of(user) if is_view(user) else [user])}


def _write(graph: torch.fx.Graph, update: Node) -> None:
    if update.target is aten.index_put.default:
        graph.call_function(aten.index_put_.default, update.args, update.kwargs)
        return
    target, source, *place = update.args
    view = aten.slice.Tensor if update.target is aten.slice_scatter.default else aten.select.int
    part = graph.call_function(view, (target, *place), update.kwargs)
    part.meta["val"] = source.meta["val"]
    graph.call_function(aten.copy_.default, (part, source))
