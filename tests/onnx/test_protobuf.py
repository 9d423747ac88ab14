"""Encodings that protobuf allows and its own writers seldom make. Its own reader says what each means."""

import numpy as np
import onnx
import pytest
from graphs import assert_close, onnx_runtime
from onnx import helper, numpy_helper
from text_models import floats, parse

import kiln

MODEL = parse(
    "g (float[2, 3] x) => (float[2, 3] y) <float[3] w = {1, 2, 3}> { t = Mul(x, w) y = Softmax<axis = 0>(t) }"
)
FEEDS = {"x": floats(2, 3)}
# Field numbers.
GRAPH, OPSET, NODE, INITIALIZER, INPUT = 7, 8, 1, 5, 11


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, *parts):
    payload = b"".join(part if isinstance(part, bytes) else part.SerializeToString() for part in parts)
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def group(number, contents):
    return varint(number << 3 | 3) + contents + varint(number << 3 | 4)


def without(path, name):
    model = onnx.load_from_string(MODEL.SerializeToString())
    (model.graph if path == "graph" else model).ClearField(name)
    return model.SerializeToString()


def split_input():
    first, second = (helper.make_tensor_type_proto(1, shape) for shape in ([2], [3]))
    return field(INPUT, onnx.ValueInfoProto(name="x", type=first), onnx.ValueInfoProto(type=second))


def split_constant():
    head = onnx.AttributeProto(
        name="value", type=onnx.AttributeProto.TENSOR, t=onnx.TensorProto(dims=[3], float_data=[4])
    )
    tail = onnx.AttributeProto(t=onnx.TensorProto(data_type=1, float_data=[5, 6]))
    return field(NODE, helper.make_node("Constant", [], ["w"]), field(5, head, tail))


WHOLE = MODEL.SerializeToString()
STALE = numpy_helper.from_array(np.float32([9, 9, 9]), "w")
FILES = {
    "a graph in two parts": without("graph", "node")
    + b"".join(field(GRAPH, field(NODE, node)) for node in MODEL.graph.node),
    "a type in two parts": without("graph", "input") + field(GRAPH, split_input()),
    "a tensor in two parts": without("graph", "initializer") + field(GRAPH, split_constant()),
    "raw data twice": without("graph", "initializer")
    + field(GRAPH, field(INITIALIZER, STALE, onnx.TensorProto(raw_data=floats(3).tobytes()))),
    "a version twice": without("model", "opset_import")
    + field(OPSET, helper.make_opsetid("", 3), onnx.OperatorSetIdProto(version=21)),
    "unknown groups": group(99, field(GRAPH, b"junk") + group(5, b"\x08\x01"))
    + WHOLE
    + field(GRAPH, group(1000, b"")),
}


@pytest.mark.parametrize("file", FILES.values(), ids=FILES)
def test_it_reads_as_protobuf_does(file):
    assert_close(kiln.compile(file).run(FEEDS).values(), onnx_runtime(onnx.load_from_string(file))(FEEDS))


@pytest.mark.parametrize(
    "tail", [group(9, b"")[:1], group(9, b"")[1:], group(9, b"")[:1] + group(10, b"")[1:]]
)
def test_a_group_that_does_not_close_is_damage(tail):
    with pytest.raises(kiln.Error, match="truncated or damaged"):
        kiln.compile(WHOLE + tail)


def with_sparse_weight(indices, as_node):
    values = numpy_helper.from_array(np.float32([1, 2, 3]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    model = onnx.load_from_string(without("graph", "initializer"))
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("as_node", [True, False])
@pytest.mark.parametrize("indices", [[0, 4, 5], [[0, 1], [1, 0], [1, 2]]])
def test_sparse_tensors(indices, as_node):
    model = with_sparse_weight(indices, as_node)
    assert_close(kiln.compile(model).run(FEEDS).values(), onnx_runtime(model)(FEEDS))


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([0, 1, 6], "index 6 is outside the range 0 to 5"),
        ([[0, 0], [0, 3], [1, 1]], "index 3 is outside"),
        ([0, 1], "has 3 values"),
    ],
)
def test_bad_sparse_indices(indices, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.compile(with_sparse_weight(indices, False))
