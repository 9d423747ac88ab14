""".npy and .npz files, with NumPy on the other side."""

import struct

import numpy
import onnx
import pytest
import sample_models
from command import Shell
from graphs import Graph, data, op
from numpy.testing import assert_array_equal

VALUES = numpy.arange(24).reshape(2, 3, 4) * 37 % 101


@pytest.fixture
def shell(tmp_path):
    onnx.save(sample_models.identity("float32", VALUES.shape), tmp_path / "copy.onnx")
    return Shell(tmp_path)


@pytest.mark.parametrize("dtype", sample_models.DTYPES)
def test_every_type_in_either_byte_order_and_element_order(shell, dtype):
    onnx.save(sample_models.identity(dtype, VALUES.shape), shell / "copy.onnx")
    shell.output("compile", "copy.onnx")
    expected = VALUES.astype(dtype)
    for byte_order in "<>":
        for element_order in "CF":
            numpy.save(
                shell / "x.npy", expected.astype(expected.dtype.newbyteorder(byte_order), element_order)
            )
            shell.output("run", "copy.kiln", "--input", "x=x.npy", "--output", "y.npy")
            assert_array_equal(numpy.load(shell / "y.npy"), expected, strict=True)
    report = shell.json("run", "copy.kiln", "--input", "x.npy")
    assert report["outputs"][0]["values"] == expected.ravel().tolist()


@pytest.mark.parametrize("shape", [(), (5,), (0, 3)])
@pytest.mark.parametrize("save", [numpy.savez, numpy.savez_compressed])
def test_npz(shell, save, shape):
    onnx.save(sample_models.identity("float32", shape, "in/put"), shell / "copy.onnx")
    x = numpy.full(shape, 2.5, "float32")
    save(shell / "x.npz", **{"in/put": x})
    shell.output("run", "copy.onnx", "--input", "x.npz", "--output", "y.npz")
    assert_array_equal(numpy.load(shell / "y.npz")["y"], x, strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_formats(shell, version):
    with open(shell / "x.npy", "wb") as file:
        numpy.lib.format.write_array(file, VALUES.astype("float32"), version)
    assert shell.json("run", "copy.onnx", "-i", "x.npy")["outputs"][0]["values"] == VALUES.ravel().tolist()


def test_onnx_tensors(shell):
    onnx.save(Graph(op.Sub(data(3, name="a"), data(3, name="b é"))).model, shell / "my modèle.onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(numpy.float32([1, 2, 3]), "b é"), shell / "entrée 1.pb")
    onnx.save_tensor(
        onnx.helper.make_tensor("", onnx.TensorProto.FLOAT, [3], [9, 9, 9]), shell / "unnamed.pb"
    )
    report = shell.json("run", "my modèle.onnx", "-i", "entrée 1.pb", "-i", "a=unnamed.pb")
    assert report["outputs"][0]["values"] == [8, 7, 6]
    assert "so say which this is" in shell.error("run", "my modèle.onnx", "-i", "unnamed.pb", status=2)


def test_onnx_tensor_for_the_only_input(shell):
    contents = onnx.numpy_helper.from_array(VALUES.astype("float32"), "another name").SerializeToString()
    (shell / "x.pb").write_bytes(contents)
    assert shell.json("run", "copy.onnx", "-i", "x.pb")["outputs"][0]["values"] == VALUES.ravel().tolist()
    (shell / "x.pb").write_bytes(contents[:-5])
    assert "x.pb: " in shell.error("run", "copy.onnx", "-i", "x.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(VALUES), shell / "x.pb")
    assert "input 'x' must be float32, but is int64" in shell.error("run", "copy.onnx", "-i", "x.pb")


def npy(header):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "this is not an .npy file"),
        (b"\x93NUMPY\x01", "the file is truncated"),
        (b"\x93NUMPY\x09\x00", "it is in .npy format 9"),
        (npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}") + bytes(7), "the file is truncated"),
        (npy("{'descr': '<f4', 'fortran_order': True, 'shape': (99999999999,)}"), "the file is truncated"),
        (npy("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "its .npy header is malformed"),
        (npy("{'descr': '<f4', 'shape': ()}"), "its .npy header is malformed"),
        (npy("{'descr': '<f4"), "its .npy header is malformed"),
        (npy("{'descr': '|O', 'fortran_order': False, 'shape': ()}"), "its element type '|O' is not"),
        (npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}"), "it holds records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(shell, contents, message):
    (shell / "x.npy").write_bytes(contents)
    assert f"x.npy: {message}" in shell.error("run", "copy.onnx", "--input", "x=x.npy", "--output", "y.npz")


def test_bad_npz(shell):
    x = VALUES.astype("float32")
    numpy.savez(shell / "x.npz", x=x)
    whole = (shell / "x.npz").read_bytes()
    for contents, message in [
        (b"", "this is not an .npz file"),
        (whole[:-30], "this is not an .npz file, or it is truncated"),
        (whole.replace(x.tobytes(), (x + 1).tobytes()), "array 'x': its data is damaged"),
    ]:
        (shell / "x.npz").write_bytes(contents)
        assert f"x.npz: {message}" in shell.error("run", "copy.onnx", "--input", "x.npz")


def test_an_npz_file_that_claims_gigabytes(shell):
    numpy.savez_compressed(shell / "x.npz", x=VALUES.astype("float32"))
    contents = bytearray((shell / "x.npz").read_bytes())
    size = contents.rindex(b"PK\1\2") + 24
    contents[size : size + 4] = (4_000_000_000).to_bytes(4, "little")
    (shell / "x.npz").write_bytes(contents)
    assert "larger than it could hold" in shell.error("run", "copy.onnx", "--input", "x.npz")
