"""Tensors that are on the device already go in and come out through DLPack."""

import numpy as np
import pytest
from device_tensors import LEGACY_STREAM, OnDevice, download
from graphs import Graph, data, op

import kiln

X = np.arange(-6, 6, dtype="float32").reshape(3, 4)


@pytest.fixture
def add(cuda):
    model = kiln.compile(Graph(op.Add(data("n", 4, name="a"), data("n", 4, name="b"))).model, target=cuda)
    return lambda a, b: next(iter(model.run({"a": a, "b": b}).values()))


def test_outputs_stay_on_the_device_if_an_input_is_there(add):
    a = OnDevice(X)
    np.testing.assert_array_equal(download(add(a, X)), 2 * X)
    assert a.stream == LEGACY_STREAM
    np.testing.assert_array_equal(add(X, X), 2 * X)


def test_a_tensor_that_is_negated_by_a_flag_keeps_its_sign(add):
    lazy, resolved = OnDevice(-X), OnDevice(X)
    lazy.resolve_conj, lazy.resolve_neg = lambda: lazy, lambda: resolved
    np.testing.assert_array_equal(download(add(lazy, X)), 2 * X)


def test_outputs_can_be_fed_back_and_none_is_overwritten(add):
    sums = [OnDevice(X)]
    for _ in range(5):
        sums.append(add(sums[-1], sums[0]))
    for count, total in enumerate(sums[1:], 2):
        np.testing.assert_array_equal(download(total), count * X)


@pytest.mark.emulated
@pytest.mark.parametrize(("offset", "copies"), [(0, 0), (16, 0), (4, 1)])
def test_only_a_misaligned_input_is_copied(add, monkeypatch, tmp_path, offset, copies):
    a, b = OnDevice(X, offset), OnDevice(X)
    monkeypatch.setenv("KILN_EMU_CALLS", str(tmp_path / "calls"))
    total = add(a, b)
    assert (tmp_path / "calls").read_text().count("cuMemcpy") == copies
    np.testing.assert_array_equal(download(total), 2 * X)


def test_an_empty_tensor(add):
    assert download(add(OnDevice(X[:0]), X[:0])).shape == (0, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: OnDevice(np.asfortranarray(X)), "must be dense and row-major"),
        (lambda: OnDevice(X.astype("complex64")), "an element type that Kiln does not have"),
        (lambda: OnDevice(X.astype("int32")), "must be float32, but is int32"),
        (lambda: OnDevice(X, device=1), "is on CUDA device 1, but the model is on device 0"),
    ],
)
def test_unfit_tensors_are_refused(add, make, message):
    with pytest.raises(kiln.Error, match=f"input 'a' .*{message}"):
        add(make(), X)


@pytest.mark.usefixtures("cuda")
def test_nothing_reads_device_memory_on_the_host():
    model = Graph(op.Relu(data(3, 4, name="x"))).model
    with pytest.raises(
        kiln.Error, match="input 'x' is on CUDA device 0, but the model was compiled for 'cpu"
    ):
        kiln.compile(model).run({"x": OnDevice(X)})
    with pytest.raises(kiln.Error, match="input 'x' is on a CUDA device, but is needed on the host"):
        kiln._core.interpret(model, {"x": OnDevice(X)})
