"""Stand-ins for the tensors and the streams of another library that shares the device."""

import ctypes
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from driver_api import CudaError, call, context, make

CUDA = 2
LEGACY_STREAM = 1
NON_BLOCKING = 1


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule: object) -> DLTensor:
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


def on_stream(name: str, stream: int, *arguments: object) -> None:
    with context():
        call(name, c_void_p(stream), *arguments)


def new_stream(device: int = 0) -> int:
    """It is never destroyed, like PyTorch's."""
    with context(device):
        return make("cuStreamCreate", NON_BLOCKING).value


def wait(stream: int) -> None:
    on_stream("cuStreamSynchronize", stream)


def is_idle(stream: int) -> bool:
    try:
        on_stream("cuStreamQuery", stream)
    except CudaError as error:
        assert "not ready" in str(error)
        return False
    return True


@contextmanager
def capturing(stream: int) -> Iterator[None]:
    on_stream("cuStreamBeginCapture_v2", stream, 0)
    try:
        yield
    finally:
        on_stream("cuStreamEndCapture", stream, ctypes.byref(c_void_p()))


class OnDevice:
    """A tensor whose data arrive only if the consumer waits for the stream it names."""

    def __init__(self, array: np.ndarray, offset: int = 0, device: int = 0) -> None:
        self.array, self.dense, self.device = array, np.ascontiguousarray(array), device
        with context():
            self.start = make("cuMemAlloc_v2", c_size_t(max(offset + array.nbytes, 1))).value
            self.address, self.written = self.start + offset, make("cuEventCreate", 0)
            source, size = c_void_p(self.dense.ctypes.data), c_size_t(array.nbytes)
            call("cuMemcpyHtoDAsync_v2", c_uint64(self.address), source, size, c_void_p(LEGACY_STREAM))
            call("cuEventRecord", self.written, c_void_p(LEGACY_STREAM))

    def __del__(self) -> None:
        with context():
            call("cuEventSynchronize", self.written)
            call("cuMemFree_v2", c_uint64(self.start))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CUDA, self.device)

    def __dlpack__(self, *, stream: int = LEGACY_STREAM, **_: object) -> object:
        self.stream = stream
        if stream != LEGACY_STREAM:
            on_stream("cuStreamWaitEvent", stream, self.written, 0)
        # The capsule keeps this tensor alive, as a real one would.
        holder = self.array.view(_Holder)
        holder.tensor = self
        capsule = holder.__dlpack__()
        tensor = tensor_in(capsule)
        tensor.data, tensor.device_type, tensor.device_id = self.address, CUDA, self.device
        return capsule


class _Holder(np.ndarray):
    tensor: OnDevice


def address_of(output: Any) -> int:
    capsule = output.__dlpack__(stream=-1)
    return tensor_in(capsule).data


def queue_download(output: Any, stream: int = LEGACY_STREAM) -> np.ndarray:
    """The array has the values after a wait for the stream. Nothing holds the output meanwhile."""
    assert output.__dlpack_device__() == (CUDA, 0)
    capsule = output.__dlpack__(stream=stream)
    tensor = tensor_in(capsule)
    array = np.empty(tensor.shape[: tensor.ndim], output.dtype)
    with context():
        target, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        call("cuMemcpyDtoHAsync_v2", target, c_uint64(tensor.data), size, c_void_p(stream))
    return array


def download(output: Any, stream: int = LEGACY_STREAM) -> np.ndarray:
    array = queue_download(output, stream)
    wait(stream)
    return array


def calls_of(action: Callable[[], object], folder: Path) -> Counter[str]:
    """How often it makes each call of the emulator's driver."""
    log = folder / "calls"
    log.write_text("")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_EMU_CALLS", str(log))
        action()
    return Counter(log.read_text().splitlines())
