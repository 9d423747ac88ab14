"""RNN, GRU and LSTM, compiled once for every batch and length."""

import pytest
from graphs import Graph, check, check_by_reference, data, each, op, weights

import kiln

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZES = each(time=[1, 7], batch=[1, 5])


def layer(kind, direction="forward", *, lengths=None, layout=0, dtype="float32", hidden=19, **attributes):
    passes = 2 if direction == "bidirectional" else 1
    units = GATES[kind] * hidden

    def parameter(*shape):
        return weights(passes, *shape, dtype=dtype, between=(-0.4, 0.4))

    def state():
        return data(*(("batch", passes) if layout else (passes, "batch")), hidden, dtype=dtype)

    x = data(*(("batch", "time") if layout else ("time", "batch")), 6, dtype=dtype)
    operands = [x, parameter(units, 6), parameter(units, hidden), parameter(2 * units), lengths, state()]
    if kind == "LSTM":
        operands += [state(), parameter(3 * hidden)]
    attributes |= {"hidden_size": hidden, "direction": direction, "layout": layout}
    return getattr(op, kind)(*operands, outputs=3 if kind == "LSTM" else 2, **attributes)


@pytest.mark.parametrize("kind", GATES)
def test_both_directions_over_sequences_of_differing_length(kind):
    lengths = data("batch", dtype="int32", between=(0, 5))
    check(*layer(kind, "bidirectional", lengths=lengths), sizes=each(time=[4, 7], batch=[1, 17]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
        ("LSTM", {"input_forget": 1, "clip": 0.5}),
        ("RNN", {"activations": ["Relu"], "clip": 0.5}),
        ("GRU", {"activations": ["Softsign", "Elu"], "activation_alpha": [0.7]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 0.8],
                "activation_beta": [0.4, 1.5],
            },
        ),
    ],
)
def test_attributes(kind, attributes):
    check(*layer(kind, "reverse", **attributes), sizes=SIZES)


@pytest.mark.slow
def test_batch_first_in_float64():
    check_by_reference(*layer("LSTM", "bidirectional", layout=1, dtype="float64"), sizes=SIZES)


@pytest.mark.slow
def test_float16_keeps_its_state_in_float32():
    check(*layer("GRU", dtype="float16"), sizes=SIZES)


def test_no_steps_leave_the_state_as_it_was():
    check(layer("RNN")[1], oracle=lambda x, initial: [initial], sizes=each(time=[0], batch=[3]))


def test_both_products_get_the_matmul_rule():
    trace = kiln.emit(Graph(*layer("LSTM", hidden=64)).model, "trace", dims={"batch": 4, "time": 5})
    assert trace.count(": matmul\n") == 2


def test_weights_of_the_wrong_shape():
    y = op.LSTM(data(3, 1, 6), weights(1, 12, 6), weights(1, 16, 4), hidden_size=4)
    with pytest.raises(kiln.Error, match=r"W must have the shape \[1, 16, 6\], but has \[1, 12, 6\]"):
        kiln.compile(Graph(y).model)
