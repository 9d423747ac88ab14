"""Tensors that are made of numbers or at random, and numbers and checks that come from tensors."""

import torch

import kiln
from kiln import Expr, Tensor, _library, ops
from kiln.pytorch._sizes import LARGEST_NUMBER, clamped_range, formula_of
from kiln.pytorch._table import Call, full, row
from kiln.pytorch._types import Scalar, Size, is_float, typed, working_type


@row("empty.memory_format", "empty_strided", "empty_permuted", "_efficientzerotensor")
def empty(call: Call, *_: object) -> None:
    return None


@row("full", "full_like", "fill.Scalar", "scalar_tensor")
def filled(call: Call, *arguments: Scalar) -> Tensor:
    return full(call.shape, arguments[-1], call.dtype)


@row("arange.start_step", "prims::iota")
def arange(call: Call, *arguments: Scalar) -> Tensor:
    start, step = arguments[1:] if call.name == "iota" else arguments[::2]
    wide = "float64" if is_float(call.dtype) else "int64"

    def element(position: Expr) -> Expr:
        return typed(start, wide) + position.astype(wide) * typed(step, wide)

    return kiln.compute(call.shape, element, "arange")


def _uniform(call: Call, dtype: str) -> Tensor:
    return _library.random_uniform(call.shape, dtype, call.random_key())


@row("rand", "rand_like")
def rand(call: Call, *_: object) -> Tensor:
    return _uniform(call, call.dtype)


@row("randn", "randn_like")
def randn(call: Call, *_: object) -> Tensor:
    return _library.random_normal(call.shape, working_type(call.dtype), call.random_key())


@row("uniform")
def uniform(call: Call, _: Tensor, low: Scalar, high: Scalar, generator: None) -> Tensor:
    return call.map(lambda x, a, b: a + x * (b - a), rand(call), low, high)


@row("normal_functional")
def normal(call: Call, _: Tensor, mean: Scalar, deviation: Scalar, generator: None) -> Tensor:
    return call.map(lambda x, centre, scale: centre + x * scale, randn(call), mean, deviation)


@row("bernoulli.p")
def bernoulli(call: Call, _: Tensor, chance: Scalar, generator: None) -> Tensor:
    return call.map(lambda x, p: x < p, _uniform(call, "float32"), chance, dtype="float32")


@row("randperm")
def random_permutation(call: Call, count: Size) -> Tensor:
    return _library.argsort(_uniform(call, "float64"), 0, False)


@row("native_dropout")
def dropout(call: Call, x: Tensor, rate: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, full(x.shape, True, "bool")
    kept = bernoulli(call, x, 1 - rate, None)
    return call.map(
        lambda v, mask, scale: v * mask * scale, x, kept, 0 if rate == 1 else 1 / (1 - rate)
    ), kept


@row("_local_scalar_dense")
def item(call: Call, x: Tensor) -> None:
    number, value = call.node.meta["val"], ops.reshape(x, ())[()]
    sizes = call.translator.sizes
    for symbol in formula_of(number).free_symbols - sizes.known.keys():
        if isinstance(number, torch.SymFloat):
            sizes.known[symbol] = value.astype("float64")
        else:
            bounds = clamped_range(number.node.shape_env.var_to_range[symbol], LARGEST_NUMBER)
            sizes.known[symbol] = call.graph.size(value.astype("int64"), *bounds)


@row("_assert_scalar")
def assert_of_numbers(call: Call, condition: bool | Expr, message: str) -> None:
    call.graph.require(condition, message)


@row("_assert_async", "_assert_async.msg")
def assert_of_tensor(call: Call, x: Tensor, message: str = "an assertion failed") -> None:
    call.graph.require(ops.reshape(x, ())[()].astype("bool"), message)


@row("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
def traced_fact(call: Call, *_: object) -> None:
    """The traced types and ranges say the same."""
