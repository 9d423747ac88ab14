"""Small whole networks give ONNX Runtime's results."""

from graphs import check, data, each, op, weights
from networks import conv_bn, inverted_residual, residual_network, transformer_layer


def test_residual_network(target):
    check(residual_network(data(1, 3, 17, 23)), target=target)


def test_residual_network_of_any_size():
    check(residual_network(data("n", 3, "h", "w")), sizes=each(n=[1, 2], h=[17, 7], w=[12, 9]))


def test_inverted_residual_with_squeeze_and_excite(target):
    check(inverted_residual(data(2, 12, 7, 7)), target=target)


def test_branches_that_join_along_channels():
    x = op.Relu(conv_bn(data(1, 3, 7, 7), 3, 16, 3))
    pooled = op.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    joined = op.Concat(conv_bn(x, 16, 7, 1), op.Relu(conv_bn(x, 16, 16, 3)), pooled, axis=1)
    check(joined, conv_bn(joined, 39, 17, 1))


def test_transformer_layer(target):
    check(transformer_layer(2, 17), target=target)


def test_transformer_layer_of_any_length():
    check(transformer_layer("batch", "seq"), sizes=each(batch=[1, 3, 1], seq=[1, 7, 77]))


def test_outputs_that_are_not_computed_afresh():
    x = data(3, 7)
    hidden = op.Relu(x)
    check(x, op.Identity(x), op.Reshape(x, [21]), weights(2), hidden, op.Identity(hidden), op.Neg(hidden))
