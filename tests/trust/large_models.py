"""Models that are too large, too deep or too long, or that come close."""

import numpy as np
from graphs import Graph, data, op
from onnx import AttributeProto, TensorProto, helper
from onnx.helper import make_node
from text_models import parse


def untyped(*names):
    return [helper.make_empty_tensor_value_info(name) for name in names]


def model_of(nodes, shape=(4,), functions=()):
    """The nodes compute "y" from "x", which is float32, and from the boolean "c"."""
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, shape),
        helper.make_tensor_value_info("c", TensorProto.BOOL, []),
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    graph = helper.make_graph(nodes, "large", inputs, untyped("y"))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def constant(name, values):
    array = np.asarray(values)
    tensor = helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.flat)
    return make_node("Constant", [], [name], value=tensor)


def links(length, steps, first="x", last="y"):
    """A chain that takes the steps in turn. Each is an operator and its further operands."""
    names = [first, *(f"{last}{i}" for i in range(1, length)), last]
    cycle = (steps[i % len(steps)] for i in range(length))
    return [make_node(kind, [names[i], *more], [names[i + 1]]) for i, (kind, *more) in enumerate(cycle)]


def branch(node):
    return helper.make_graph([node], "branch", [], untyped(node.output[0]))


def nested_ifs(depth):
    """Built from the outside in, since protobuf refuses to copy a message that is this deep."""
    model = model_of([])
    graph = model.graph
    for level in range(depth):
        otherwise = branch(make_node("Neg", ["x"], [f"e{level}"]))
        graph.node.append(make_node("If", ["c"], [graph.output[0].name], else_branch=otherwise))
        graph = graph.node[0].attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        graph.output.extend(untyped(f"t{level}"))
    graph.node.append(make_node("Abs", ["x"], [graph.output[0].name]))
    return model


def nested_growing_loops(depth):
    """Each loop's state grows, so each body is imported twice for every import of the one around it."""
    model = model_of([constant("two", 2)])
    graph, result = model.graph, "y"
    for level in range(depth):
        graph.node.append(make_node("Loop", ["two", "", "x"], [result]))
        body = graph.node[-1].attribute.add(name="body", type=AttributeProto.GRAPH).g
        body.input.extend(untyped(f"i{level}", f"go{level}", f"s{level}"))
        body.output.extend(untyped(f"go{level}", f"next{level}"))
        graph, result = body, f"inner{level}"
        graph.node.append(make_node("Concat", [f"s{level}", result], [f"next{level}"], axis=0))
    graph.node.append(make_node("Abs", ["x"], [result]))
    return model


def nested_calls(depth, calls_each):
    def function(level):
        callee = f"F{level + 1}" if level + 1 < depth else "Neg"
        body = links(calls_each, [(callee,)])
        for node in body:
            node.domain = "" if callee == "Neg" else "local"
        return helper.make_function("local", f"F{level}", ["x"], ["y"], body, [helper.make_opsetid("", 21)])

    return model_of([make_node("F0", ["x"], ["y"], domain="local")], functions=map(function, range(depth)))


def graph_passed_down(depth):
    """Each function puts the graph that it is given in both branches of an If, and passes that on."""
    head = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    twice = "If<then_branch: graph = @g, else_branch: graph = @g>(c)"
    functions = [
        f"{head} F{i} <g> (c) => (y) {{ y = local.F{i + 1}<g = b () => (z) {{ z = {twice} }}>(c) }}"
        for i in range(depth)
    ]
    return parse(f"""
        m (bool c) => (float y) {{ y = local.F0<g = b () => (z) {{ z = Constant<value_float = 1.0>() }}>(c) }}
        {" ".join(functions)} {head} F{depth} <g> (c) => (y) {{ y = {twice} }}""")


def ones(*shape):
    return op.Expand(np.float32(1), list(shape))


def with_initializer_shape(*shape):
    model = Graph(op.Neg(np.zeros(0, "float32"))).model
    model.graph.initializer[0].dims[:] = shape
    return model


def product_with(weights, rows):
    return Graph(op.MatMul(data(1, rows), weights)).model


def counting(*shape):
    """A constant whose elements all differ, made by a few nodes."""
    count = np.float32(np.prod(shape, dtype="float64"))
    return op.Reshape(op.Range(np.float32(0), count, np.float32(1)), list(shape))
