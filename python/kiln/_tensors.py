"""The definitions that take a Python function, and so depend on its parameters and on what it returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from kiln import _core
from kiln._core import Expr, Tensor

if TYPE_CHECKING:
    from kiln._core import _Value


@overload
def compute(
    shape: _Value | Sequence[_Value], element: Callable[..., _Value], name: str = "compute"
) -> Tensor: ...
@overload
def compute(
    shape: _Value | Sequence[_Value], element: Callable[..., Sequence[_Value]], name: str = "compute"
) -> tuple[Tensor, ...]: ...
def compute(shape: Any, element: Callable[..., Any], name: str = "compute") -> Tensor | tuple[Tensor, ...]:
    """Defines a tensor whose element at each index is `element(*index)`.

    `element` is called once, with an Expr for each axis, and its parameters name the loops. If it returns
    a tuple, as `argmax` does, the result is a tuple of tensors, named `name`, `name_1` and so on.
    """
    extents = list(shape) if isinstance(shape, Sequence) else [shape]
    returned_tuple = False

    def evaluate(*indices: Expr) -> Any:
        nonlocal returned_tuple
        value = element(*indices)
        returned_tuple = isinstance(value, Sequence)
        return value

    tensors = _core.compute(extents, evaluate, name, _axis_names(element, len(extents), name))
    return tuple(tensors) if returned_tuple else tensors[0]


@overload
def reduce(
    value: _Value, axis: Expr | Sequence[Expr], identity: _Value, combine: Callable[[Expr, Expr], _Value]
) -> Expr: ...
@overload
def reduce(
    value: Sequence[_Value],
    axis: Expr | Sequence[Expr],
    identity: Sequence[_Value],
    combine: Callable[[Sequence[Expr], Sequence[Expr]], Sequence[_Value]],
) -> tuple[Expr, ...]: ...
def reduce(
    value: Any, axis: Expr | Sequence[Expr], identity: Any, combine: Callable[[Any, Any], Any]
) -> Expr | tuple[Expr, ...]:
    """A reduction of one's own, of a value or of a tuple of values.

    `identity`, the two arguments of `combine` and its result all have the form of `value`. Schedules rely
    on `combine` being associative and commutative, and on `identity` being a constant that is neutral for it.
    """
    if isinstance(value, Sequence):
        return tuple(_core.reduce(value, axis, identity, combine))
    return _core.reduce([value], axis, [identity], lambda a, b: combine(a[0], b[0]))[0]


def _axis_names(element: Callable[..., Any], rank: int, name: str) -> list[str]:
    """The names of the parameters that take one index each. Axes that go to a `*rest` get default names."""
    signature = inspect.signature(element)
    try:
        bound = signature.bind(*range(rank))
    except TypeError:
        raise _core.Error(f"'{name}' has {rank} axes, but its function takes {signature}") from None
    return [parameter for parameter, taken in bound.arguments.items() if isinstance(taken, int)]
