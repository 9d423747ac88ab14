"""A model and its files leave each other alone."""

import os
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from text_models import parse

import kiln

SIZE = 1 << 19
ADD = f"g (float[{SIZE}] x) => (float[{SIZE}] y) {{ y = Add(x, w) }}"
RESHAPE = "g (int64[2] s) => (float[?, ?] y) { y = Reshape(w, s) }"
ZEROS = {"x": np.zeros(SIZE, "float32")}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_onnx(text, external=True):
    model = parse(text)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(SIZE, "float32"), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=external, location="weights")
    return "m.onnx"


def overwrite(name):
    with open(name, "r+b") as file:
        file.write(bytes(os.path.getsize(name)))


def truncate(name):
    os.truncate(name, 0)


def replace(name):
    Path("new").write_bytes(bytes(os.path.getsize(name)))
    os.replace("new", name)


every_change = pytest.mark.parametrize("change", [overwrite, truncate, replace, os.unlink])


def gives_ones(model, feeds=ZEROS):
    return (model.run(feeds)["y"] == 1).all()


@every_change
def test_a_loaded_model_outlasts_its_file(change):
    kiln.compile(save_onnx(ADD)).save("m.kiln")
    model = kiln.load("m.kiln")
    change("m.kiln")
    assert gives_ones(model)


def test_a_shared_model_is_mapped_and_outlasts_a_rename():
    kiln.compile(save_onnx(ADD)).save("m.kiln")
    model = kiln.load("m.kiln", share=True)
    assert os.path.abspath("m.kiln") in Path("/proc/self/maps").read_text()
    replace("m.kiln")
    assert gives_ones(model)


@every_change
def test_a_compiled_model_outlasts_its_files(change):
    model = kiln.compile(save_onnx(ADD))
    change("m.onnx")
    change("weights")
    assert gives_ones(model)


@every_change
@pytest.mark.parametrize("name", ["m.onnx", "weights"])
def test_every_variant_has_the_first_weights(change, name):
    model = kiln.compile(save_onnx(RESHAPE, external=name == "weights"))
    change(name)
    assert gives_ones(model, {"s": np.array([2, -1])})
    assert gives_ones(pickle.loads(pickle.dumps(model, 0)), {"s": np.array([4, -1])})


def test_a_write_during_a_compile_is_an_error():
    def replace_the_weights(s, block, target):
        replace("weights")
        return False

    with pytest.raises(kiln.Error, match="weights: the file changed while it was being read"):
        kiln.compile(save_onnx(ADD), rules=[replace_the_weights])


@pytest.mark.parametrize("name", ["m.onnx", "weights", "soft.kiln", "hard.kiln"])
def test_saving_spares_what_the_model_came_from(name):
    model = kiln.compile(save_onnx(RESHAPE)).specialize({"s": np.array([2, -1])})
    os.symlink("weights", "soft.kiln")
    os.link("m.onnx", "hard.kiln")
    before = Path(name).read_bytes()
    for own in (model, kiln.compile("m.onnx", values={"s": [2, -1]})):
        with pytest.raises(kiln.Error, match="would overwrite the model"):
            own.save(name)
    assert Path(name).read_bytes() == before


def test_saving_refuses_the_name_of_another_format():
    model = kiln.compile(save_onnx(ADD))
    with pytest.raises(kiln.Error, match=r"\.ONNX stands for another format"):
        model.save("out.ONNX")
    model.save("out.tmp")
    assert sorted(os.listdir()) == ["m.onnx", "out.tmp", "weights"]
