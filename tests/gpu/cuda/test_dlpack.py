"""Tensors that are on the device already go in and come out through DLPack."""

import ctypes

import driver_api
import numpy as np
import pytest
from graphs import Graph, data, op

import kiln

CUDA = 2
LEGACY_STREAM = 1
X = np.arange(-6, 6, dtype="float32").reshape(3, 4)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return DLTensor.from_address(get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


class OnDevice:
    """As another library's tensor, whose data arrive only if the consumer waits for the stream it names."""

    def __init__(self, array, offset=0, device=0):
        self.array, self.dense, self.device = array, np.ascontiguousarray(array), device
        with driver_api.context():
            self.address = driver_api.upload(self.dense, offset)

    def __del__(self):
        with driver_api.context():
            driver_api.wait()

    def __dlpack_device__(self):
        return (CUDA, self.device)

    def __dlpack__(self, *, stream=None, **_):
        self.stream = stream
        capsule = self.array.__dlpack__()
        tensor = tensor_in(capsule)
        tensor.data, tensor.device_type, tensor.device_id = self.address, CUDA, self.device
        return capsule


def download(output):
    assert output.__dlpack_device__() == (CUDA, 0)
    capsule = output.__dlpack__(stream=LEGACY_STREAM)
    tensor = tensor_in(capsule)
    array = np.empty(tensor.shape[: tensor.ndim], "float32")
    with driver_api.context():
        driver_api.queue_download(tensor.data, array)
        driver_api.wait()
    return array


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
