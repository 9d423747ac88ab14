"""The random operators, by their distributions. Each bound is some six standard errors wide."""

import math
import os

import numpy as np
import pytest
from gpu_checks import CPU_DEVICE, CUDA
from graphs import Graph, data, given, op
from onnx import TensorProto
from text_models import parse

import kiln

COUNT = 200_000


def draw(*outputs, sizes=None, opset=21, **options):
    graph = Graph(*outputs, opset=opset)
    return list(kiln.compile(graph.model, **options).run(graph.feeds(**sizes or {})).values())


def assert_distributed(samples, cdf):
    """Kolmogorov and Smirnov's test, which a true sample fails once in a billion times."""
    ordered = np.sort(samples.ravel().astype("f8"))
    distance = np.abs(cdf(ordered) - np.arange(ordered.size) / ordered.size).max()
    assert distance < 3.3 / math.sqrt(ordered.size)


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 6 / math.sqrt(a.size)


def assert_share(hits, chance):
    assert abs(hits.mean() - chance) <= 6 * math.sqrt(chance * (1 - chance) / hits.size)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_and_normal_numbers(dtype):
    like = data("n", 400, dtype=dtype)
    uniform, normal = draw(
        op.RandomUniformLike(like, low=-1.0, high=3.0),
        op.RandomNormalLike(like, mean=2.0, scale=0.5),
        sizes={"n": 500},
    )
    assert (uniform.dtype, uniform.shape, normal.dtype, normal.shape) == (dtype, (500, 400)) * 2
    assert uniform.min() >= -1
    assert uniform.max() < 3
    assert_distributed(uniform, lambda x: (x + 1) / 4)
    assert_distributed(normal, lambda x: normal_cdf((x - 2) * 2))
    for numbers in (uniform, normal):
        assert_unrelated(numbers[1:], numbers[:-1])
        assert_unrelated(numbers[:, 1:], numbers[:, :-1])
    assert_unrelated(uniform, normal)


def test_each_node_and_each_run_has_numbers_of_its_own():
    model = kiln.compile(Graph(op.RandomNormal(shape=[COUNT]), op.RandomNormal(shape=[COUNT])).model)
    (a, b), (c, _) = model.run({}).values(), model.run({}).values()
    assert_unrelated(a, b)
    assert_unrelated(a, c)


def test_the_children_of_a_fork_draw_differently():
    model = kiln.compile(Graph(op.RandomUniform(shape=[8])).model, threads=1)
    model.run({})
    reader, writer = os.pipe()
    for _ in range(2):
        if (child := os.fork()) == 0:
            os.write(writer, next(iter(model.run({}).values())).tobytes())
            os._exit(0)
        os.waitpid(child, 0)
    assert os.read(reader, 32) != os.read(reader, 32)


def test_one_draw_is_the_same_to_all_its_readers():
    noise = op.RandomNormalLike(data("n", 64))
    difference, total, negated = draw(
        op.Sub(noise, op.Abs(noise)), op.ReduceSum(noise, [1]), op.Neg(noise), sizes={"n": 9}
    )
    np.testing.assert_array_equal(difference, -negated - np.abs(negated))
    np.testing.assert_allclose(total, -negated.sum(axis=1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("gpu", ["cpu", CPU_DEVICE, "adreno", CUDA], ids=["cpu", "cl", "adreno", "cuda"])
def test_a_seed_decides_the_numbers_whatever_the_target_and_the_threads(gpu):
    x = data("n", 100, between=(0, 1))
    seeded = [
        op.RandomUniformLike(x, seed=1.0),
        op.RandomNormalLike(x, seed=2.0),
        op.Bernoulli(x, seed=3.0),
        op.Multinomial(x, seed=4.0, sample_size=3),
    ]
    graph = Graph(*seeded, op.RandomUniformLike(x, seed=5.0), op.RandomUniformLike(x))
    feeds = graph.feeds(n=300)
    expected = list(kiln.compile(graph.model, threads=1).run(feeds).values())
    model = kiln.compile(graph.model, target=gpu, threads=2)
    first, second = (list(model.run(feeds).values()) for _ in range(2))
    for results in (first, second):
        for result, want in zip(results[:5], expected[:5], strict=True):
            np.testing.assert_allclose(result, want, rtol=1e-5, atol=1e-5)
        assert_distributed(results[5], lambda x: x)
    assert_unrelated(first[0], first[4])
    assert_unrelated(first[5], second[5])


def test_the_seed_option_seeds_every_node(tmp_path):
    graph = Graph(op.RandomUniform(shape=[1000]), op.RandomUniform(shape=[1000]))
    kiln.compile(graph.model, seed=7).save(tmp_path / "a.kiln")
    a, b = kiln.load(tmp_path / "a.kiln").run({}).values()
    np.testing.assert_array_equal(a, next(iter(kiln.compile(graph.model, seed=7).run({}).values())))
    assert_unrelated(a, b)
    assert_unrelated(a, next(iter(kiln.compile(graph.model, seed=8).run({}).values())))


@pytest.mark.parametrize("seed", ["", ", seed = 1.0"])
def test_each_trip_of_a_loop_draws_afresh(seed, tmp_path):
    text = f"""g (int64 n) => (float[?, ?, 1000] y) {{
        y = Loop(n, "") <body = outer (int64 i, bool c) => (bool c, float[?, 1000] rows) {{
            rows = Loop(n, "") <body = inner (int64 j, bool d) => (bool d, float[1000] row) {{
                row = RandomNormal<shape = [1000]{seed}>()
            }}>
        }}>
    }}"""
    kiln.compile(parse(text)).save(tmp_path / "a.kiln")
    rows = kiln.load(tmp_path / "a.kiln").run({"n": np.array(3)})["y"].reshape(9, 1000)
    assert np.abs(np.corrcoef(rows) - np.eye(9)).max() < 0.2


def test_bernoulli():
    chances = np.tile(np.float32([0, 0.1, 0.5, 1]), (COUNT // 4, 1))
    floats, flags = draw(op.Bernoulli(given(chances)), op.Bernoulli(given(chances), dtype=TensorProto.BOOL))
    assert (floats.dtype, flags.dtype) == ("float32", "bool")
    for column, chance in enumerate(chances[0]):
        assert_share(floats[:, column], chance)
        assert_share(flags[:, column], chance)


def test_multinomial_never_draws_an_impossible_class():
    chances = np.array([[0, 0.2, 0.3, 0.5, 0], [0.25, 0, 0, 0.7, 0.05]])
    with np.errstate(divide="ignore"):
        logits = given(np.log(chances) + np.array([[100], [-100]]), "float32")
    classes, wide = draw(
        op.Multinomial(logits, sample_size=COUNT // 2), op.Multinomial(logits, dtype=TensorProto.INT64)
    )
    assert (classes.dtype, wide.dtype, wide.shape) == ("int32", "int64", (2, 1))
    for (row, column), chance in np.ndenumerate(chances):
        assert_share(classes[row] == column, chance)


def test_dropout_trains_if_its_input_says_so():
    x = data(COUNT, between=(1, 2), name="x")
    graph = Graph(*op.Dropout(x, data(name="ratio"), data(dtype="bool", name="training"), outputs=2))
    model, feeds = kiln.compile(graph.model), graph.feeds()

    def run(ratio, training):
        return model.run(feeds | {"ratio": np.float32(ratio), "training": np.bool_(training)}).values()

    y, mask = run(0.75, True)
    assert_share(mask, 0.25)
    np.testing.assert_array_equal(y, feeds["x"] * mask * 4)
    y, mask = run(0.75, False)
    assert mask.all()
    np.testing.assert_array_equal(y, feeds["x"])
    with pytest.raises(kiln.Error, match="the ratio must be at least 0, and less than 1"):
        run(1, True)
    assert_share(draw(op.Dropout(x, None, True))[0] == 0, 0.5)


def test_rounding_never_reaches_the_upper_bound():
    (numbers,) = draw(op.RandomUniform(shape=[COUNT], dtype=TensorProto.FLOAT16, low=1.0, high=2.0))
    assert (numbers.min(), numbers.max()) == (1, 2 - 2**-10)


def test_multinomial_passes_over_logits_that_are_not_finite():
    (classes,) = draw(op.Multinomial(given([[np.nan, 0, np.inf, 0]]), sample_size=1000))
    assert set(classes.ravel()) == {1, 3}
