"""What the tests of attention share on every target: a hostile bias, and an oracle."""

import numpy as np
from graphs import given


def hostile_rows(queries, keys):
    """A bias whose rows see nothing, only the last key, a far greater one, NaN, infinity, or all alike."""
    bias = np.zeros((queries, keys), "float32")
    bias[0] = bias[1, :-1] = -np.inf
    bias[2, keys // 2] = 1e30
    bias[3, 1] = np.nan
    bias[4, -1] = np.inf
    bias[5] = np.finfo("float32").min
    bias[6, : keys // 2], bias[6, keys // 2 :] = -np.inf, np.finfo("float32").min
    return given(bias)


def attention_in_float64(query, key, bias, value, scale=1):
    """softmax(query @ key * scale + bias) @ value, in float64 from the scores on."""
    with np.errstate(invalid="ignore"):
        scores = (query @ key * np.float32(scale) + bias).astype("float64")
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return (shares / shares.sum(-1, keepdims=True) @ value).astype("float32")
