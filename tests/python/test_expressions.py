"""Scalar expressions and tensor definitions, as an author writes them."""

import math
import operator

import numpy as np
import pytest
from programs import Program, names, raises

import kiln

INTEGERS = np.array([-7, -3, -1, 1, 2, 5, 6], "int32")
FLOATS = np.array([-2.5, -1.25, -0.5, 0.25, 1.5, 2.5, 3], "float32")
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.mod]
BITWISE = [operator.and_, operator.or_, operator.xor]


def evaluate(functions, *arrays):
    """The compiled results of `functions`, each on one element of each array."""
    inputs = [kiln.placeholder(array.shape, array.dtype, f"x{n}") for n, array in enumerate(arrays)]
    outputs = [kiln.ops.elementwise(inputs, function, f"y{n}") for n, function in enumerate(functions)]
    model = kiln.build(kiln.Schedule(inputs, outputs))
    return model.run({x.name: array for x, array in zip(inputs, arrays, strict=True)}).values()


def assert_like_numpy(pairs, *arrays):
    """Each pair is a function of expressions, and its twin on arrays."""
    for actual, (_, twin) in zip(evaluate([own for own, _ in pairs], *arrays), pairs, strict=True):
        expected = twin(*arrays)
        assert actual.dtype == expected.dtype, twin
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, err_msg=str(twin))


@pytest.mark.parametrize(
    ("values", "operators"),
    [
        (INTEGERS, [*COMPARISONS, *ARITHMETIC, *BITWISE, operator.floordiv]),
        (FLOATS, [*COMPARISONS, *ARITHMETIC, operator.truediv]),
    ],
)
def test_binary_operators_are_numpy_s_with_a_number_on_either_side(values, operators):
    functions = [
        function
        for op in operators
        for function in (op, lambda a, _, op=op: op(a, 3), lambda a, _, op=op: op(3, a))
    ]
    assert_like_numpy([(function, function) for function in functions], values, values[::-1])


def test_integer_functions():
    shared = [operator.neg, operator.invert, abs, lambda a: a << 2, lambda a: a >> 1, lambda a: 1 << abs(a)]
    pairs = [
        (lambda a: 64 >> abs(a), lambda a: 64 >> abs(a)),
        (lambda a: kiln.ceil_div(a, 4), lambda a: -(-a // 4)),
        (lambda a: kiln.trunc_div(a, 4), lambda a: np.trunc(a / 4).astype("int32")),
        (lambda a: kiln.trunc_mod(a, 4), lambda a: np.fmod(a, 4)),
        (lambda a: kiln.cast(a, np.float64) / 2, lambda a: a / 2),
    ]
    assert_like_numpy([*((function, function) for function in shared), *pairs], INTEGERS)


def test_float_functions():
    same_name = ["abs", "floor", "ceil", "round", "exp", "tanh", "sin", "cos"]
    pairs = [
        *((getattr(kiln, name), getattr(np, name)) for name in same_name),
        (lambda a: kiln.sqrt(abs(a)), lambda a: np.sqrt(abs(a))),
        (lambda a: kiln.log(abs(a)), lambda a: np.log(abs(a))),
        (kiln.erf, np.vectorize(math.erf, ["float32"])),
        (kiln.sigmoid, lambda a: 1 / (1 + np.exp(-a))),
        (lambda a: a**2 + 2**a + kiln.pow(abs(a), 1.5), lambda a: a**2 + 2**a + abs(a) ** 1.5),
        (lambda a: kiln.minimum(kiln.maximum(a, -1), 2), lambda a: a.clip(-1, 2)),
        (lambda a: kiln.select((a > 0) & ~(a > 2), a, 9), lambda a: np.where((a > 0) & (a <= 2), a, 9)),
        (lambda a: a.astype("int8"), lambda a: a.astype("int8")),
    ]
    assert_like_numpy(pairs, FLOATS)


@pytest.mark.parametrize(
    "number", [2, 2.0, np.int8(2), np.uint64(2), np.float16(2), np.float32(2), np.float64(2)]
)
def test_a_number_takes_the_other_operand_s_type(number):
    x = kiln.placeholder((1,), "float64", "x")[0]
    assert (str(x * number), str(number * x)) == ("x[0] * float64(2.0)", "float64(2.0) * x[0]")
    assert str(number < x) == "float64(2.0) < x[0]"


def test_numbers_keep_their_value():
    x = kiln.placeholder((1,), "float64", "x")[np.int64(0)]
    assert [str(x + number) for number in (0.1, np.float32(2.5))] == [
        "x[0] + float64(0.1)",
        "x[0] + float64(2.5)",
    ]
    assert [kiln.Expr(number).dtype for number in (True, np.True_, 1, 1.0)] == [
        "bool",
        "bool",
        "int64",
        "float32",
    ]
    assert str(kiln.constant(200, "uint8")) == "uint8(200)"


def test_compute_names_its_loops_after_the_parameters():
    x = kiln.placeholder((2, 3, 4), name="x")
    for element, expected in [
        (lambda n, row, column: x[n, row, column], ["n", "row", "column"]),
        (lambda n, *rest: x[(n, *rest)], ["n", "i1", "i2"]),
        (lambda a, b, c, scale=2: x[a, b, c] * scale, ["a", "b", "c"]),
    ]:
        assert names(kiln.Schedule([x], [kiln.compute(x.shape, element, "y")]).get_loops("y")) == expected


def test_a_tensor_describes_itself():
    x = kiln.placeholder((kiln.dim("n"), np.int32(3)), np.dtype("int16"), name="x")
    assert (x.name, x.dtype, x.ndim, x.shape[1], repr(x)) == (
        "x",
        np.int16,
        2,
        3,
        "<kiln.Tensor x: int16[n, 3]>",
    )
    assert isinstance(x.shape[0], kiln.Expr)
    assert kiln.placeholder(5).shape == kiln.compute(5, lambda i: i).shape == (5,)
    assert len({x, x, kiln.placeholder(x.shape, x.dtype, name="x")}) == 2


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_reductions_take_one_axis_or_a_list(name):
    x = kiln.placeholder((4, 2, 3), name="x")
    j, k = kiln.reduce_axis(2, "j"), kiln.reduce_axis(3, "k")
    own, twin = getattr(kiln, name), getattr(np, name)
    rows = kiln.compute((4, 2), lambda a, b: own(x[a, b, k], axis=k), name="rows")
    planes = kiln.compute((4,), lambda a: own(x[a, j, k], axis=[j, k]), name="planes")
    Program([x], [rows, planes], lambda x: (twin(x, axis=2), twin(x, axis=(1, 2)))).check()


def test_reductions_stand_anywhere_and_nest():
    x = kiln.placeholder((4, 5), name="x")
    j, k = kiln.reduce_axis(4, "j"), kiln.reduce_axis(5, "k")
    y = kiln.compute((4,), lambda i: kiln.sum(x[i, k] - kiln.max(x[j, k], axis=j), axis=k) * 2, name="y")
    Program([x], [y], lambda x: (x - x.max(axis=0)).sum(axis=1) * 2).check()


@pytest.mark.parametrize(("search", "extreme"), [("argmax", np.max), ("argmin", np.min)])
def test_a_search_gives_a_position_and_a_value(search, extreme):
    x = kiln.placeholder((6, 40), name="x")
    k = kiln.reduce_axis(40)
    found = kiln.compute((6,), lambda i: getattr(kiln, search)(x[i, k], axis=k), name="found")
    assert names(found) == ["found", "found_1"]
    Program([x], found, lambda x: (getattr(np, search)(x, axis=1), extreme(x, axis=1))).check()


def test_compute_returns_a_tensor_for_each_value():
    x = kiln.placeholder((6,), "int32", name="x")
    parts = kiln.compute((6,), lambda i: (x[i] // 4, x[i] % 4), name="part")
    assert names(parts) == ["part", "part_1"]
    Program([x], parts, lambda x: divmod(x, 4)).check()


def test_a_reducer_of_one_value():
    x = kiln.placeholder((3, 9), "int32", name="x")
    k = kiln.reduce_axis(9)
    parity = kiln.compute((3,), lambda i: kiln.reduce(x[i, k], k, 0, operator.xor), name="parity")
    Program([x], [parity], lambda x: np.bitwise_xor.reduce(x, axis=1)).check()


X = kiln.placeholder((4, 6), name="x")
N = kiln.dim("n")
K = kiln.reduce_axis(6, "k")


def schedule_of(element, inputs=(X,)):
    return kiln.Schedule(inputs, [kiln.compute((4,), element, name="y")])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: N / 2, "'/' divides floats, but n and 2 are not\n  hint: write '//'"),
        (lambda: 2 / N, "'/' divides floats, but 2 and n are not"),
        (lambda: X[0, 0] // 2, "hint: write kiln.floor(a / b)"),
        (lambda: 0 <= N < 8, "0 <= n has no truth value until the program runs\n  hint: choose with"),
        (lambda: max(N, 1), "kiln.maximum"),
        (lambda: X[0, 0] + N, "is given float32 and int64; cast one of them"),
        (lambda: N * 0.5, "is given int64 and float32; cast one of them"),
        (lambda: kiln.exp(N), "'exp' does not take int64"),
        (lambda: kiln.select(N, 1, 2), "the condition of 'select' is int64, not bool"),
        (lambda: kiln.constant(300, "uint8"), "300 is not a value of uint8"),
        (lambda: kiln.constant(0.5, "int32"), "0.5 is not a value of int32"),
        (lambda: kiln.dim("m", 5, 4), "the dimension 'm' cannot range from 5 to 4"),
        (lambda: X[0], "'x' has 2 dimensions, but is given 1 indices"),
        (lambda: X[0, 1.5], "an index of 'x' is float32"),
        (lambda: X[0, :], "hint: kiln.ops.slice"),
        (lambda: kiln.placeholder((-1,), name="z"), "'z' cannot have the negative extent -1"),
        (lambda: kiln.placeholder((2,), "float"), "'float' is not an element type; the types are bool"),
        (lambda: kiln.placeholder((2,), np.complex64), "'complex64' is not an element type"),
        (lambda: kiln.compute((4, 6), lambda i: 0, "y"), "'y' has 2 axes, but its function takes (i)"),
        (lambda: schedule_of(lambda i: None), "the function of 'y' must return expressions or numbers"),
        (lambda: schedule_of(lambda i: X), "but it returned <kiln.Tensor x: float32[4, 6]>"),
        (lambda: schedule_of(lambda i: X[i, K]), "'y' uses 'k', which is none of its indices"),
        (lambda: schedule_of(lambda i: kiln.sum(X[i, 0], axis=i)), "runs over the results of reduce_axis"),
        (lambda: schedule_of(lambda i: X[i + 1, 0]), "'y' may read 'x' out of bounds: index 0 is"),
        (lambda: schedule_of(lambda i: X[i, 0], inputs=[]), "'y' reads 'x', which is not among the inputs"),
        (lambda: kiln.Schedule([], [X]), "the output 'x' is a placeholder"),
        (
            lambda: schedule_of(lambda i: 0, [X, kiln.placeholder(1, name="x")]),
            "two inputs or outputs are named 'x'",
        ),
        (lambda: kiln.reduce(X[0, K], K, X[0, 0], operator.add), "a reducer's identity must be constant"),
        (lambda: kiln.reduce(X[0, K], K, 0, operator.lt), "a reducer must give one value for each part"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with raises(message) as raised:
        mistake()
    assert raised.type is kiln.Error


@pytest.mark.parametrize(
    "mistake", [lambda: list(X), lambda: N + "1", lambda: N + 2**64, lambda: kiln.max(N, K)]
)
def test_what_is_not_an_operand_is_a_type_error(mistake):
    with pytest.raises(TypeError):
        mistake()


def test_an_exception_in_a_definition_reaches_its_author():
    with pytest.raises(ZeroDivisionError):
        kiln.compute((4,), lambda i: 1 / 0)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"x": np.zeros((4, 6), "float32"), "z": np.zeros(1)}, "there is no input 'z'; the inputs are x"),
        ({"x": np.zeros((4, 6))}, "'x' must be float32[4, 6], not float64[4, 6]"),
        ([np.zeros((4, 6), "float32")], "the inputs must be a mapping"),
    ],
)
def test_the_interpreter_checks_its_feeds(feeds, message):
    with raises(message):
        schedule_of(lambda i: X[i, 0]).interpret(feeds)


def test_the_interpreter_catches_a_stray_index_that_comes_from_data():
    where = kiln.placeholder((4,), "int64", name="where")
    s = schedule_of(lambda i: X[i, where[i]], [X, where])
    with raises("x[2, 6] is out of bounds"):
        s.interpret({"x": np.zeros((4, 6), "float32"), "where": np.array([0, 5, 6, 1])})


def test_two_dimensions_cannot_share_a_name():
    a = kiln.placeholder((kiln.dim("n"), kiln.dim("n")), name="a")
    with pytest.raises(kiln.Error, match="two different dimensions are named 'n'"):
        kiln.Schedule([a], [kiln.ops.relu(a)])


def test_a_tensor_program_takes_no_sizes_as_options():
    a = kiln.placeholder((kiln.dim("n"),), name="a")
    with pytest.raises(kiln.Error, match="'shapes', 'dims' and 'values' are for ONNX models"):
        kiln.emit(kiln.Schedule([a], [kiln.ops.relu(a)]), "ir", dims={"n": 3})
