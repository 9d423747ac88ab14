"""ONNX models written as expressions, and a check of Kiln's results for them.

    x = data("batch", 3, 7, 7)
    y = op.Relu(op.Conv(x, weights(8, 3, 3, 3), pads=[1, 1, 1, 1]))
    check(y, sizes=[{"batch": 1}, {"batch": 3}])

An operand is a value, None for one that is left out, or anything else that NumPy takes, which becomes an
initializer. Python's floats become float32. Random numbers come from fixed seeds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.reference
import onnxruntime
from onnx import helper, numpy_helper

import kiln

AWKWARD_SIZES = (1, 3, 7, 17, 77, 197)
OPSET = 21

# Relative and absolute, for values of about unit size.
TOLERANCES = {
    "bfloat16": (2**-7, 2**-7),
    "float16": (4e-3, 2e-3),
    "float32": (1e-4, 1e-5),
    "float64": (1e-10, 1e-12),
}


@dataclass(eq=False)
class Input:
    shape: tuple
    dtype: np.dtype
    draw: Callable
    name: str | None = None


@dataclass(eq=False)
class Weight:
    draw: Callable


@dataclass(eq=False)
class Node:
    op_type: str
    operands: tuple
    attributes: dict
    output_count: int
    name: str | None
    domain: str = ""


@dataclass(eq=False)
class Result:
    node: Node
    position: int


def data(*shape, dtype="float32", between=None, name=None):
    """A random input: standard normal, or uniform in [low, high). A string in `shape` names a dimension."""
    dtype = np.dtype(dtype)

    def draw(rng, extents):
        if dtype.kind == "f":
            return rng.uniform(*between, extents) if between else rng.standard_normal(extents)
        return rng.integers(*(between or {"b": (0, 2), "u": (0, 10), "i": (-9, 10)}[dtype.kind]), extents)

    return Input(shape, dtype, draw, name)


def given(values, dtype=None):
    """An input that is fed these values."""
    array = _as_array(values) if dtype is None else np.array(values, dtype)
    return Input(array.shape, array.dtype, lambda *_: array)


def weights(*shape, dtype="float32", between=None):
    """A random initializer: uniform in [low, high), or scaled so that a layer keeps its input's size."""

    def draw(rng):
        if between:
            return np.asarray(rng.uniform(*between, shape), dtype)
        return np.asarray(rng.standard_normal(shape) / math.sqrt(math.prod(shape[1:])), dtype)

    return Weight(draw)


class _Operators:
    """`op.Name(*operands, **attributes)` is the node's output; with `outputs=N`, a list of them."""

    def __init__(self, domain):
        self._domain = domain

    def __getattr__(self, op_type):
        def apply(*operands, outputs=None, name=None, domain=self._domain, **attributes):
            node = Node(op_type, operands, attributes, outputs or 1, name, domain)
            return [Result(node, i) for i in range(outputs)] if outputs else Result(node, 0)

        return apply


op = _Operators("")
microsoft = _Operators("com.microsoft")


def _as_array(values):
    array = np.asarray(values)
    is_python_float = array.dtype == np.float64 and not isinstance(values, np.ndarray | np.generic)
    return array.astype(np.float32) if is_python_float else array


class Graph:
    """The model that computes `outputs`."""

    def __init__(self, *outputs, opset=OPSET):
        self._rng = np.random.default_rng(0)
        self._proto = onnx.GraphProto(name="test")
        self._names = {}
        self._inputs = {}
        self._proto.output.extend(helper.make_empty_tensor_value_info(self._name(y)) for y in outputs)
        domains = sorted({node.domain for node in self._proto.node} - {""})
        opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
        self.model = helper.make_model(self._proto, opset_imports=opsets, ir_version=10)

    def feeds(self, **sizes):
        """An array for each input, with these sizes for the named dimensions."""
        rng = np.random.default_rng(1)
        return {
            name: np.asarray(x.draw(rng, [sizes.get(extent, extent) for extent in x.shape]), x.dtype)
            for name, x in self._inputs.items()
        }

    def _name(self, value):
        if value is None:
            return ""
        if isinstance(value, Result):
            return f"{self._name(value.node)}_{value.position}"
        if id(value) not in self._names:
            self._names[id(value)] = self._add(value)
        return self._names[id(value)]

    def _add(self, value):
        if isinstance(value, Node):
            inputs = [self._name(operand) for operand in value.operands]
            name = value.name or f"{value.op_type.lower()}{len(self._proto.node)}"
            outputs = [f"{name}_{i}" for i in range(value.output_count)]
            self._proto.node.append(
                helper.make_node(
                    value.op_type, inputs, outputs, name, domain=value.domain or None, **value.attributes
                )
            )
        elif isinstance(value, Input):
            name = value.name or f"x{len(self._inputs)}"
            self._inputs[name] = value
            element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
            self._proto.input.append(helper.make_tensor_value_info(name, element_type, value.shape))
        else:
            name = f"w{len(self._proto.initializer)}"
            array = value.draw(self._rng) if isinstance(value, Weight) else _as_array(value)
            self._proto.initializer.append(numpy_helper.from_array(array, name))
        return name


def saved(output, folder):
    """The path of an ONNX file of the graph that computes `output`."""
    onnx.save(Graph(output).model, folder / "model.onnx")
    return folder / "model.onnx"


def onnx_runtime(model):
    """A function from feeds to ONNX Runtime's outputs. Its optimiser, which has faults of its own, is off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def assert_close(actual, expected, tolerance=None, what="Kiln"):
    """Compares lists of arrays: shapes, types, integers and booleans exactly, and NaN as equal to NaN."""
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        label = f"output {position} of {what}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), label
        if want.dtype.name in TOLERANCES:
            rtol, atol = tolerance or TOLERANCES[want.dtype.name]
            np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), rtol, atol, err_msg=label)
        elif want.dtype.kind in "fV":
            np.testing.assert_array_equal(got.astype("f"), want.astype("f"), err_msg=label)
        else:
            np.testing.assert_array_equal(got, want, err_msg=label)


def check(*outputs, opset=OPSET, sizes=({},), oracle=None, tolerance=None, **options):
    """Compiles once, and at each of `sizes` holds the interpreter and the compiled code to ONNX Runtime.

    `oracle`, a function from the input arrays to the list of outputs, takes ONNX Runtime's place.
    `options` go to `kiln.compile`.
    """
    graph = Graph(*outputs, opset=opset)
    reference = (lambda feeds: oracle(*feeds.values())) if oracle else onnx_runtime(graph.model)
    compiled = kiln.compile(graph.model, **options)
    for size in sizes:
        feeds = graph.feeds(**size)
        expected = [np.asarray(array) for array in reference(feeds)]
        assert_close(
            kiln._core.interpret(graph.model, feeds), expected, tolerance, f"the interpreter at {size}"
        )
        assert_close(compiled.run(feeds).values(), expected, tolerance, f"the compiled code at {size}")


def each(**sizes):
    """`each(h=[1, 3], w=[7, 5])` is [{"h": 1, "w": 7}, {"h": 3, "w": 5}]."""
    return [dict(zip(sizes, values, strict=True)) for values in zip(*sizes.values(), strict=True)]


def check_by_reference(*outputs, opset=OPSET, **options):
    """`check` against ONNX's reference evaluator, for what ONNX Runtime lacks or gets wrong."""
    evaluator = onnx.reference.ReferenceEvaluator(Graph(*outputs, opset=opset).model)

    def oracle(*arrays):
        return evaluator.run(None, dict(zip(evaluator.input_names, arrays, strict=True)))

    check(*outputs, opset=opset, oracle=oracle, **options)
