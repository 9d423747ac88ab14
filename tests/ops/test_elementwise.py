import numpy as np
import pytest
from graphs import AWKWARD_SIZES, check, data, each, given, op, weights
from onnx import TensorProto

INF, NAN = float("inf"), float("nan")
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Reciprocal": np.reciprocal,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize(("dtype", "rtol"), [("float16", 1e-3), ("float32", 4e-6), ("float64", 1e-13)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_relative_accuracy(name, dtype, rtol):
    magnitudes = np.array([0, 1e-20, 1e-8, 1e-3, 0.1, 0.5, 0.999, 1, 1.001, 2, 7, 30, 80, INF, NAN])

    def oracle(x):
        with np.errstate(all="ignore"):
            return [FUNCTIONS[name](x.astype(np.float64)).astype(dtype)]

    y = getattr(op, name)(given([*magnitudes, *-magnitudes], dtype))
    check(y, opset=29, oracle=oracle, tolerance=(rtol, np.finfo(dtype).smallest_subnormal))


def test_inverse_functions_of_huge_values():
    x = given([1e5, 3e8, 1e20, 3e38])
    functions = (np.arcsinh, np.arccosh, np.arctan)
    check(op.Asinh(x), op.Acosh(x), op.Atan(x), oracle=lambda x: [f(x) for f in functions])


def test_rounding_and_signs(target):
    x = given([-2.5, -1.5, -0.5, -0.2, 0, 0.5, 1.5, 2.5, 2.6, 1e10, -INF, INF] * 3)
    check(*(getattr(op, name)(x) for name in ("Round", "Floor", "Ceil", "Sign", "Abs", "Neg")), target=target)


ACTIVATIONS = {
    "Celu": {"alpha": 0.7},
    "Elu": {"alpha": 1.3},
    "Erf": {},
    "Gelu": {"approximate": "tanh"},
    "HardSigmoid": {"alpha": 0.3, "beta": 0.4},
    "HardSwish": {},
    "LeakyRelu": {"alpha": 0.2},
    "Mish": {},
    "Relu": {},
    "Selu": {"alpha": 1.1, "gamma": 0.9},
    "Shrink": {"lambd": 1.5, "bias": 0.25},
    "Sigmoid": {},
    "Softsign": {},
    "ThresholdedRelu": {"alpha": 0.5},
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_with_default_and_given_attributes(name):
    x = data(3, 77, between=(-12, 12))
    check(getattr(op, name)(x), getattr(op, name)(x, **ACTIVATIONS[name]))


@pytest.mark.parametrize("size", AWKWARD_SIZES)
def test_chain_covers_the_tail_of_a_vector(size, target):
    x = data(3, size)
    check(op.Mul(op.Sigmoid(op.Add(x, weights(size))), op.Tanh(x)), target=target)


def test_nan_passes_through_comparing_operators(target):
    a, b = given([NAN, 1, -1, NAN, 0.2] * 7), given([0, NAN, 2, NAN, -3] * 7)
    outputs = op.Max(a, b), op.Min(a, b), op.Relu(a), op.Clip(a, -0.5, 0.5), op.IsNaN(b), op.LessOrEqual(a, b)

    def oracle(a, b):
        return [np.maximum(a, b), np.minimum(a, b), np.maximum(a, 0), a.clip(-0.5, 0.5), np.isnan(b), a <= b]

    check(*outputs, oracle=oracle, target=target)


def test_is_inf_by_sign():
    x = given([INF, -INF, NAN, 3e38, 0])
    check(op.IsInf(x), op.IsInf(x, detect_positive=0), op.IsInf(x, detect_negative=0))


def test_clip_bounds():
    x = data(7, 17)
    check(op.Clip(x, None, 0.5), op.Clip(x, -0.5), op.Clip(x, given(0.1), given(0.3)), op.Clip(x, 1.0, -1.0))
    check(op.Clip(x, min=-0.5, max=0.25), op.Clip(x, max=0.1), opset=9)


@pytest.mark.parametrize(
    ("left", "right"),
    [((), ()), ((), (3, 7)), ((7,), (3, 1)), ((3, 1, 17), (7, 1)), ((1, 1, 1), (3,)), ((0, 3), (1, 3))],
)
def test_broadcasting(left, right):
    a, b = data(*left), data(*right, between=(1, 2))
    check(op.Sub(a, b), op.Div(a, b), op.Where(op.Greater(a, 0.0), a, b), op.Mean(b, b, b), op.Sum(a, b, a))


def test_broadcasting_that_only_a_run_decides():
    check(op.Add(data("a", 3), data("b", 3)), sizes=each(a=[7, 1, 7, 1, 0], b=[7, 7, 1, 1, 1]))
    check(op.Add(data("a", 3), data(7, 1)), sizes=each(a=[7, 1]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_and_remainders(dtype):
    a = data(7, 17, dtype=dtype)
    b = given([[1], [2], [3], [7], *([[-1], [-2], [-5]] if dtype[0] == "i" else [[4], [5], [100]])], dtype)

    def oracle(a, b):
        return [np.trunc(a / b).astype(dtype), a % b, np.fmod(a, b)]

    check(op.Div(a, b), op.Mod(a, b), op.Mod(a, b, fmod=1), oracle=oracle)


def test_float_remainders():
    a, b = given([5.5, -5.5, 5.5, -5.5, 4, 1, -1]), given([2, 2, -2, -2, -2, INF, INF])
    check(op.Mod(a, b), op.Mod(a, b, fmod=1), opset=28, oracle=lambda a, b: [a % b, np.fmod(a, b)])


@pytest.mark.parametrize("dtype", ["uint8", "int32", "uint64"])
def test_bitwise_operators(dtype):
    a, count = data(77, dtype=dtype, between=(0, 120)), data(77, dtype=dtype, between=(0, 70))
    outputs = [getattr(op, f"Bitwise{name}")(a, count) for name in ("And", "Or", "Xor")]
    outputs += [op.BitShift(op.BitwiseNot(a), count, direction=way) for way in ("LEFT", "RIGHT")]
    check(*outputs, opset=28, oracle=lambda a, n: [a & n, a | n, a ^ n, ~a << n, ~a >> n])


def test_logic_and_comparisons():
    a, b = data(3, 17, dtype="int64"), data(17, dtype="int64")
    p, q = op.Less(a, b), op.GreaterOrEqual(a, 2)
    check(op.And(p, q), op.Or(p, q), op.Xor(p, q), op.Not(p), op.Equal(a, b), op.Equal(p, q))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 8, 9, -1, -2, 0.5, -0.5, 1.7])
def test_constant_power(exponent):
    check(op.Pow(data(3, 17, between=(0.1, 2)), float(exponent)))


def test_power_of_mixed_types():
    whole, exponents = data(17, dtype="int32", between=(-4, 5)), data(17, dtype="int64", between=(0, 5))
    check(op.Pow(whole, exponents), op.Pow(whole, 3), op.Pow(data(17), exponents), op.Pow(data(17), [[2.0]]))


@pytest.mark.parametrize("source", ["bool", "int8", "uint16", "int64", "float16", "float32", "float64"])
def test_cast(source):
    x = data(77, dtype=source, between=(0, 2) if source == "bool" else (0, 100))
    kinds = ("BOOL", "UINT8", "INT32", "UINT64", "FLOAT16", "FLOAT", "DOUBLE")
    check(*(op.Cast(x, to=getattr(TensorProto, kind)) for kind in kinds))


def test_prelu_broadcasts_its_slope():
    x = data(2, 3, 7, 7)
    check(op.PRelu(x, weights(3, 1, 1)), op.PRelu(x, weights(7)))


def test_dropout_is_the_identity():
    check(*op.Dropout(data(3, 7), 0.5, False, outputs=2))


def test_float16_operands_add_up_in_float32():
    x = given([40_000, 1], "float16")
    check(op.Mean(x, x, x), op.Sum(x, x, op.Neg(x)), oracle=lambda x: [x, x])
