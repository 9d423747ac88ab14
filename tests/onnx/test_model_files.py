"""The forms that an ONNX file may take, and files that are at fault."""

import os
import re

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, data, onnx_runtime, op, weights
from onnx import TensorProto, helper

import kiln


def small_graph():
    return Graph(op.Relu(op.Gemm(data(3, 7), weights(7, 17), weights(17))))


def assert_runs(source, graph):
    feeds = graph.feeds()
    assert_close(kiln.compile(source).run(feeds).values(), onnx_runtime(graph.model)(feeds))


def assert_fails(source, message):
    with pytest.raises(kiln.Error, match=re.escape(message)) as caught:
        kiln.compile(source)
    assert caught.type in (kiln.Error, kiln.MalformedModelError)


def copy_of(model):
    return onnx.load_from_string(model.SerializeToString())


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8"],
)
def test_tensor_in_a_typed_field(dtype):
    values = np.array([[0, 1, -3], [100, -128, 7]]).astype(dtype)
    tensor = helper.make_tensor("value", helper.np_dtype_to_tensor_dtype(values.dtype), values.shape, values)
    assert not tensor.raw_data
    assert_close(kiln.compile(Graph(op.Constant(value=tensor)).model).run({}).values(), [values])


def test_initializers_listed_as_inputs_are_constants():
    graph = small_graph()
    model = copy_of(graph.model)
    model.graph.input.extend(
        helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in model.graph.initializer
    )
    assert [port.name for port in kiln.compile(model).inputs] == ["x0"]
    assert_runs(model, graph)


def test_unread_initializer_may_have_any_type():
    graph = small_graph()
    model = copy_of(graph.model)
    model.graph.initializer.append(helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]))
    assert_runs(model, graph)


def test_nodes_out_of_order():
    graph = small_graph()
    model = copy_of(graph.model)
    model.graph.node.reverse()
    assert_runs(model, graph)


def test_any_characters_in_names():
    graph = Graph(op.Neg(data(3, name="pixel values:0 é"), name="/a/`b`\n{c}"))
    assert_runs(graph.model, graph)


@pytest.mark.parametrize("name", [b"\xe3abc", b"abc\xe3", b"\x80abc", b"\xc0\x80ab", b"\xed\xa0\x80a"])
def test_name_that_is_not_utf8(name):
    contents = Graph(op.Neg(data(3, name="QQQQ"))).model.SerializeToString()
    with pytest.raises(kiln.Error, match="a name is not UTF-8"):
        kiln.compile(contents.replace(b"QQQQ", name))


def test_cycle():
    model = Graph(op.Neg(op.Abs(data(3), name="first"), name="second")).model
    model.graph.node[0].input[0] = "second_0"
    assert_fails(model, "node 'first' depends on its own output")


def test_value_that_nothing_defines():
    model = Graph(op.Neg(data(3), name="n")).model
    model.graph.node[0].input[0] = "ghost"
    assert_fails(model, "node 'n' (Neg): nothing defines 'ghost'")


def test_value_that_is_defined_twice():
    model = Graph(op.Neg(data(3), name="n")).model
    model.graph.node.append(helper.make_node("Abs", ["x0"], ["n_0"]))
    assert_fails(model, "'n_0' is defined twice")


def test_output_of_another_type_than_declared():
    model = Graph(op.Neg(data(3), name="n")).model
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    assert_fails(model, "output 'n_0': it is declared as int64, but is float32")


def test_initializer_with_too_little_data():
    model = small_graph().model
    model.graph.initializer[1].raw_data = bytes(10)
    assert_fails(model, "initializer 'w1': float32 [17] takes 68 bytes, but the data has 10")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "the file is empty"),
        (b"hello, world\n", "not an ONNX model"),
        (b"PK\3\4" * 9, "not an ONNX model"),
    ],
)
def test_file_that_is_not_a_model(contents, message, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(contents)
    assert_fails(path, f"{path}: {message}")


def test_file_cut_short_anywhere():
    contents = small_graph().model.SerializeToString()
    for length in range(1, len(contents)):
        assert_fails(contents[:length], "truncated")


def test_damaged_bytes_never_cause_an_internal_error():
    window = {"kernel_shape": [2], "pads": [1, 0], "strides": [2]}
    y = op.MaxPool(op.Conv(op.Reshape(data(2, 6), [1, 2, -1]), weights(1, 2, 2), **window), **window)
    contents = Graph(op.Gather(y, [0], axis=2)).model.SerializeToString()
    refusals = []
    for position in range(len(contents)):
        for flipped in (0x01, 0x04, 0x80):
            damaged = bytearray(contents)
            damaged[position] ^= flipped
            try:
                kiln.emit(bytes(damaged), "graph")
            except kiln.Error as error:
                refusals.append(error)
    assert len(refusals) > len(contents)
    assert [error for error in refusals if isinstance(error, kiln.InternalError)] == []


class TestExternalData:
    @pytest.fixture
    def path(self, tmp_path):
        folder = tmp_path / "my modèle"
        folder.mkdir()
        options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
        onnx.save(small_graph().model, folder / "model.onnx", **options)
        return folder / "model.onnx"

    @staticmethod
    def rewrite(path, **entries):
        model = onnx.load(path, load_external_data=False)
        for entry in model.graph.initializer[0].external_data:
            entry.value = entries.get(entry.key, entry.value)
        path.write_bytes(model.SerializeToString())

    def test_is_read_from_beside_the_model(self, path):
        assert_runs(path, small_graph())

    @staticmethod
    def move_and_link(file, destination):
        destination.parent.mkdir(exist_ok=True)
        file.symlink_to(os.path.relpath(file.rename(destination), file.parent))

    def test_may_be_a_link_within_the_folder(self, path):
        self.move_and_link(path.with_name("weights.bin"), path.parent / "data/blob")
        assert_runs(path, small_graph())

    def test_may_lie_in_a_download_cache(self, path, tmp_path, monkeypatch):
        """As Hugging Face's has it, every file of a snapshot is a link into one folder of blobs."""
        self.move_and_link(path, tmp_path / "blobs/0a")
        self.move_and_link(path.with_name("weights.bin"), tmp_path / "blobs/1b")
        assert_runs(path, small_graph())
        monkeypatch.chdir(path.parent)
        assert_runs(path.name, small_graph())

    def test_may_be_reached_through_a_linked_folder(self, path, tmp_path):
        (tmp_path / "latest").symlink_to(path.parent)
        assert_runs(tmp_path / "latest" / path.name, small_graph())

    @pytest.mark.parametrize("destination", ["secret", "my modèle 2/secret"])
    def test_may_not_be_a_link_to_elsewhere(self, path, tmp_path, destination):
        self.move_and_link(path.with_name("weights.bin"), tmp_path / destination)
        assert_fails(path, f"is a link to '{tmp_path / destination}', which lies outside the model's folder")

    def test_may_not_leave_through_a_linked_folder(self, path, tmp_path):
        path.with_name("weights.bin").rename(tmp_path / "secret")
        path.with_name("up").symlink_to("..")
        self.rewrite(path, location="up/secret")
        assert_fails(path, "lies outside the model's folder")

    def test_may_not_be_a_pipe(self, path):
        os.mkfifo(path.with_name("pipe"))
        self.rewrite(path, location="pipe")
        assert_fails(path, "it is not a regular file")

    @pytest.mark.parametrize("location", ["../copy.bin", "inner/../../copy.bin", "{outside}/copy.bin"])
    def test_must_be_in_the_folder(self, path, tmp_path, location):
        (tmp_path / "copy.bin").write_bytes(path.with_name("weights.bin").read_bytes())
        self.rewrite(path, location=location.format(outside=tmp_path))
        assert_fails(path, "lies outside the model's folder")

    @pytest.mark.parametrize(
        ("entries", "message"),
        [
            ({"offset": "100"}, "it needs 476 bytes at offset 100 of 'weights.bin', which has only 544"),
            ({"offset": str(2**64 - 1)}, "which has only 544"),
            ({"offset": "-4"}, "the offset '-4' of its external data is not a number of bytes"),
            ({"length": "4"}, "takes 476 bytes, but the data has 4"),
            ({"location": "absent.bin"}, "absent.bin"),
        ],
    )
    def test_entries_are_checked(self, path, entries, message):
        self.rewrite(path, **entries)
        assert_fails(path, message)

    @pytest.mark.slow
    def test_may_exceed_two_gigabytes(self, tmp_path):
        """The file is sparse, and the table lies beyond its first 4 GB."""
        rows, width, offset = 2**21 + 3, 256, 2**32 + 64
        last_row = np.arange(width, dtype="float32")
        with open(tmp_path / "table.bin", "wb") as file:
            file.seek(offset + (rows - 1) * last_row.nbytes)
            file.write(last_row.tobytes())
        model = Graph(op.Gather(weights(1, width), data(2, dtype="int64"))).model
        table = model.graph.initializer[0]
        table.dims[0] = rows
        onnx.external_data_helper.set_external_data(table, "table.bin", offset, rows * last_row.nbytes)
        table.ClearField("raw_data")
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

        kiln.compile(tmp_path / "model.onnx").save(tmp_path / "model.kiln")
        outputs = kiln.load(tmp_path / "model.kiln").run({"x0": np.array([rows - 1, 5])})
        (tmp_path / "model.kiln").unlink()
        assert_close(outputs.values(), [np.stack([last_row, last_row * 0])])

    def test_needs_a_path(self, path):
        assert_fails(path.read_bytes(), "the model must be given by its path")
