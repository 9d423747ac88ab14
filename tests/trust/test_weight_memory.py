"""Compiling under a cap on the address space."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from text_models import parse

# A first compile starts the threads, whose stacks and heaps are no part of what is measured.
COMPILE_WITHIN = """if True:
    import kiln, resource, sys
    warm_up, path, room = sys.argv[1:]
    kiln.compile(warm_up)
    cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + int(room)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    try:
        print(kiln.compile(path).memory.weight_bytes)
    except kiln.Error as error:
        print(error)"""


def save_with_zeros(path, text, shapes):
    """The weights lie in a sparse file, which takes no time to write."""
    model, end = parse(text), 0
    for name, shape in shapes.items():
        weight = model.graph.initializer.add(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=f"{path.stem}.data")
        weight.external_data.add(key="offset", value=str(end))
        end += 4 * int(np.prod(shape))
    path.write_bytes(model.SerializeToString())
    with path.with_suffix(".data").open("wb") as data:
        data.truncate(end)
    return end


def save_chain(path, operator, side, count):
    layers = " ".join(f"h{i + 1} = {operator}(h{i}, w{i})" for i in range(count))
    text = f"g (float[1, {side}] h0) => (float[?, ?] h{count}) {{ {layers} }}"
    return save_with_zeros(path, text, {f"w{i}": (side, side) for i in range(count)})


def compile_within(path, room):
    warm_up = path.with_name("warm_up.onnx")
    text = "g (float[8, 8] x) => (y) { p = MatMul(x, x)  s = Softmax(p)  y = MatMul(s, x) }"
    onnx.save(parse(text), warm_up)
    command = [sys.executable, "-c", COMPILE_WITHIN, warm_up, path, str(room)]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("operator", "side", "count"), [("MatMul", 2048, 24), ("MatMul", 384, 640), ("Add", 2048, 24)]
)
def test_the_weights_are_reserved_once(tmp_path, operator, side, count):
    size = save_chain(tmp_path / "m.onnx", operator, side, count)
    assert int(compile_within(tmp_path / "m.onnx", size * 3 // 2)) >= size


def test_a_lack_of_memory_in_a_branch_fails_the_compile(tmp_path):
    text = """g (float[1] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (p) { p = Add(x, w) }, else_branch = b () => (q) { q = Neg(x) }>
    }"""
    size = save_with_zeros(tmp_path / "m.onnx", text, {"w": (1 << 28,)})
    assert "initializer 'w': out of memory" in compile_within(tmp_path / "m.onnx", size // 2)
