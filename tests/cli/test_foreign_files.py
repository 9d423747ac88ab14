"""What people mistake for a model is named, with what to do."""

import io
import pickle
import zipfile

import numpy
import onnx
import pytest
import sample_models
from command import Shell
from graphs import Graph, data, op

import kiln

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 1000\n".encode()
TORCH_MAGIC = 0x1950A86A20F9469CFC6C


def archive(**entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as writer:
        for name, size in entries.items():
            writer.writestr(name, bytes(size))
    return file.getvalue()


FILES = {
    "lfs": (LFS_POINTER, "git lfs pull"),
    "ort": (b"\x14\0\0\0ORTM" + bytes(64), "ONNX Runtime's own .ort format"),
    "checkpoint": (archive(**{"m/data.pkl": 9, "m/data/0": 3 << 20}), "torch.export.export"),
    "torchscript": (archive(**{"m/data/0": 3 << 20, "m/data.pkl": 9}), "torch.export.export"),
    "old checkpoint": (pickle.dumps(TORCH_MAGIC, 2) + pickle.dumps({}, 2), "torch.export.export"),
    "framed checkpoint": (pickle.dumps(TORCH_MAGIC, 4) + pickle.dumps({}, 4), "torch.export.export"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_foreign_file_is_named(tmp_path, kind):
    contents, words = FILES[kind]
    for name in ("m.onnx", "m.kiln"):
        (tmp_path / name).write_bytes(contents)
        message = Shell(tmp_path).error("run", name)
        assert message.startswith(f"error: {name}: ")
        assert words in message
    with pytest.raises(kiln.Error, match=words):
        kiln.compile(contents)


def test_a_model_that_only_looks_like_one_compiles():
    model = sample_models.dense()
    model.producer_name = "ORTModule"
    assert model.SerializeToString()[4:8] == b"ORTM"
    assert kiln.compile(model).inputs


@pytest.mark.parametrize("size", [4, 4000], ids=["within the pointer", "beyond it"])
def test_external_data_that_is_a_pointer(tmp_path, size):
    model = Graph(op.Add(data(size), numpy.arange(size, dtype="float32"))).model
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "m.data").write_bytes(LFS_POINTER)
    assert "m.data: this is a Git LFS pointer" in Shell(tmp_path).error("compile", "m.onnx")


@pytest.mark.parametrize("option", ["--input in.npz", "--input x=x.npy", "--input x.pb", "--value x=x.npy"])
def test_an_input_that_is_a_pointer(tmp_path, option):
    onnx.save(sample_models.dense(), tmp_path / "m.onnx")
    for name in ("in.npz", "x.npy", "x.pb"):
        (tmp_path / name).write_bytes(LFS_POINTER)
    assert "Git LFS pointer" in Shell(tmp_path).error("run", "m.onnx", *option.split())
