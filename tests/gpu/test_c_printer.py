"""C leaves undefined much that the IR defines. Both dialects are held to the interpreter at the edges."""

import itertools
import operator

import numpy as np
import pytest
from gpu_checks import ADRENO, CPU_DEVICE, CUDA, DESKTOP, check, on
from graphs import data, op
from opencl_tools import run_under_oclgrind

import kiln

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

INTEGER_OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
    *(kiln.trunc_div, kiln.trunc_mod),
    *(operator.lshift, operator.rshift, operator.and_, operator.xor, kiln.minimum, kiln.maximum),
    lambda a, b: -a,
    lambda a, b: ~a,
    lambda a, b: abs(a),
    lambda a, b: a // 4 + b % 4,
    lambda a, b: a // 3 - b % 3,
    lambda a, b: kiln.trunc_div(a, 4),
    # Each is another number if the first step does not wrap.
    lambda a, b: (a + 1 > a).astype(a.dtype),
    lambda a, b: (a * b) >> 1,
    lambda a, b: kiln.maximum(-a, a - b),
    lambda a, b: kiln.minimum(a, int(np.iinfo(a.dtype).min) + 1) + int(np.iinfo(a.dtype).min),
    lambda a, b: a.astype("int8").astype(a.dtype),
    lambda a, b: (a.astype("bool") ^ (b < a)).astype(a.dtype),
]

FLOAT_OPERATIONS = [
    *(kiln.minimum, kiln.maximum, operator.add, operator.sub, operator.mul),
    lambda a, b: kiln.maximum(a, 0.0),
    lambda a, b: kiln.minimum(np.inf, a) - -b,
    lambda a, b: kiln.select(a < b, np.nan, -np.inf).astype(a.dtype),
    lambda a, b: ((a != b) & ~(a >= b) | a.astype("bool") & (b == 0)).astype(a.dtype),
    lambda a, b: kiln.round(a),
    lambda a, b: kiln.floor(a) + kiln.ceil(b),
    lambda a, b: abs(a).astype("float16").astype(a.dtype),
]


def pairs(values, dtype):
    with np.errstate(over="ignore"):
        return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


def integer_edges(dtype):
    info = np.iinfo(dtype)
    return pairs([info.min, info.min + 1, -1 if info.min else 4, 0, 1, 7, info.bits, info.max], dtype)


def float_edges(dtype):
    return pairs([np.nan, np.inf, -np.inf, 0, 0.5, -1.5, 2.5, 2049], dtype)


def tabulate(x, operations, name):
    """One kernel, with a row for each operation."""

    def element(row, i):
        value = operations[-1](x[0, i], x[1, i])
        for number, operation in enumerate(operations[:-1]):
            value = kiln.select(row == number, operation(x[0, i], x[1, i]), value)
        return value

    return kiln.compute((len(operations), x.shape[1]), element, name=name)


def assert_as_interpreted(gpu, tables):
    """`tables` has an array of pairs, and the operations on them, under each name."""
    feeds = {f"{name}_pairs": array for name, (array, _) in tables.items()}
    inputs = [kiln.placeholder(array.shape, array.dtype, name) for name, array in feeds.items()]
    outputs = [tabulate(x, tables[name][1], name) for x, name in zip(inputs, tables, strict=True)]
    s = kiln.Schedule(inputs, outputs)
    model = kiln.build(s, target=gpu)
    # Oclgrind cannot run all that its own optimiser makes, such as llvm.abs.
    results = (
        model.run(feeds)
        if gpu == CUDA
        else run_under_oclgrind(model, feeds, "--build-options", "-cl-opt-disable")
    )
    for name, expected in s.interpret(feeds).items():
        for row, (got, wanted) in enumerate(zip(results[name], expected, strict=True)):
            np.testing.assert_array_equal(got, wanted, f"row {row} of {name}", strict=True)


@on(DESKTOP, CUDA)
@pytest.mark.parametrize(
    "dtypes",
    [
        ["int8", "int32", "uint64"],
        pytest.param(["int16", "int64", "uint8", "uint16", "uint32"], marks=pytest.mark.slow),
    ],
    ids=["some", "the others"],
)
def test_integers_wrap_and_divide_by_anything(gpu, dtypes):
    assert_as_interpreted(gpu, {dtype: (integer_edges(dtype), INTEGER_OPERATIONS) for dtype in dtypes})


@on(DESKTOP, CUDA, slow=(CPU_DEVICE,))
def test_nan_and_infinity(gpu):
    assert_as_interpreted(
        gpu, {x: (float_edges(x), FLOAT_OPERATIONS) for x in ("float16", "float32", "float64")}
    )


@on(DESKTOP, CUDA)
def test_casts_saturate(gpu):
    edges = [np.nan, np.inf, 0.99, 127.5, 128, 255.9, 256, 32768, 65536]
    edges += [2.0**31, 2.0**32, 2.0**63, 2.0**64, 3e38]
    casts = [
        lambda a, b, to=to: a.astype(to).astype("int64") ^ b.astype(to).astype("int64") << 1
        for to in INTEGERS
    ]
    with np.errstate(over="ignore"):
        tables = {
            x: (np.array([edges, np.negative(edges)], x), casts) for x in ("float16", "float32", "float64")
        }
    assert_as_interpreted(gpu, tables)


HOSTILE_NAMES = [
    *("float4", "half", "kernel", "global", "sampler_t", "zero_outside"),
    *("get_local_id", "max_float32", "NAN"),
    *("threadIdx", "vec", "kiln_mma", "__syncthreads", "if", "do", "or", "x", "X", "x0", "tx", "j0", "y1"),
    *("0", "_", "a b", "a/b", "a_b", "*/ #error", '"\\', "ünï", "张量", "n" * 300, "n" * 301),
]


@on(ADRENO, CUDA)
def test_no_name_of_a_tensor_or_a_dimension_means_anything_to_c(gpu):
    total = op.Max(*(data("int", 5, name=name) for name in HOSTILE_NAMES), name="*/ return; //\n")
    check(gpu, op.Neg(total, name="9 lives"), sizes=[{"int": 3}])
