"""Devices with few image arguments, no 64-bit integers, or kernels that allow only small groups."""

import re
from functools import reduce

import numpy as np
import opencl_names as cl
import pytest
from emitted import emit
from gpu_checks import ADRENO, DESKTOP, check
from graphs import Graph, assert_close, data, given, onnx_runtime, op, weights
from networks import inverted_residual, residual_network
from onnx import TensorProto
from opencl_tools import run_apart, shim

import kiln


def follow_the_hint(graph, device, refusal):
    """The device refuses the model, and runs it once it is compiled as the error says."""
    feeds = graph.feeds()
    with pytest.raises(kiln.Error, match=refusal) as error:
        run_apart(kiln.compile(graph.model, target=ADRENO), feeds, shim(info=device))
    advice = re.search(r"hint: .* target attributes? (\S+)", str(error.value))[1]
    attributes = dict(part.split("=") for part in f"{ADRENO.partition(':')[2]},{advice}".split(","))
    model = kiln.compile(graph.model, target="adreno:" + ",".join(map("=".join, attributes.items())))
    assert_close(run_apart(model, feeds, shim(info=device)).values(), onnx_runtime(graph.model)(feeds))
    return model


def most_images(source):
    heads = re.findall(r"^void \w+\(([^{]*)", source, re.MULTILINE)
    return [max(head.count(access) for head in heads) for access in ("__read_only", "__write_only")]


def sum_of_branches(count):
    x = op.Conv(data(1, 4, 5, 5), weights(4, 4, 1, 1))
    return reduce(op.Add, (op.Conv(x, weights(4, 4, 1, 1)) for _ in range(count)))


def test_tensors_beyond_the_limit_stay_buffers():
    y = sum_of_branches(20)
    assert most_images(emit("source", y, target=f"{ADRENO},max_read_images=128"))[0] > 16
    for attributes, most in [("", 16), (",max_read_images=1", 1)]:
        assert most_images(emit("source", y, target=ADRENO + attributes))[0] == most


def test_a_device_with_few_images():
    device = {cl.MAX_READ_IMAGE_ARGS: 2, cl.MAX_WRITE_IMAGE_ARGS: 1}
    follow_the_hint(Graph(sum_of_branches(4)), device, r"reads \d images and writes \d, .* allows 2 and 1")


def test_a_schedule_that_asks_for_too_many_images():
    a = kiln.placeholder((1, 1, 1, 8, 4), name="a")
    b = kiln.compute(a.shape, lambda *i: a[i] + 1, name="b")
    c = kiln.compute(a.shape, lambda *i: a[i] + 2, name="c")
    s = kiln.Schedule([a], [kiln.compute(a.shape, lambda *i: b[i] * c[i], name="d")])
    for block in "bcd":
        *texels, lanes = s.get_loops(block)
        s.bind(s.fuse(*texels), "blockIdx.x")
        s.vectorize(lanes)
    for block in "bc":
        s.set_scope(block, "texture_activation")
    with pytest.raises(
        kiln.Error, match="reads 2 textures and writes 0, but the target has max_read_images=1"
    ):
        kiln.build(s, target=f"{ADRENO},max_read_images=1")


def test_a_kernel_that_allows_a_smaller_group_than_its_device():
    graph = Graph(op.Softmax(op.MatMul(data(64, 32), weights(32, 700))))
    model = follow_the_hint(graph, {cl.KERNEL_WORK_GROUP_SIZE: 24}, "allows it 24\n")
    assert max(np.prod(launch.group) for launch in model.launches) <= 24


def uses_int64(source):
    return bool(re.search(r"long\d*\b|\dL\b", source))


def picture():
    return data(1, 4, 5, 6)


def average():
    return op.AveragePool(picture(), kernel_shape=[3, 3], pads=[1] * 4)


def attention():
    x = op.LayerNormalization(data(2, 7, 16), weights(16))
    return op.MatMul(op.Softmax(op.MatMul(x, op.Transpose(x, perm=[0, 2, 1]))), x)


WITHOUT_INT64 = {
    "windows": lambda: [average(), op.LpPool(picture(), kernel_shape=[2, 2])],
    "tables": lambda: [
        op.Resize(picture(), None, np.array([1, 1, 1.5, 2], "float32"), mode="linear"),
        op.Gather(data(7, 3), np.array([-1, 2, 6])),
    ],
    "indices": lambda: [op.Gather(data(7, 3), given([-7, 2, 6, -1], "int32"))],
    "samples": lambda: [op.GridSample(picture(), data(1, 3, 3, 2))],
    "steps": lambda: [op.RNN(data(5, 1, 3), weights(1, 4, 3), weights(1, 4, 4), hidden_size=4)],
}


@pytest.mark.parametrize("case", WITHOUT_INT64)
def test_models_that_do_without_int64(case):
    outputs = WITHOUT_INT64[case]()
    assert uses_int64(emit("source", *outputs, target=ADRENO))
    assert not uses_int64(emit("source", *outputs, target=f"{ADRENO},int64=0"))
    check(f"{ADRENO},int64=0", *outputs)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("target", [ADRENO, DESKTOP], ids=["adreno", "desktop"])
def test_networks_do_without_int64(target, precision):
    outputs = (
        residual_network(data(1, 3, 31, 29)),
        inverted_residual(data(1, 12, 9, 9)),
        attention(),
    )
    assert not uses_int64(emit("source", *outputs, target=f"{target},int64=0", precision=precision))
    check(f"{target},int64=0", *outputs, precision=precision, runner=lambda model, feeds, _: model.run(feeds))


def test_seeded_random_numbers_are_the_same_without_int64():
    graph = Graph(op.RandomUniformLike(data(9, 7), seed=3.0))
    with_it, without = (
        kiln.compile(graph.model, target=f"{ADRENO},int64={n}").run(graph.feeds()) for n in (1, 0)
    )
    assert_close(without.values(), with_it.values(), (0, 0))


def test_a_device_without_int64():
    follow_the_hint(
        Graph(average()), {cl.PROFILE: "EMBEDDED_PROFILE"}, "needs 64-bit integers, which the device"
    )


@pytest.mark.parametrize("index", [7, -8, -(2**31)])
def test_the_host_still_learns_of_a_bad_index(index):
    graph = Graph(op.Gather(data(7, 3), given([0, index], "int32")))
    with pytest.raises(kiln.Error, match=f" {index}\\b"):
        kiln.compile(graph.model, target=f"{ADRENO},int64=0").run(graph.feeds())


def test_a_named_dimension_needs_bounds():
    graph, target = Graph(op.Softmax(data("rows", "columns"))), f"{DESKTOP},int64=0"
    with pytest.raises(kiln.UnsupportedError, match=r"may not fit in 32 bits.*\n  hint: fix or bound"):
        kiln.compile(graph.model, target=target)
    model = kiln.compile(graph.model, target=target, dims={"rows": (1, 100), "columns": (1, 1000)})
    feeds = graph.feeds(rows=3, columns=77)
    assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: op.Gather(data(7, 3), given([1, 2], "int64")), "it reads 'x1', which is int64"),
        (lambda: op.Gather(np.array([1, 2**40]), given([1], "int32")), "which is int64"),
        (lambda: op.Cast(data(4), to=TensorProto.INT64), "may not fit in 32 bits"),
        (
            lambda: op.Mul(op.Cast(data(4, dtype="int32"), to=TensorProto.INT64), np.int64(3)),
            "may not fit in 32 bits",
        ),
    ],
)
def test_what_needs_int64_is_refused(make, message):
    with pytest.raises(kiln.UnsupportedError, match=rf"{message}.*no 64-bit integers \(int64=0\)"):
        emit("source", make(), target=f"{ADRENO},int64=0")
