"""The operators that ONNX Runtime's optimisers leave in a model."""

import numpy as np
import pytest
from graphs import Graph, check, data, each, microsoft, op, weights

import kiln

SIZES = each(n=[2, 1], m=[7, 1])
DTYPES = ["float32", "float16"]


def vector(dtype="float32"):
    return weights(17, dtype=dtype, between=(-1, 2))


@pytest.mark.parametrize("dtype", DTYPES)
def test_gelus(dtype):
    x, bias = data("n", "m", 17, dtype=dtype), vector(dtype)
    exact = microsoft.Gelu(x), microsoft.BiasGelu(x, bias)
    fast = microsoft.FastGelu(x), microsoft.FastGelu(x, bias)
    check(*exact, *fast, microsoft.QuickGelu(x), microsoft.QuickGelu(x, alpha=0.6), sizes=SIZES)


@pytest.mark.parametrize(("dtype", "target"), [("float32", "cpu"), ("float16", "cpu"), ("float32", "adreno")])
def test_norms_with_a_skip(dtype, target):
    x, skip = data("n", "m", 17, dtype=dtype), data("n", "m", 17, dtype=dtype)
    gamma, beta, bias = vector(dtype), vector(dtype), vector(dtype)
    centred = microsoft.SkipLayerNormalization(x, skip, gamma, beta, bias, epsilon=0.1, outputs=4)
    simplified = microsoft.SkipSimplifiedLayerNormalization(x, skip, gamma, bias, epsilon=0.1, outputs=4)
    check(*centred, *simplified, sizes=SIZES, target=target)


def test_a_skip_that_the_batch_shares():
    x = data("n", "m", 17)
    centred = microsoft.SkipLayerNormalization(x, data("m", 17), vector())
    check(centred, microsoft.SkipSimplifiedLayerNormalization(x, data(1, "m", 17), vector()), sizes=SIZES)


def test_norms_in_the_default_domain_of_an_old_opset():
    x, scale = data("n", 3, 17), weights(3, 17)
    centred = op.LayerNormalization(x, scale, weights(3, 17), axis=1, epsilon=0.1, outputs=3)
    simplified = op.SimplifiedLayerNormalization(x, scale, axis=1, epsilon=0.1, stash_type=1, outputs=2)
    check(*centred, *simplified, opset=11, sizes=SIZES)


def test_those_norms_give_the_type_of_their_scale():
    x = data(3, 17, dtype="float16")
    check(op.LayerNormalization(x, vector()), op.SimplifiedLayerNormalization(x, vector()), opset=11)


def ids(*shape, below, name=None):
    return data(*shape, dtype="int32", between=(0, below), name=name)


def test_embeddings_with_everything():
    tables = weights(50, 17), weights(9, 17), weights(2, 17)
    extras = ids("n", "m", below=2), ids(1, "m", below=9)
    operands = ids("n", "m", below=50), ids("n", "m", below=2), *tables, vector(), vector(), *extras
    check(*microsoft.EmbedLayerNormalization(*operands, epsilon=0.01, outputs=3), sizes=SIZES)


def test_embeddings_of_words_and_positions_alone():
    operands = (
        ids("n", "m", below=50, name="ids"),
        None,
        weights(50, 17),
        weights(9, 17),
        None,
        vector(),
        vector(),
    )
    outputs = microsoft.EmbedLayerNormalization(*operands, mask_index_type=1, outputs=2)
    check(*outputs, sizes=SIZES)
    model = kiln.compile(Graph(*outputs).model)
    with pytest.raises(kiln.Error, match="the token -1 is outside the range 0 to 49"):
        model.run({"ids": np.int32([[3, -1]])})
    with pytest.raises(kiln.Error, match="embeddings for only 9 positions"):
        model.run({"ids": np.zeros((1, 10), "int32")})


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        (("n", 5, "m"), (7, 5), {"transA": 1, "transB": 1, "alpha": 0.3}),
        (("m", "n", 3, 5), (7, "n", 3, 5), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((5,), ("n", 5, "m"), {"transA": 1}),
    ],
)
def test_fused_matmul(a, b, attributes):
    check(microsoft.FusedMatMul(data(*a), data(*b), **attributes), sizes=SIZES)


def test_fused_gemm():
    operands = data(5, "m"), weights(17, 5), vector()
    options = {"transA": 1, "transB": 1, "alpha": 0.7, "beta": 0.5}
    options |= {"activation_alpha": 0.3, "activation_beta": 0.4, "activation_gamma": 1.2}
    names = ["Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Celu", "Selu", "Softplus"]
    names += ["Softsign", "ThresholdedRelu", "ScaledTanh", "ParametricSoftplus"]
    check(
        *(microsoft.FusedGemm(*operands, activation=name, **options) for name in names),
        dims={"m": 3},
        sizes=each(m=[3]),
    )


@pytest.mark.parametrize(
    "activation",
    [
        {},
        {"activation": "HardSwish"},
        {"activation": "LeakyRelu", "activation_params": [0.2]},
        {"activation": "Clip", "activation_params": [-0.5, 0.7]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(activation):
    operands = data(2, 4, 7, 7), weights(6, 2, 3, 3), weights(6), data(2, 6, 4, 4)
    check(microsoft.FusedConv(*operands, group=2, pads=[1, 1, 1, 1], strides=[2, 2], **activation))


def test_an_activation_must_be_known_and_have_its_parameters():
    def compile_conv(**attributes):
        kiln.compile(Graph(microsoft.FusedConv(data(1, 1, 3), weights(1, 1, 1), **attributes)).model)

    with pytest.raises(kiln.UnsupportedError, match="the activation 'Sine'"):
        compile_conv(activation="Sine")
    with pytest.raises(kiln.Error, match="too few for Clip"):
        compile_conv(activation="Clip", activation_params=[0.0])


@pytest.mark.parametrize(("channels_last", "silu", "dtype"), [(1, 1, "float16"), (0, 0, "float32")])
def test_group_norm(channels_last, silu, dtype):
    """ONNX Runtime has this only on GPUs."""

    def oracle(image, gamma, beta):
        x = np.float64(image if channels_last else np.moveaxis(image, 1, 3))
        groups = x.reshape(len(x), -1, 2, 3)
        y = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 0.1)
        y = y.reshape(x.shape) * gamma + beta
        y = y / (1 + np.exp(-y)) if silu else y
        return [(y if channels_last else np.moveaxis(y, 3, 1)).astype(dtype)]

    x = data(*(("n", "m", 5, 6) if channels_last else ("n", 6, "m", 5)), dtype=dtype)
    y = microsoft.GroupNorm(
        x, data(6), data(6), groups=2, activation=silu, channels_last=channels_last, epsilon=0.1
    )
    check(y, sizes=SIZES, oracle=oracle)


def test_image_scaler():
    check(op.ImageScaler(data("n", 3, "m", 5), scale=0.5, bias=[1.0, -2.0, 0.25]), opset=8, sizes=SIZES)
