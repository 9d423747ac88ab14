"""How a strided tensor crosses to Kiln, whose tensors are dense: as itself with its axes in memory's order."""

import operator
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
    aten = torch.ops.aten
    images: set[torch.fx.Node] = set()
    for node in forward.nodes:
        is_pool = "pool" in str(node.target)
        keeps_axes = node.target is operator.getitem or is_pool or torch.Tag.pointwise in getattr(node.target, "tags", ()) or node.target in (aten.cat.default, aten._to_copy.default)
        if node.target is aten.convolution.default or (keeps_axes and images.intersection(node.all_input_nodes)):
            images.add(node)
    results = forward.output_node().args[0]
    saved = images.intersection(results[visible_results:]).difference(results[:visible_results])
    return {node.name: Layout.channels_last(node.meta["val"].ndim) for node in saved if node.meta["val"].ndim > 2}
