"""How a strided tensor crosses to Kiln, whose tensors are dense: with its axes in memory's order.

A channels-last image of the shape [N, C, H, W] crosses as [N, H, W, C], and the model transposes it. That
costs no copy, since the transposition becomes a change of indices in the kernels that read it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from kiln.pytorch._sizes import typical

Item = TypeVar("Item")


@dataclass(frozen=True)
class Layout:
    # For each axis in memory, which of the tensor's own it is.
    order: tuple[int, ...]
    # The axes along which every element is the same one, as `expand` leaves them.
    repeated: tuple[int, ...] = ()

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        """Of a real tensor or a traced one. Axes of one element keep their places."""
        strides = [typical(stride) for stride in tensor.stride()]
        long = [axis for axis, extent in enumerate(tensor.shape) if not statically_known_true(extent <= 1)]
        repeated = tuple(axis for axis in long if statically_known_true(tensor.stride(axis) == 0))
        moving = [axis for axis in long if axis not in repeated]
        by_stride = iter(sorted(moving, key=lambda axis: -strides[axis]))
        order = tuple(next(by_stride) if axis in moving else axis for axis in range(tensor.ndim))
        return Layout(order, repeated)

    @staticmethod
    def channels_last(rank: int) -> "Layout":
        return Layout((0, *range(2, rank), 1))

    @property
    def inverse(self) -> list[int]:
        return [self.order.index(axis) for axis in range(len(self.order))]

    @property
    def is_row_major(self) -> bool:
        return list(self.order) == sorted(self.order) and not self.repeated

    def in_memory(self, items: Sequence[Item]) -> list[Item]:
        """What is given for each of the tensor's axes, in memory's order."""
        return [items[axis] for axis in self.order]

    def pack(self, tensor: torch.Tensor) -> torch.Tensor:
        """A dense tensor, which is a copy only if this one has gaps or another layout."""
        for axis in self.repeated:
            tensor = tensor.narrow(axis, 0, 1)
        return tensor.permute(self.order).contiguous()

    def dense_strides(self, shape: Sequence[Any]) -> list[Any]:
        strides: list[Any] = [1] * len(shape)
        for outer, inner in reversed(list(zip(self.order, self.order[1:], strict=False))):
            strides[outer] = strides[inner] * torch.sym_max(shape[inner], 1)
        return strides


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether it is known to fill its memory, from the start and with each element once."""
    strides = Layout.of(tensor).dense_strides(tensor.shape)
    return statically_known_true(tensor.storage_offset() == 0) and all(
        statically_known_true(extent <= 1) or statically_known_true(stride == dense)
        for extent, stride, dense in zip(tensor.shape, tensor.stride(), strides, strict=True)
    )


def saved_layouts(forward: torch.fx.Graph, visible_results: int) -> dict[str, Layout]:
    """For the images that a forward graph saves for its backward graph, by their names. Kiln's convolutions
    leave the channels last, and only Kiln reads these, so they stay so."""
    ranks: dict[torch.fx.Node, int] = {}
    for node in forward.nodes:
        value = node.meta.get("val")
        first = value[0] if isinstance(value, Sequence) and value else value
        if not isinstance(first, torch.Tensor) or getattr(node.target, "is_view", False):
            continue
        follows_image = any(ranks.get(source) == first.ndim for source in node.all_input_nodes)
        if follows_image or node.target is torch.ops.aten.convolution.default:
            ranks[node] = first.ndim
    results = forward.output_node().args[0]
    saved = set(results[visible_results:]).intersection(ranks).difference(results[:visible_results])
    return {node.name: Layout.channels_last(ranks[node]) for node in saved}
