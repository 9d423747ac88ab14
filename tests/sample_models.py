"""Small models for the tests of the command line and of the Python package."""

import ctypes
import struct
from pathlib import Path

import numpy
import onnx
import onnx.parser

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
WEIGHT = numpy.array([[1, 2], [3, -4], [5, 6]], "float32")
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
]


def parse(graph):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18, "custom" : 1]> {graph}')
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    return model


def dense():
    """Two inputs that share a named dimension, a weight, and outputs that are not in alphabetical order."""
    return parse("""
        dense (float[batch, 3] x, float[batch, 2] bias) => (float[batch, 2] z, float[batch, 2] negated)
        <float[3, 2] weight = {1, 2, 3, -4, 5, 6}> {
            product = MatMul(x, weight)
            z = Add(product, bias)
            negated = Neg(bias)
        }""")


def dense_feeds(batch):
    values = numpy.arange(5 * batch, dtype="float32")
    return {"x": values[: 3 * batch].reshape(batch, 3), "bias": values[3 * batch :].reshape(batch, 2)}


def assert_dense_outputs(outputs, feeds):
    assert list(outputs) == ["z", "negated"]
    numpy.testing.assert_array_equal(outputs["z"], feeds["x"] @ WEIGHT + feeds["bias"], strict=True)
    numpy.testing.assert_array_equal(outputs["negated"], -feeds["bias"], strict=True)


def identity(dtype, shape, name="x"):
    element = onnx.helper.np_dtype_to_tensor_dtype(numpy.dtype(dtype))
    x, y = (onnx.helper.make_tensor_value_info(port, element, shape) for port in (name, "y"))
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", [name], ["y"])], "identity", [x], [y])
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 18)])


def unsupported():
    return parse("""
        odd (float[2] x) => (float[2] y) {
            folded = custom.Fold(x)
            y = custom.Spindle(folded)
        }""")


def xxh3(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return function(bytes(data), len(data))


def demand_a_missing_feature(path):
    """Makes a file for x86-64-v2 need 'sse9.9', following the layout that docs/formats.md gives."""
    file = bytearray(path.read_bytes().replace(b"sse4.2", b"sse9.9", 1))
    size_at, program_checksum_at, header_checksum_at, program_at = 16, 24, 64, 72
    (program_size,) = struct.unpack_from("<Q", file, size_at)
    struct.pack_into("<Q", file, program_checksum_at, xxh3(file[program_at : program_at + program_size]))
    struct.pack_into("<Q", file, header_checksum_at, xxh3(file[:header_checksum_at]))
    path.write_bytes(file)
