"""libkiln_runtime.so through ctypes.

The declarations are a record of the released ABI: add to them, and never change one to make a test pass.
"""

import ctypes
import enum
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from onnx import helper

PATH = Path(__file__).parents[2] / "build/libkiln_runtime.so.1"
UNKNOWN = -1


class Status(enum.IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    CANNOT_READ = 2
    INVALID_MODEL = 3
    CANNOT_RUN_HERE = 4
    RUN_FAILED = 5
    BUFFER_TOO_SMALL = 6
    OUT_OF_MEMORY = 7


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


def pointers(kind):
    return POINTER(POINTER(kind))


Shape, Texts = POINTER(c_int64), POINTER(c_char_p)
Port = struct(name=c_char_p, dtype=c_int32, rank=c_size_t, shape=Shape, shape_text=Texts)
Dim = struct(name=c_char_p, min=c_int64, max=c_int64)
Info = struct(
    target=c_char_p,
    input_count=c_size_t,
    inputs=pointers(Port),
    output_count=c_size_t,
    outputs=pointers(Port),
    dim_count=c_size_t,
    dims=pointers(Dim),
    state_count=c_size_t,
    states=pointers(Port),
)
Tensor = struct(dtype=c_int32, rank=c_size_t, shape=Shape, byte_size=c_int64, data=c_void_p)
Device = struct(
    kind=c_char_p, number=c_int, name=c_char_p, driver=c_char_p, target_count=c_size_t, targets=Texts
)
DeviceList = struct(device_count=c_size_t, devices=pointers(Device), absence_count=c_size_t, absences=Texts)

FUNCTIONS = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "list_devices": (c_int32, pointers(DeviceList)),
    "set_cache_folder": (c_int32, c_char_p),
    "model_load": (c_int32, c_char_p, c_int, POINTER(c_void_p)),
    "model_load_shared": (c_int32, c_char_p, c_int, POINTER(c_void_p)),
    "model_load_memory": (c_int32, c_void_p, c_size_t, c_int, POINTER(c_void_p)),
    "model_borrow_memory": (c_int32, c_void_p, c_size_t, c_int, POINTER(c_void_p)),
    "model_describe": (c_int32, c_void_p, pointers(Info)),
    "model_free": (None, c_void_p),
    "context_create": (c_int32, c_void_p, POINTER(c_void_p)),
    "context_free": (None, c_void_p),
    "context_set_input": (c_int32, c_void_p, c_char_p, c_int32, Shape, c_size_t, c_void_p, c_size_t),
    "context_set_output": (c_int32, c_void_p, c_char_p, c_void_p, c_size_t),
    "context_infer_shapes": (c_int32, c_void_p),
    "context_run": (c_int32, c_void_p),
    "context_get_output": (c_int32, c_void_p, c_char_p, pointers(Tensor)),
    "context_get_length": (c_int32, c_void_p, POINTER(c_int64)),
    "context_reset": (c_int32, c_void_p),
    "context_truncate": (c_int32, c_void_p, c_int64),
    "context_fork": (c_int32, c_void_p, POINTER(c_void_p)),
    "context_get_state": (c_int32, c_void_p, POINTER(pointers(Tensor))),
    "context_set_state": (c_int32, c_void_p, POINTER(Shape), POINTER(c_void_p), POINTER(c_size_t)),
}


def _declare(library, name, result, *parameters):
    return ctypes.CFUNCTYPE(result, *parameters)((f"kiln_{name}", library))


_library = ctypes.CDLL(str(PATH))
raw = {name: _declare(_library, name, *types) for name, types in FUNCTIONS.items()}


class Failure(Exception):
    def __init__(self, status):
        super().__init__(raw["last_error"]().decode())
        self.status = Status(status)


def call(name, *arguments):
    if status := raw[name](*(each.encode() if isinstance(each, str) else each for each in arguments)):
        raise Failure(status)


def get(name, *arguments):
    """The same, for a function whose last parameter takes its result."""
    result = FUNCTIONS[name][-1]._type_()
    call(name, *arguments, byref(result))
    return result


class Context:
    def __init__(self, source, maker="context_create"):
        self.handle = None
        self.handle = get(maker, source)
        self.inputs = {}

    def __del__(self):
        raw["context_free"](self.handle)

    def set_inputs(self, feeds):
        self.inputs |= feeds
        for name, array in feeds.items():
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            shape = (c_int64 * array.ndim)(*array.shape)
            call("context_set_input", self.handle, name, dtype, shape, array.ndim, array.ctypes, array.nbytes)

    def set_output(self, name, buffer):
        call("context_set_output", self.handle, name, buffer.ctypes, buffer.nbytes)

    def run(self, feeds):
        self.set_inputs(feeds)
        call("context_run", self.handle)

    def tensor(self, name):
        return get("context_get_output", self.handle, name).contents

    def output(self, name):
        return view_of(self.tensor(name))

    def length(self):
        return get("context_get_length", self.handle).value

    def set_state(self, arrays):
        shapes = (Shape * len(arrays))(*((c_int64 * array.ndim)(*array.shape) for array in arrays))
        data = (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        sizes = (c_size_t * len(arrays))(*(array.nbytes for array in arrays))
        call("context_set_state", self.handle, shapes, data, sizes)

    def fork(self):
        return Context(self.handle, "context_fork")


def view_of(tensor):
    """Its elements, where they lie."""
    memory = (ctypes.c_char * tensor.byte_size).from_address(tensor.data)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.dtype)
    return np.frombuffer(memory, dtype).reshape(tensor.shape[: tensor.rank])
