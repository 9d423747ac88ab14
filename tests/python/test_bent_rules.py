"""Files whose declarations are only hints. They run from Python as they are, and save with a flag."""

import os
import pickle

import numpy as np
import onnx
import pytest
from graphs import assert_close, onnx_runtime
from text_models import check_text, floats, parse

import kiln

TWO_SIZES = "g (float[n, 2] a, float[n, 2] b) => (float[?, 2] y) { y = Concat<axis = 0>(a, b) }"
DEFAULT = "g (float[n] x, float[1] bias) => (float[n] y) <float[1] bias = {0.5}> { y = Add(x, bias) }"
FORMULA = """g (float[n] a, float["n + 1"] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }"""
SCALES = """g (float[1, 1, h] x, float[1, 1, H] like) => (float[1, 1, ?] y) {
    given = Shape(x) wanted = Shape(like)
    a = Cast<to = 1>(wanted) b = Cast<to = 1>(given)
    scales = Div(a, b)
    y = Resize(x, "", scales)
}"""


def without_shape():
    model = parse("g (float x) => (y) { y = Softmax(x) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    return model


CASES = {
    "one name for two sizes": (
        parse(TWO_SIZES),
        {"a": floats(3, 2), "b": floats(5, 2)},
        "--separate b",
        {"separate": ["b"]},
    ),
    "a broken formula": (parse(FORMULA), {"a": floats(3), "b": floats(7)}, "--separate b", {"separate": "b"}),
    "a default": (
        parse(DEFAULT),
        {"x": floats(3), "bias": floats(1)},
        "--override bias",
        {"override": ["bias"]},
    ),
    "no shape": (without_shape(), {"x": floats(2, 3)}, r"--shape 'x=\?x3'", {"shapes": {"x": [-1, 3]}}),
    "scales from shapes": (
        parse(SCALES),
        {"x": floats(1, 1, 4), "like": floats(1, 1, 10)},
        "--shape like=1x1x8 --shape x=1x1x8",
        {"shapes": {"x": [1, 1, 4], "like": [1, 1, 10]}},
    ),
}
EACH_CASE = pytest.mark.parametrize(("model", "feeds", "flag", "options"), CASES.values(), ids=CASES)


def saved(model, folder):
    model.save(folder / "a.kiln")
    return kiln.load(folder / "a.kiln")


@EACH_CASE
def test_it_runs_with_default_options_and_saves_with_one(model, feeds, flag, options, tmp_path):
    expected = onnx_runtime(model)(feeds)
    compiled = kiln.compile(model)
    assert_close(compiled.run(feeds).values(), expected)
    assert_close(saved(kiln.compile(model, **options), tmp_path).run(feeds).values(), expected)
    with pytest.raises(kiln.Error, match=flag):
        if isinstance(compiled, kiln.Model):
            saved(compiled, tmp_path).run(feeds)
        else:
            kiln.emit(model, "graph")


def test_a_variant_leaves_the_model_as_it_was():
    model = kiln.compile(parse(DEFAULT))
    x = floats(3)
    assert [port.name for port in model.inputs] == ["x"]
    for feeds, bias in [({}, 0.5), ({"bias": np.float32([2])}, 2), ({}, 0.5)]:
        assert_close(model.run({"x": x} | feeds).values(), [x + bias])
    assert_close(kiln.compile(parse(DEFAULT), values={"bias": [3]}).run({"x": x}).values(), [x + 3])
    assert_close(pickle.loads(pickle.dumps(model)).run({"x": x}).values(), [x + 0.5])


def test_a_default_that_decides_a_shape():
    model = kiln.compile(
        parse("g (float[6] x, int64[2] to) => (y) <int64[2] to = {2, 3}> { y = Reshape(x, to) }")
    )
    assert model.run({"x": floats(6)})["y"].shape == (2, 3)
    assert model.run({"x": floats(6), "to": np.array([1, 6])})["y"].shape == (1, 6)
    assert model.run({"x": floats(6)})["y"].shape == (2, 3)


def test_before_ir_version_4_an_initializer_is_no_default():
    old = parse(DEFAULT, opset=8)
    old.ir_version = 3
    with pytest.raises(kiln.Error, match="the model has no input 'bias'"):
        kiln.compile(old).run({"x": floats(3), "bias": floats(1)})


def test_one_variant_serves_every_size_of_a_rank():
    model = kiln.compile(without_shape())
    assert model.specialize({"x": floats(2, 3)}) is model.specialize({"x": floats(7, 1)})
    assert model.run({"x": floats(2, 3, 4)})["y"].shape == (2, 3, 4)


def test_sizes_that_do_have_to_agree_are_still_refused():
    model = kiln.compile(parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"))
    with pytest.raises(kiln.Error, match=r"^inputs 'a' and 'b' disagree on n: 3 and 4$"):
        model.run({"a": floats(3), "b": floats(4)})


@pytest.mark.parametrize("change", [os.remove, lambda path: onnx.save(parse(FORMULA), path)])
def test_a_variant_is_never_made_from_another_file(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(TWO_SIZES), "a.onnx")
    early, late = kiln.compile("a.onnx"), kiln.compile("a.onnx")
    monkeypatch.chdir("/")
    feeds = CASES["one name for two sizes"][1]
    early.run(feeds)
    change(tmp_path / "a.onnx")
    assert early.run(feeds)["y"].shape == (8, 2)
    with pytest.raises(kiln.Error, match=r"a.onnx has changed or gone\n.*separate=\['b'\]"):
        late.run(feeds)


@pytest.mark.parametrize("name", ["None", "*", "dynamic"])
def test_a_word_for_any_size_is_no_name(name, tmp_path):
    model = kiln.compile(parse(f'g (float["{name}", "{name}"] x) => (y) {{ y = Transpose(x) }}'))
    assert saved(model, tmp_path).run({"x": floats(2, 5)})["y"].shape == (5, 2)


@pytest.mark.parametrize(
    ("formula", "size"),
    [("W/2 + 1/2", 5), ("floor(W/2 - 1/2) + 1", 5), ("ceiling(W/4)", 3), ("W//2 + 1//2", 4), ("2*(W/6)", 3)],
)
def test_a_formula_divides_exactly(formula, size, tmp_path):
    model = kiln.compile(parse(FORMULA.replace("[n]", "[W]").replace("n + 1", formula)))
    assert list(model.dims) == ["W"]
    assert saved(model, tmp_path).run({"a": floats(9), "b": floats(size)})["y"].shape == (9 + size,)


def test_a_scale_of_open_length_may_be_one_value():
    text = "g (int8[2, 3] q, float[n] scale) => (float[2, 3] y) { y = DequantizeLinear(q, scale) }"
    check_text(text, (np.ones((2, 3)), [0.5]), (np.ones((2, 3)), [1, 2, 3]))


def test_an_unknown_operator_that_nothing_needs():
    model = parse("""g (float[3] x) => (float[3] y) <bool no = {0}> {
        unread = local.Mystery(x)
        y = If(no) <then_branch = t () => (p) { p = local.Riddle(x) },
                    else_branch = e () => (q) { q = Neg(x) }>
    }""")
    assert_close(kiln.compile(model).run({"x": floats(3)}).values(), [-floats(3)])
    model.graph.initializer[0].int32_data[0] = 1
    with pytest.raises(kiln.UnsupportedError, match=r"unsupported operators: local.Riddle \(node 'p'\)\n"):
        kiln.compile(model)


def test_what_stays_out_is_refused_at_once_with_next_steps():
    model = parse(
        """g (string[n] text, float[n, 2] x) => (a, b, c) {
            a = StringNormalizer(text)
            b = ai.onnx.ml.Scaler<scale = [1.0], offset = [0.0]>(x)
            c = Cast<to = 8>(x)
        }""",
        opset=6,
    )
    with pytest.raises(kiln.UnsupportedError) as caught:
        kiln.compile(model)
    faults, hints = (str(caught.value).splitlines()[first::2] for first in (0, 1))
    assert faults == [
        "<model>: opset 6 is not supported, only 7 to 29",
        "unsupported operators: StringNormalizer (node 'a')",
        "classical machine learning is not supported: ai.onnx.ml.Scaler (node 'b')",
        "strings are not supported: input 'text' and 1 more",
    ]
    assert [hint[:8] for hint in hints] == ["  hint: "] * 4


def test_a_refused_run_is_told_in_its_own_sizes():
    model = kiln.compile(
        parse("""g (float[1, 1, w] x, float[1, 1, v] skip) => (y) {
            pooled = MaxPool<kernel_shape = [3], strides = [2]>(x)
            y = Add(pooled, skip)
        }""")
    )
    with pytest.raises(kiln.Error, match=r"\(Add\): the shapes \[1, 1, 4\] and \[1, 1, 7\] "):
        model.run({"x": floats(1, 1, 9), "skip": floats(1, 1, 7)})


def test_a_name_that_cannot_stand_for_one_size_is_not_taken_to(tmp_path):
    text = (
        "g (float[n] x, float[n] w) => (y) <float[1] a = {1}> { c = Concat<axis = 0>(x, a) y = MatMul(c, w) }"
    )
    feeds = {"x": floats(2), "w": floats(3)}
    assert_close(
        saved(kiln.compile(parse(text)), tmp_path).run(feeds).values(), onnx_runtime(parse(text))(feeds)
    )


def test_a_formula_may_be_broken_where_a_shape_is_fixed():
    model = parse(SCALES.replace("like) =>", 'like, float["h/2"] unread) =>'))
    feeds = CASES["scales from shapes"][1] | {"unread": floats(7)}
    assert_close(kiln.compile(model).run(feeds).values(), onnx_runtime(model)(feeds))


@pytest.mark.parametrize(("scales", "sizes"), [([1, 1, 2], []), ([], [1, 1, 6])])
def test_an_operand_of_open_length_may_be_left_empty(scales, sizes):
    text = """g (float[1, 1, 3] x, float[r] roi, float[s] scales, int64[t] sizes) => (y) {
        y = Resize(x, roi, scales, sizes)
    }"""
    feeds = {"x": floats(1, 1, 3), "roi": floats(0), "scales": np.float32(scales), "sizes": np.int64(sizes)}
    assert_close(kiln.compile(parse(text)).run(feeds).values(), [feeds["x"].repeat(2, axis=2)])
