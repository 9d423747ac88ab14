import gc
import multiprocessing
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest
import sample_models
from graphs import Graph, data, op
from numpy.testing import assert_allclose, assert_array_equal
from sample_models import DIGITS, assert_dense_outputs, dense_feeds

import kiln


@pytest.fixture(scope="module")
def dense():
    return kiln.compile(sample_models.dense(), dims={"batch": (1, 4096)}, threads=2)


@pytest.mark.parametrize("source", [str, Path, Path.read_bytes, onnx.load])
def test_compile_takes_every_kind_of_source(tmp_path, source):
    path = tmp_path / "déjà vu.onnx"
    onnx.save(sample_models.dense(), path)
    model = kiln.compile(source(path), shapes={"x": (3, 3), "bias": [3, 2]})
    gc.collect()  # The model must not lean on the source's memory.
    assert_dense_outputs(model.run(dense_feeds(3)), dense_feeds(3))


def test_a_model_describes_itself(dense):
    assert [(port.name, port.dtype, port.shape) for port in dense.inputs] == [
        ("x", numpy.float32, ("batch", 3)),
        ("bias", numpy.float32, ("batch", 2)),
    ]
    assert [port.name for port in dense.outputs] == ["z", "negated"]
    assert (dense.dims, dense.threads) == ({"batch": (1, 4096)}, 2)
    assert repr(dense).startswith("<kiln.Model (x: float32[batch, 3], bias: ")


def test_a_saved_model_runs_every_size(dense, tmp_path):
    dense.save(tmp_path / "a.kiln")
    model = kiln.load(tmp_path / "a.kiln", threads=1)
    (tmp_path / "a.kiln").unlink()
    assert (model.threads, model.target) == (1, dense.target)
    for batch in [1, 3, 7, 17, 77, 197]:
        assert_dense_outputs(model.run(dense_feeds(batch)), dense_feeds(batch))


def test_outputs_are_the_callers():
    model = kiln.compile(sample_models.dense())
    first = model.run(dense_feeds(4))
    second = model.run(types.MappingProxyType(dense_feeds(4)))
    second["z"][...] = 0
    del model
    assert_dense_outputs(first, dense_feeds(4))


@pytest.mark.parametrize("shape", [(), (2, 3), (0, 3)])
@pytest.mark.parametrize("dtype", sample_models.DTYPES)
def test_every_type_goes_in_and_out(dtype, shape):
    x = numpy.random.default_rng(0).integers(1, 100, shape).astype(dtype)
    y = kiln.compile(sample_models.identity(dtype, shape)).run({"x": x})["y"]
    assert_array_equal(y, x, strict=True)
    assert not numpy.shares_memory(x, y)


class Tensor:
    """Speaks DLPack, and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(array):
    return numpy.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def misaligned(array):
    return numpy.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def strided(array):
    return array.repeat(2, axis=1)[:, ::2]


def reversed_in_memory(array):
    return array[::-1].copy()[::-1]


def big_endian(array):
    return array.astype(">f4")


def strided_tensor(array):
    return Tensor(strided(array))


@pytest.mark.parametrize(
    "form",
    [
        read_only,
        misaligned,
        strided,
        reversed_in_memory,
        numpy.asfortranarray,
        big_endian,
        Tensor,
        strided_tensor,
    ],
)
def test_inputs_may_lie_in_memory_in_any_way(dense, form):
    feeds = dense_feeds(5)
    assert_dense_outputs(dense.run({name: form(array) for name, array in feeds.items()}), feeds)


def test_a_run_keeps_no_reference_to_its_inputs(dense):
    feeds = dense_feeds(2)
    before = sys.getrefcount(feeds["x"])
    dense.run(feeds)
    after = sys.getrefcount(feeds["x"])
    assert after == before


def test_many_threads_share_a_model(dense):
    batches = list(range(1, 4096, 17))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda batch: dense.run(dense_feeds(batch)), batches))
    for batch, outputs in zip(batches, results, strict=True):
        assert_dense_outputs(outputs, dense_feeds(batch))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_survives_fork(dense):
    def check():
        assert_dense_outputs(dense.run(dense_feeds(4000)), dense_feeds(4000))

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_the_interpreter_is_reachable():
    feeds = dense_feeds(3)
    z, negated = kiln._core.interpret(sample_models.dense(), feeds)
    assert_dense_outputs({"z": z, "negated": negated}, feeds)


def test_the_digits_example_agrees_with_onnx_runtime():
    feeds = dict(numpy.load(DIGITS / "samples.npz"))
    (expected,) = onnxruntime.InferenceSession(DIGITS / "digits.onnx").run(None, feeds)
    actual = kiln.compile(DIGITS / "digits.onnx").run(feeds)["probabilities"]
    assert_allclose(actual, expected, atol=1e-5)
    assert actual.argmax(axis=1).tolist() == list(range(10))


def test_the_demo_reads_every_digit():
    text = subprocess.check_output([sys.executable, DIGITS / "demo.py"], text=True)
    assert all(f" {digit} (" in text for digit in range(10))


def test_a_large_output_is_the_callers_own_until_it_is_dropped():
    model = kiln.compile(Graph(op.Neg(data("n"))).model)

    def run(value, count=1 << 19):
        [y] = model.run({"x0": numpy.full(count, -value, "float32")}).values()
        return y

    kept = [run(value) for value in (1, 2, 3)]
    address = kept.pop().ctypes.data
    kept.append(run(4))
    assert kept[-1].ctypes.data == address
    kept.append(run(5, 1 << 20))
    model = None
    assert [numpy.unique(y).tolist() for y in kept] == [[1], [2], [4], [5]]
