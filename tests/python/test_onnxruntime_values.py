"""OrtValue and IOBinding, side by side with ONNX Runtime's."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto
from runtimes import AFFINE, encode, on_both, raises
from text_models import floats

import kiln

SHIFT, SCALE = np.float32([1, 2]), np.float32([3, 4])


@on_both
def test_a_value_shares_a_dense_array(ort):
    x = floats(3, 2)
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.device_name(), value.is_tensor(), value.has_value()) == (
        [3, 2],
        "cpu",
        True,
        True,
    )
    views = [value.numpy(), np.asarray(value), ort.OrtValue.from_dlpack(x).numpy()]
    assert {value.data_ptr(), *(view.ctypes.data for view in views)} == {x.ctypes.data}
    value.update_inplace(floats(2, 3).T)
    assert_array_equal(x, floats(2, 3).T)
    with raises(ort, RuntimeError):
        value.update_inplace(SHIFT)
    assert_array_equal(ort.OrtValue.ortvalue_from_numpy(x.T).numpy(), x.T)
    assert ort.OrtValue.ortvalue_from_numpy(np.array(1.0)).shape() == []


@on_both
def test_a_value_shares_a_capsule(ort):
    x = floats(4)
    ort.OrtValue.from_dlpack(x.__dlpack__()).update_inplace(floats(4, seed=1))
    assert_array_equal(x, floats(4, seed=1))
    assert_array_equal(np.from_dlpack(ort.OrtValue.ortvalue_from_numpy(x)), x)


def test_an_update_does_not_read_one_type_as_another():
    with pytest.raises(kiln.Error, match=r"float32\[2\] cannot be updated from int32\[2\]"):
        kiln.OrtValue.ortvalue_from_numpy(floats(2)).update_inplace(np.int32([1, 2]))


@on_both
@pytest.mark.parametrize("contents", [[1.0], np.array(["a"])], ids=["list", "strings"])
def test_what_is_no_tensor_is_no_value(ort, contents):
    with raises(ort, RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(contents)


@pytest.mark.parametrize(
    "element", [*range(1, 8), *range(9, 14), *range(16, 27), np.float16, np.dtype("int8")]
)
def test_element_types(element):
    def describe(ort):
        value = ort.OrtValue.ortvalue_from_shape_and_type([5, 3], element)
        return value.data_type(), value.element_type(), value.shape(), value.tensor_size_in_bytes()

    assert describe(kiln) == describe(onnxruntime)


@on_both
def test_bits_are_fed_as_bfloat16(ort):
    session = ort.InferenceSession(encode("g (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"))
    bits = SCALE.astype(ml_dtypes.bfloat16).view("uint16")
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    assert session.get_inputs()[0].type == value.data_type() == "tensor(bfloat16)"
    assert_array_equal(session.run_with_ort_values(None, {"x": value})[0].numpy(), SCALE)


def place_of(array, element=np.float32):
    return "cpu", 0, element, array.shape, array.ctypes.data


@on_both
def test_bound_memory_is_read_and_written_by_each_run(ort):
    session = ort.InferenceSession(AFFINE)
    x, shifted, scaled = floats(3, 2), np.zeros((3, 2), "float32"), np.zeros((3, 2), "float32")
    binding = session.io_binding()
    binding.bind_input("x", *place_of(x))
    binding.bind_output("scaled", *place_of(scaled, TensorProto.FLOAT))
    binding.bind_ortvalue_output("shifted", ort.OrtValue.ortvalue_from_numpy(shifted))
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_array_equal([scaled, shifted], [x * SCALE, x + SHIFT])
    assert [value.data_ptr() for value in binding.get_outputs()] == [scaled.ctypes.data, shifted.ctypes.data]


@on_both
def test_a_run_allocates_an_output_and_the_next_reuses_it(ort):
    session, x = ort.InferenceSession(AFFINE), floats(3, 2)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("scaled")
    assert not binding.get_outputs()[0].has_value()
    session.run_with_iobinding(binding)
    (value,), (copied,) = binding.get_outputs(), binding.copy_outputs_to_cpu()
    x += 1
    session.run_with_iobinding(binding)
    assert_array_equal([copied, value.numpy()], [floats(3, 2) * SCALE, x * SCALE])

    # Bound anew, as in a loop that feeds each result back.
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("scaled")
    session.run_with_iobinding(binding)
    assert_array_equal([value.numpy(), *binding.copy_outputs_to_cpu()], [x * SCALE, x * SCALE * SCALE])
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []


@on_both
def test_an_input_and_an_output_share_a_buffer(ort):
    session, state = ort.InferenceSession(AFFINE), np.zeros((3, 2), "float32")
    binding = session.io_binding()
    binding.bind_input("x", *place_of(state))
    binding.bind_output("shifted", *place_of(state))
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_array_equal(state, [3 * SHIFT] * 3)


def test_outputs_are_written_after_every_read_or_not_at_all():
    model = encode("g (float[n, n] x) => (float[n, n] y, float[n, n] z) { y = Transpose(x) z = Neg(x) }")
    session, x = kiln.InferenceSession(model), floats(40, 40)
    binding = session.io_binding()
    binding.bind_input("x", *place_of(x))
    binding.bind_output("y", *place_of(x))
    binding.bind_output("z", *place_of(x[:1]))
    with pytest.raises(
        RuntimeError, match=r"'z' is bound to float32\[1, 40\], but the result is float32\[40, 40\]"
    ):
        session.run_with_iobinding(binding)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu(), [floats(40, 40).T, -floats(40, 40)])


@on_both
def test_an_empty_input_needs_no_memory(ort):
    session = ort.InferenceSession(AFFINE)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [0, 2], 0)
    binding.bind_output("scaled")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]


@on_both
def test_errors_of_binding(ort):
    session, x, out = ort.InferenceSession(AFFINE), floats(3, 2), floats(3, 2)
    with raises(ort, RuntimeError):
        session.io_binding().bind_cpu_input("absent", x)
    with raises(ort, RuntimeError):
        session.io_binding().bind_output("scaled", "cpu", 0, np.float32, [3, 2], 0)
    with raises(ort, ValueError):
        session.io_binding().bind_output("scaled", buffer_ptr=out.ctypes.data)
    with raises(ort, ValueError):
        ort.InferenceSession(AFFINE).run_with_iobinding(session.io_binding())

    for feed, output in [
        (x, None),
        (None, ["scaled"]),
        (x[0], ["scaled"]),
        (x, ["absent"]),
        (x, ["scaled", *place_of(out.reshape(6))]),
        (x, ["scaled", *place_of(out, np.int32)]),
    ]:
        binding = session.io_binding()
        if feed is not None:
            binding.bind_cpu_input("x", feed)
        if output:
            binding.bind_output(*output)
        with raises(ort, RuntimeError):
            session.run_with_iobinding(binding)
