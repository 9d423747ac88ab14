"""Models in which the value of an input decides a shape or an axis."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import assert_close
from text_models import floats, parse

import kiln

RESHAPE = parse("g (float[n, 6] x, int64[r] shape) => (float[?] y) { y = Reshape(x, shape) }")
X = floats(4, 6)


def reshaped(model, *shape):
    return model.run({"x": X, "shape": np.array(shape)})["y"]


def test_each_value_is_compiled_once_whatever_the_data():
    model = kiln.compile(RESHAPE)
    assert [port.name for port in model.inputs] == ["x", "shape"]
    assert_close([reshaped(model, 2, -1), reshaped(model, -1, 3, 2)], [X.reshape(2, 12), X.reshape(4, 3, 2)])
    variant = model.specialize({"shape": np.array([2, -1])})
    assert variant is model.specialize({"x": floats(7, 6), "shape": np.array([2, -1])})
    assert_close(variant.run({"x": floats(7, 6)}).values(), [floats(7, 6).reshape(2, 21)])


def test_threads_share_the_variants():
    model = kiln.compile(RESHAPE)
    with ThreadPoolExecutor(4) as pool:
        variants = list(pool.map(lambda i: model.specialize({"shape": np.array([i % 2 + 1, -1])}), range(16)))
    assert len(set(map(id, variants))) == 2


def test_the_variant_that_ran_longest_ago_is_dropped(monkeypatch):
    monkeypatch.setattr(kiln._specializing, "MOST_VARIANTS", 2)
    model = kiln.compile(RESHAPE)
    one, two, _, _, one_again, two_again = (
        model.specialize({"shape": np.array([rows, -1])}) for rows in (1, 2, 1, 3, 1, 2)
    )
    assert one_again is one
    assert two_again is not two


def test_the_file_may_go_before_the_first_run(tmp_path):
    onnx.save(RESHAPE, tmp_path / "a.onnx")
    model = kiln.compile(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_text("something else")
    assert_close([reshaped(model, 24)], [X.ravel()])


def test_values_that_are_needed_in_turn_and_through_arithmetic():
    model = kiln.compile(
        parse("""g (float[4, 6] x, int64[1] start, int64[1] length, int64[1] axis) => (float y) {
            end = Add(start, length)
            y = Slice(x, start, end, axis)
        }""")
    )
    feeds = {"x": X, "start": np.array([1]), "length": np.array([2]), "axis": np.array([1])}
    assert_close(model.run(feeds).values(), [X[:, 1:3]])
    assert [port.name for port in model.specialize(feeds).inputs] == ["x"]


def test_a_given_value_drops_its_input(tmp_path):
    kiln.compile(RESHAPE, values={"shape": [3, -1]}).save(tmp_path / "a.kiln")
    model = kiln.load(tmp_path / "a.kiln")
    assert_close(model.run({"x": X}).values(), [X.reshape(3, 8)])
    with pytest.raises(kiln.Error, match="the model has no input 'shape'"):
        reshaped(model, 2, -1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda model: model.save("a.kiln"), r"compile it with values=\{'shape': \.\.\.\}"),
        (lambda model: model.run({"x": X}), "input 'shape' is missing"),
        (lambda model: reshaped(model, 2.0, 12.0), "input 'shape' must be int64, but is float64"),
        (lambda model: reshaped(model, 5, -1), "differ in their number of elements"),
        (lambda _: kiln.emit(RESHAPE, "graph"), "depends on the value of input 'shape'"),
        (
            lambda _: kiln.compile(RESHAPE, values={"shape": [2.5]}),
            "is int64, so it cannot have the value 2.5",
        ),
        (lambda _: kiln.compile(RESHAPE, values={"form": [2]}), "there is no input 'form'"),
        (lambda _: kiln.compile(RESHAPE, values={"shape": [[2, 3]]}), "the model gives it rank 1"),
    ],
)
def test_errors(action, message):
    with pytest.raises(kiln.Error, match=message):
        action(kiln.compile(RESHAPE))
