"""ONNX's element types, by ONNX Runtime's names and numbers."""

import importlib
from typing import Any, NamedTuple

import numpy
from numpy.typing import DTypeLike

from kiln.onnxruntime._errors import KilnRuntimeError, refuse


class ElementType(NamedTuple):
    number: int
    name: str
    numpy_name: str
    bits: int

    @property
    def dtype(self) -> numpy.dtype[Any]:
        home = numpy if hasattr(numpy, self.numpy_name) else importlib.import_module("ml_dtypes")
        dtype: numpy.dtype[Any] = numpy.dtype(getattr(home, self.numpy_name))
        return dtype

    def require_whole_bytes(self) -> None:
        """ONNX Runtime packs smaller elements, and NumPy gives each a byte, so they cannot share memory."""
        if self.bits < 8:
            refuse(f"packed {self.name} data", f"give an array of ml_dtypes.{self.numpy_name}")


_TYPES = [
    ElementType(1, "float", "float32", 32),
    ElementType(2, "uint8", "uint8", 8),
    ElementType(3, "int8", "int8", 8),
    ElementType(4, "uint16", "uint16", 16),
    ElementType(5, "int16", "int16", 16),
    ElementType(6, "int32", "int32", 32),
    ElementType(7, "int64", "int64", 64),
    ElementType(9, "bool", "bool", 8),
    ElementType(10, "float16", "float16", 16),
    ElementType(11, "double", "float64", 64),
    ElementType(12, "uint32", "uint32", 32),
    ElementType(13, "uint64", "uint64", 64),
    ElementType(16, "bfloat16", "bfloat16", 16),
    ElementType(17, "float8e4m3fn", "float8_e4m3fn", 8),
    ElementType(18, "float8e4m3fnuz", "float8_e4m3fnuz", 8),
    ElementType(19, "float8e5m2", "float8_e5m2", 8),
    ElementType(20, "float8e5m2fnuz", "float8_e5m2fnuz", 8),
    ElementType(21, "uint4", "uint4", 4),
    ElementType(22, "int4", "int4", 4),
    ElementType(23, "float4e2m1", "float4_e2m1fn", 4),
    ElementType(24, "float8e8m0", "float8_e8m0fnu", 8),
    ElementType(25, "uint2", "uint2", 2),
    ElementType(26, "int2", "int2", 2),
]
_BY_NUMBER_OR_NAME = {key: row for row in _TYPES for key in (row.number, row.numpy_name)}


def find_type(given: int | DTypeLike) -> ElementType:
    """`given` is a NumPy type, or a number from ONNX's TensorProto."""
    key = given if isinstance(given, int) else numpy.dtype(given).name
    if key not in _BY_NUMBER_OR_NAME:
        raise KilnRuntimeError(f"{key} is not an element type that Kiln has")
    return _BY_NUMBER_OR_NAME[key]
