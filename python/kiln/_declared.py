"""What an ONNX file says of its inputs and outputs."""

import os
from typing import Any, NamedTuple, TypeAlias

import numpy

from kiln import _core

Source: TypeAlias = str | os.PathLike[str] | bytes | _core.Snapshot


class DeclaredPort(NamedTuple):
    """An input or an output as the ONNX file declares it. What that leaves open is None.

    The type and the shape of a sequence are those of its elements.
    """

    name: str
    dtype: numpy.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    is_sequence: bool = False
    is_optional: bool = False

    def has_formula(self) -> bool:
        """Whether an extent is called something like "past + 1"."""
        return any(isinstance(extent, str) and set(extent) & set("+-*/") for extent in self.shape or ())


class Declared(NamedTuple):
    """`defaults` are the inputs that have an initializer, which a feed may replace."""

    inputs: list[DeclaredPort]
    outputs: list[DeclaredPort]
    defaults: list[DeclaredPort]


def declared_ports(source: Source) -> Declared:
    inputs, outputs, defaults = (
        [
            DeclaredPort(name, dtype, None if shape is None else tuple(shape), is_sequence, is_optional)
            for name, dtype, shape, is_sequence, is_optional in side
        ]
        for side in _core.declared_ports(source)
    )
    return Declared(inputs, outputs, defaults)
