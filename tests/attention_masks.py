"""Biases of attention's scores that every target is tested with."""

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
