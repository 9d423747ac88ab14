"""PyTorch's element types and arrays, as Kiln has them."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy
import torch
from numpy.typing import NDArray
from torch.utils._python_dispatch import _disable_current_modes

import kiln
from kiln import Expr

Size: TypeAlias = int | Expr
Scalar: TypeAlias = bool | int | float | Expr

# Kiln's name for each of PyTorch's types.
NAMES = {
    getattr(torch, name): name
    for name in [
        *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
        *("float16", "bfloat16", "float32", "float64"),
        *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    ]
}
# A complex tensor has one more axis, for its two parts.
NAMES |= {torch.complex64: "float32", torch.complex128: "float64"}


def is_float(dtype: object) -> bool:
    return "float" in str(dtype)


def working_type(dtype: object) -> str:
    """The type in which arithmetic is done, before its result is rounded once."""
    if is_float(dtype):
        return "float64" if str(dtype) == "float64" else "float32"
    return "int32" if str(dtype) == "bool" else str(dtype)


def typed(value: Scalar, dtype: object) -> Expr:
    return kiln.cast(value, str(dtype))


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """With the parts of a complex number side by side, and no sign left as a flag."""
    tensor = tensor.resolve_conj().resolve_neg()
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    # While PyTorch traces, every operator would give a tensor without data.
    with _disable_current_modes():
        return _bits_of(tensor)


def _bits_of(tensor: torch.Tensor) -> NDArray[Any]:
    plain = as_real(tensor.detach().cpu())
    name = NAMES[plain.dtype]
    if not hasattr(ml_dtypes, name):
        return numpy.asarray(plain.numpy())
    bits = plain.view(torch.int16 if plain.element_size() == 2 else torch.uint8)
    return numpy.asarray(bits.numpy().view(getattr(ml_dtypes, name)))
