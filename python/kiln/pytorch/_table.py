"""The table of ATen's operators. A row is a function from an operator's arguments to Kiln's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._types import NAMES, Scalar, Size, typed, working_type

if TYPE_CHECKING:
    from kiln.pytorch._translator import Translator

# It takes a `Call`, and then the arguments in the order of the operator's schema, with defaults filled in.
# Its results are converted to the types that PyTorch expects. One that is None becomes zeros.
Row: TypeAlias = Callable[..., Tensor | Sequence[Tensor | None] | None]
AnyRow = TypeVar("AnyRow", bound=Row)

ROWS: dict[torch._ops.OpOverload, Row] = {}
# For calls that take or give a complex tensor.
COMPLEX_ROWS: dict[torch._ops.OpOverload, Row] = {}

# What these say is in the traced result already, so rows are not given them.
IMPLIED_ARGUMENTS = {
    "dtype",
    "layout",
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "requires_grad",
}


def overload_named(name: str) -> torch._ops.OpOverload:
    """Such as "add.Tensor", "relu" or "prims::iota"."""
    space, _, rest = name.rpartition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, space or "aten"), packet), overload or "default")


def row(*names: str, table: dict[torch._ops.OpOverload, Row] = ROWS) -> Callable[[AnyRow], AnyRow]:
    def register(function: AnyRow) -> AnyRow:
        table.update(dict.fromkeys(map(overload_named, names), function))
        return function

    return register


def are_same(a: Sequence[Size], b: Sequence[Size]) -> bool:
    def is_same(x: Size, y: Size) -> bool:
        agrees = x == y
        return agrees if isinstance(agrees, bool) else _library.is_proved(agrees)

    return len(a) == len(b) and all(map(is_same, a, b))


def is_empty(shape: Sequence[Size]) -> bool:
    return any(are_same([extent], [0]) for extent in shape)


def replaced(items: Sequence[Size], axis: int, *replacement: Size) -> tuple[Size, ...]:
    """A shape or an index with one entry replaced by any number. A negative axis counts from the end."""
    axis %= len(items)
    return (*items[:axis], *replacement, *items[axis + 1 :])


def clamped(index: Expr, extent: Size) -> Expr:
    """The nearest index that lies within an axis, so that a read is provably in bounds."""
    return kiln.minimum(kiln.maximum(index, 0), extent - 1)


def at_most_rank(x: Tensor, rank: int) -> Tensor:
    """Without any leading axes beyond that rank. PyTorch allows those in an assignment, if they are 1."""
    return ops.reshape(x, x.shape[max(x.ndim - rank, 0) :])


def widened(x: Tensor) -> Tensor:
    return ops.cast(x, working_type(x.dtype))


def full(shape: Sequence[Size], value: Scalar, dtype: object) -> Tensor:
    return kiln.compute(shape, lambda *_: typed(value, dtype), "full")


@dataclass
class Call:
    """One use of an operator."""

    node: torch.fx.Node
    translator: Translator

    @property
    def graph(self) -> kiln.GraphBuilder:
        return self.translator.graph

    @property
    def name(self) -> str:
        return str(self.node.target.overloadpacket.__name__).strip("_")

    def traced(self, result: int = 0) -> torch.Tensor:
        value = self.node.meta["val"]
        return value[result] if isinstance(value, Sequence) else value

    def traced_arguments(self) -> Any:
        return torch.fx.map_arg(self.node.args, lambda node: node.meta["val"])

    @property
    def dtype(self) -> str:
        """Of the first result."""
        return NAMES[self.traced().dtype]

    @property
    def shape(self) -> tuple[Size, ...]:
        """Of the first result."""
        return self.translator.shape_of(self.traced())

    def map(self, function: Callable[..., Scalar], *operands: Tensor | Scalar, dtype: str = "") -> Tensor:
        """`function` of each element. Tensors and numbers alike are first converted to `dtype`, or else to
        the type in which the result is worked out."""
        dtype = dtype or working_type(self.dtype)

        def element(*elements: Expr) -> Scalar:
            read = iter(elements)
            return function(*(typed(next(read) if isinstance(x, Tensor) else x, dtype) for x in operands))

        return ops.elementwise([x for x in operands if isinstance(x, Tensor)], element, self.name)

    def before_reshaping(self, x: Tensor) -> Tensor:
        return self.translator.reshaped.get(x, x)

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """PyTorch flattens batches round each product. This reshapes the tensor that stood before any earlier
        reshapes, so that those which undo each other leave nothing."""
        source = self.before_reshaping(x)
        result = ops.reshape(source, shape)
        self.translator.reshaped[result] = source
        return result

    def random_key(self) -> Tensor:
        return self.translator.next_random_key()
