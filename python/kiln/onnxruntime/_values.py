"""OrtValue: a tensor whose memory the caller and a session share."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy
from numpy.typing import DTypeLike, NDArray

from kiln.onnxruntime._errors import KilnRuntimeError, KilnTypeError, refuse
from kiln.onnxruntime._memory import OrtMemoryInfo, require_host
from kiln.onnxruntime._types import find_type

# The name `numpy` is a method inside OrtValue.
Array: TypeAlias = NDArray[Any]
# A tensor, a sequence, or an optional that is absent.
Contents: TypeAlias = Array | list[Array] | None

_DLPACK_HOST = (1, 0)


class _Bytes:
    """Memory at an address, in a form that NumPy takes. It keeps `owner` alive."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
        }
        self._owner = owner


class _Capsule:
    """A bare DLPack capsule, in a form that NumPy takes."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule


def _checked(shape: Sequence[int]) -> tuple[int, ...]:
    if any(extent < 0 for extent in shape):
        raise KilnRuntimeError(f"the shape {list(shape)} has a negative extent")
    return tuple(map(int, shape))


def view_of(address: int, element_type: int | DTypeLike, shape: Sequence[int], owner: object = None) -> Array:
    """The dense tensor at an address, which may be written."""
    element, shape = find_type(element_type), _checked(shape)
    element.require_whole_bytes()
    size = math.prod(shape) * element.dtype.itemsize
    if size == 0:
        return numpy.empty(shape, element.dtype)
    if address == 0:
        raise KilnRuntimeError(f"a tensor of the shape {list(shape)} cannot be at a null pointer")
    return numpy.asarray(_Bytes(int(address), size, owner)).view(element.dtype).reshape(shape)


def _dense(array: Array) -> Array:
    """The array itself if it is row-major and in this machine's byte order, and otherwise a copy."""
    if not isinstance(array, numpy.ndarray):
        raise KilnRuntimeError(f"an OrtValue is made from a NumPy array, not {type(array).__name__}")
    return numpy.asarray(array, find_type(array.dtype).dtype, order="C")


class OrtValue:
    """A tensor in host memory. One that a run returns may also be a sequence, or an absent optional."""

    def __init__(self, contents: Contents, dtype: DTypeLike | None = None) -> None:
        """`dtype` is that of a sequence's elements, which an empty one cannot tell."""
        self._contents = contents
        self._dtype = contents.dtype if isinstance(contents, numpy.ndarray) else dtype

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """It shares the memory of a dense array, and copies any other."""
        require_host(device_type)
        return cls(_dense(numpy_obj))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """The same bits as another type of that size, such as uint16 as bfloat16."""
        element, data = find_type(onnx_element_type), _dense(data)
        element.require_whole_bytes()
        if data.itemsize != element.dtype.itemsize:
            raise KilnRuntimeError(f"{data.dtype} cannot be read as {element.name}, which has another size")
        return cls(data.view(element.dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """A new tensor of zeros."""
        require_host(memory_info.name if memory_info else device_type)
        return cls(numpy.zeros(_checked(shape), find_type(element_type).dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """It shares the memory of a dense tensor, or of a capsule."""
        if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] != _DLPACK_HOST[0]:
            require_host(str(getattr(data, "device", "GPU")))
        if hasattr(data, "resolve_neg"):
            # PyTorch may keep a negation as a flag, which DLPack drops.
            data = data.resolve_neg()
        array = numpy.from_dlpack(data if hasattr(data, "__dlpack__") else _Capsule(data))
        if not array.flags.c_contiguous:
            raise KilnRuntimeError("an OrtValue must be dense and row-major\n  hint: make it contiguous")
        # A capsule cannot say that it may be written, so NumPy assumes that it may not.
        return cls(
            array
            if hasattr(data, "__dlpack__")
            else view_of(array.ctypes.data, array.dtype, array.shape, array)
        )

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: object) -> NoReturn:
        """Refused."""
        refuse("sparse inputs or outputs", "use a dense array")

    def as_sparse_tensor(self) -> NoReturn:
        """Refused."""
        refuse("sparse inputs or outputs", "use a dense array")

    def has_value(self) -> bool:
        """False for an absent optional, and for a bound output before its first run."""
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, numpy.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """Its number in ONNX's TensorProto."""
        if self._dtype is None:
            raise KilnRuntimeError("this OrtValue holds nothing, so it has no type")
        return find_type(self._dtype).number

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        tensor = f"tensor({find_type(self.element_type()).name})"
        return f"seq({tensor})" if self.is_tensor_sequence() else tensor

    def data_ptr(self) -> int:
        """The address of its first element."""
        find_type(self.element_type()).require_whole_bytes()
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return (self.numpy().size * find_type(self.element_type()).bits + 7) // 8

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies in as many elements as it has, of its own type."""
        if not isinstance(data, numpy.ndarray | OrtValue):
            raise KilnTypeError(f"the data must be a NumPy array or an OrtValue, not {type(data).__name__}")
        source, own = _dense(numpy.asarray(data)), self.numpy()
        if (source.size, source.dtype) != (own.size, own.dtype):
            raise KilnRuntimeError(
                f"an OrtValue of {describe(own)} cannot be updated from {describe(source)}"
            )
        own[...] = source.reshape(own.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return numpy.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_HOST

    def numpy(self) -> Array:
        """An array that shares its memory."""
        if not isinstance(self._contents, numpy.ndarray):
            held = "a sequence" if self.has_value() else "nothing"
            raise KilnRuntimeError(f"this OrtValue holds {held}, not a tensor")
        return self._contents.view()


def describe(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    """Copies each value of `src` into its partner in `dst`."""
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
