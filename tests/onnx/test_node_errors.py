"""Nodes that are invalid, and nodes that are valid but not supported."""

import re

import numpy as np
import onnx
import pytest
from graphs import Graph, data, op, weights
from onnx import TensorProto, helper

import kiln

IMAGE = data(1, 32, 7, 7)
MATRIX = data(3, 7)

INVALID = [
    (op.Conv(IMAGE, weights(8, 32, 3)), "the weight must have rank 4, but has the shape [8, 32, 3]"),
    (op.Conv(IMAGE, weights(9, 16, 1, 1), group=2), "the weight's 9 channels do not divide into 2 groups"),
    (op.Conv(IMAGE, weights(8, 32, 1, 1), weights(7)), "the bias has 7 elements, but there are 8 channels"),
    (op.Conv(IMAGE, weights(8, 32, 1, 1), strides=[0, 1]), "the strides [0, 1] must lie between 1 and"),
    (op.Conv(IMAGE, weights(8, 32, 1, 1), kernel_shape=[3, 3]), "but the weight's kernel is [1, 1]"),
    (op.Conv(IMAGE), "input 1 is missing"),
    (
        op.MaxPool(IMAGE, kernel_shape=[9, 9]),
        "the window spans 9 cells along 'h', but the padded input has 7",
    ),
    (op.MaxPool(IMAGE), "the attribute 'kernel_shape' is missing"),
    (op.MatMul(MATRIX, MATRIX), "[3, 7] has 7 columns, but the right operand [3, 7] has 3 rows"),
    (op.Gemm(MATRIX, weights(7, 2), weights(3)), "C has the shape [3], which does not broadcast to [3, 2]"),
    (op.Add(MATRIX, weights(3)), "the shapes [3, 7] and [3] do not broadcast"),
    (op.Add(MATRIX, 1), "the operands must have one type, but are float32 and int64"),
    (op.Relu(MATRIX, MATRIX), "the operator takes no input 1"),
    (op.Softmax(MATRIX, axis=2), "there is no axis 2 in a tensor of rank 2"),
    (op.Softmax(MATRIX, axis=1.0), "the attribute 'axis' has the wrong type"),
    (op.Reshape(MATRIX, [2, -1]), "the shapes [3, 7] and [2, -1] differ in their number of elements"),
    (op.Reshape(MATRIX, [-1, -1]), "has -1 more than once"),
    (op.Transpose(MATRIX, perm=[0, 0]), "name axis 0 twice"),
    (op.Squeeze(MATRIX, [0]), "axis 0 of the shape [3, 7] is not 1"),
    (op.Concat(MATRIX, data(2, 2), axis=0), "the shapes [3, 7] and [2, 2] differ in more than axis 0"),
    (op.Split(MATRIX, [1, 1], outputs=2)[0], "the lengths [1, 1] do not add up to the 3 cells of axis 0"),
    (op.Slice(MATRIX, [0], [1], [0], [0]), "the step of a slice must not be 0"),
    (op.Gather(MATRIX, MATRIX), "the indices must be integers, but are float32"),
    (op.Pad(MATRIX, [-4, 0, 0, 0]), "the pads remove more than the 3 cells of axis 0"),
    (op.Pad(MATRIX, [1 - 2**63, 0, 1 - 2**63, 0]), "the pads remove more than the 3 cells of axis 0"),
    (op.Split(MATRIX, [2**63 - 1, 2**63 - 1, 5], outputs=3)[2], "does not fit axis 0"),
    (op.MaxPool(IMAGE, kernel_shape=[5, 1], dilations=[2**62, 1]), "must lie between 1 and"),
    (op.Clip(MATRIX, [0.0, 1.0]), "must have one element, but has the shape [2]"),
    (op.TopK(MATRIX, [8], outputs=2)[0], "cannot take 8 of the 7 elements along axis -1"),
    (op.ScatterElements(MATRIX, [[0, 1]], [[1.0]]), "the updates must have the shape [1, 2]"),
    (op.ScatterND(MATRIX, [[0, 1, 2]], [1.0]), "the index tuples have 3 entries, but the input has 2 axes"),
    (
        op.TensorScatter(IMAGE, data(1, 32, 8, 7)),
        "the update has 8 cells along axis -2, but there is room for 7",
    ),
    (op.ReverseSequence(MATRIX, [1, 2]), "the lengths must have the shape [7]"),
    (op.GridSample(IMAGE, data(1, 2, 2, 3)), "the grid must have the shape [1, 2, 2, 2]"),
    (op.RoiAlign(IMAGE, data(2, 5), [0, 0]), "the boxes must have the shape [2, 4]"),
    (op.Col2Im(data(1, 4, 5), [3, 3], [2, 2]), "the input must have the shape [1, 4, 4]"),
    (op.DeformConv(IMAGE, weights(8, 32, 1, 1), IMAGE), "the offsets must have the shape [1, 2, 7, 7]"),
]

UNSUPPORTED = [
    (op.Cast(MATRIX, to=TensorProto.COMPLEX64), "the element type complex64 is not supported"),
    (op.Constant(value_string="text"), "strings are not supported: node 'constant0'"),
    (op.Relu(MATRIX, leak=0.5), "the attribute 'leak' is not supported"),
    (op.Pad(MATRIX, [0, 0, 1, 1], mode="spiral"), "the attribute 'mode' is 'spiral'"),
    (op.BatchNormalization(MATRIX, *[weights(7)] * 4, training_mode=1), "training mode"),
]


def assert_raises(kind, model, message):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        kiln.compile(model)
    assert caught.type is kind or (kind, caught.type) == (kiln.Error, kiln.MalformedModelError)


@pytest.mark.parametrize(("output", "message"), INVALID, ids=[output.node.op_type for output, _ in INVALID])
def test_invalid_node(output, message):
    assert_raises(kiln.Error, Graph(output).model, message)


@pytest.mark.parametrize(
    ("output", "message"), UNSUPPORTED, ids=[output.node.op_type for output, _ in UNSUPPORTED]
)
def test_unsupported_node(output, message):
    assert_raises(kiln.UnsupportedError, Graph(output).model, message)


def test_message_names_the_file_and_the_node(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(Graph(op.Conv(IMAGE, weights(8, 64, 1, 1), name="/layer1/Conv")).model, path)
    message = f"{path}: node '/layer1/Conv' (Conv): the weight has 64 input channels, but the input has 32"
    assert_raises(kiln.Error, path, message)


def test_all_unsupported_operators_are_listed_at_once():
    y = op.Relu(
        op.Warp(op.Fold(op.Warp(MATRIX, name="a"), name="b"), name="c"), domain="com.example", name="d"
    )
    message = (
        "unsupported operators: Fold (node 'b'), Warp (node 'a' and 1 more), com.example.Relu (node 'd')"
    )
    assert_raises(kiln.UnsupportedError, Graph(y).model, message)


@pytest.mark.parametrize("opset", [6, 99])
def test_opset_out_of_range(opset):
    assert_raises(kiln.UnsupportedError, Graph(op.Relu(MATRIX), opset=opset).model, f"opset {opset} is not")


def test_inputs_of_unsupported_types():
    model = Graph(op.Identity(data(3, dtype=np.complex64))).model
    assert_raises(kiln.UnsupportedError, model, "input 'x0': the element type complex64 is not supported")
    model.graph.input[0].type.CopyFrom(
        helper.make_map_type_proto(TensorProto.INT64, model.graph.input[0].type)
    )
    assert_raises(kiln.UnsupportedError, model, "input 'x0' is not a tensor")
