"""No kernel reads beyond its inputs: each is put against a page that cannot be read."""

import ctypes
import mmap

import numpy as np
import pytest
from graphs import Graph, assert_close, data, op
from sample_kernels import SAMPLES, WINOGRAD

import kiln

PROT_NONE = 0
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array, at_end):
    """A copy that ends just before such a page, or starts just after one."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for guard in (0, page + room):
        assert mprotect(memory.ctypes.data + guard, page, PROT_NONE) == 0
    start = page + room - array.nbytes if at_end else page
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_stays_inside(*outputs, target, sizes=({},)):
    graph = Graph(*outputs)
    compiled = kiln.compile(graph.model, target=target)
    for size in sizes:
        feeds = graph.feeds(**size)
        expected = list(compiled.run(feeds).values())
        for at_end in (False, True):
            moved = {name: guarded(array, at_end) for name, array in feeds.items()}
            assert_close(compiled.run(moved).values(), expected, (0, 0))


def test_every_rule(target):
    assert_stays_inside(*(sample.output() for sample in [*SAMPLES.values(), WINOGRAD]), target=target)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
def test_other_element_sizes(dtype, target):
    x = data(7, 19, dtype=dtype)
    assert_stays_inside(
        op.Add(x, x), op.Transpose(x), op.ReduceMax(x, [0]), op.ReduceMax(x, [1]), target=target
    )


def test_tails_that_only_a_run_decides(target):
    x = data(7, "n")
    outputs = op.Relu(x), op.Softmax(x), op.MatMul(data(3, 7), x), op.MatMul(op.Transpose(x), x)
    assert_stays_inside(*outputs, target=target, sizes=[{"n": n} for n in (1, 3, 17, 77)])
