"""Copies that run several steps ahead, and the shared memory that they take."""

import re

import numpy as np
import pytest
from emitted import emit
from gpu_checks import CUDA
from graphs import Graph, assert_close, data, op, weights

import kiln

PRODUCTS = {
    "large": op.MatMul(data(4096, 4096, dtype="float16"), data(4096, 4096, dtype="float16")),
    "one sentence": op.MatMul(data(128, 768, dtype="float16"), weights(768, 3072, dtype="float16")),
    "convolution": op.Conv(
        op.Conv(data(1, 8, 28, 28, dtype="float16"), weights(128, 8, 1, 1, dtype="float16")),
        weights(128, 128, 3, 3, dtype="float16"),
        pads=[1] * 4,
    ),
}


def main_loops(source):
    """The bodies of the loops that start copies and multiply matrices."""
    loops = re.findall(r"^( +)#pragma unroll 1\n\1for .*\n((?:\1 .*\n)+)", source, re.MULTILINE)
    return [body for _, body in loops if "kiln_mma(" in body]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_main_loop_has_one_barrier_and_leaves_copies_in_flight(product, arch):
    loop = main_loops(emit("source", PRODUCTS[product], target=f"cuda:arch={arch}"))[-1]
    assert loop.count("__syncthreads") == 1
    assert re.findall(r"await_copies\(lag<(\d)>", loop) in (["1"], ["2"])


def product_of(rows, depth, columns):
    """Of small whole numbers, so that it is exact."""
    graph = Graph(op.MatMul(data(rows, depth, dtype="float16"), data(depth, columns, dtype="float16")))
    feeds = {name: array.clip(-1, 1).round() for name, array in graph.feeds().items()}
    return (
        graph.model,
        feeds,
        np.matmul(*(array.astype("float32") for array in feeds.values())).astype("float16"),
    )


@pytest.mark.parametrize("depth", [8, 72, 136, 264, 1000])
def test_fewer_and_more_steps_than_stages(depth, cuda):
    source, feeds, expected = product_of(130, depth, 136)
    model = kiln.compile(source, target=f"{CUDA},units=1")
    assert_close(model.run(feeds).values(), [expected], (0, 0))


def test_more_than_a_kernel_may_declare(cuda):
    source, feeds, expected = product_of(128, 512, 128)
    model = kiln.compile(source, target="cuda:arch=sm_80,units=1")
    assert max(launch.shared_bytes for launch in model.launches) > 48 << 10
    for _ in ("launched", "replayed"):
        assert_close(model.run(feeds).values(), [expected], (0, 0))
